"""Gather the items worth scoring for a query. The view's filter applies here, before any cut."""

from collections.abc import Callable
from functools import partial

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.search import exchanges
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.query import Query
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.vectors import Vectors
from dsh_memory_mcp.search.view import View

_BY_WORDS = 150
_BY_MEANING = 80
_TURNS_WITH_NEIGHBOURS = 20
_TOLD_LATER = 3 * clock.DAY


def gather(view: View, query: Query, terms: Terms, vectors: Vectors, limit: int) -> list[Row]:
    def unskipped(find: Callable[[int], list[Row]], count: int) -> list[Row]:
        rows = find(count)
        if not query.skip:
            return rows
        for asked in (count, 8 * count):  # the present conversation may well be what matches best
            rows = rows if asked == count else find(asked)
            files = view.files_of(rows)
            kept = [row for row in rows if files[row["file"]][0] not in query.skip]
            if len(rows) < asked or len(kept) >= count / 2:
                break
        return kept[:count]

    def best_of(within: View, share: float) -> list[list[Row]]:
        lists = [unskipped(partial(terms.candidates, within), int(share * max(_BY_WORDS, 2 * limit)))]
        if query.vector is not None:
            nearest = partial(vectors.nearest, within, query.vector)
            lists.append(unskipped(nearest, int(share * max(_BY_MEANING, 2 * limit))))
        return lists

    lists = best_of(view, 1)
    if query.period:
        lists += best_of(view.narrowed(query.period.start, query.period.end + _TOLD_LATER), 0.5)
    found = {(row["file"], row["position"]): row for rows in lists for row in rows}
    turns = [row for rows in lists for row in rows[:_TURNS_WITH_NEIGHBOURS] if exchanges.is_turn(row)]
    beside = {(row["file"], row["position"] + offset) for row in turns for offset in (-1, 1, 2)} - found.keys()
    return [*found.values(), *_at(view, sorted(beside))]


def slices(view: View, rows: list[Row]) -> list[int]:
    """Into how many items each one's turn was cut, as far as it matters. 1 for what is no turn."""
    beside = "FROM items o WHERE o.file = i.file AND o.start = i.start AND o.position"
    sql = (
        f"SELECT i.id, (SELECT count(*) {beside} BETWEEN i.position - 8 AND i.position + 8)"
        " FROM json_each(:ids) j CROSS JOIN items i ON i.id = j.value"
        f" WHERE EXISTS (SELECT 1 {beside} IN (i.position - 1, i.position + 1))"
    )
    counts = {row[0]: row[1] for row in view.query(sql, ids=[row["id"] for row in rows if exchanges.is_turn(row)])}
    return [counts.get(row["id"], 1) for row in rows]


def _at(view: View, places: list[tuple[int, int]]) -> list[Row]:
    join = "i.file = json_extract(p.value, '$[0]') AND i.position = json_extract(p.value, '$[1]')"
    return view.items("", tables=f"json_each(:places) p CROSS JOIN items i ON {join}", places=places)
