"""Gather the items worth scoring for a query. The view's filter applies here, before any cut."""

from dsh_memory_mcp.base import clock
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
    def best_of(within: View, share: float) -> list[list[Row]]:
        by_words = terms.candidates(within, int(share * max(_BY_WORDS, 2 * limit)))
        if query.vector is None:
            return [by_words]
        return [by_words, vectors.nearest(within, query.vector, int(share * max(_BY_MEANING, 2 * limit)))]

    lists = best_of(view, 1)
    if query.period:
        then = view.narrowed(query.period.start, query.period.end + _TOLD_LATER)
        lists += best_of(then, 0.5)
    found = {(row["file"], row["position"]): row for rows in lists for row in rows}
    turns = [row for rows in lists for row in rows[:_TURNS_WITH_NEIGHBOURS] if row["source"] == "dialog"]
    beside = {(row["file"], row["position"] + offset) for row in turns for offset in (-1, 1, 2)} - found.keys()
    return [*found.values(), *_at(view, sorted(beside))]


def _at(view: View, places: list[tuple[int, int]]) -> list[Row]:
    join = "i.file = json_extract(p.value, '$[0]') AND i.position = json_extract(p.value, '$[1]')"
    return view.items("", tables=f"json_each(:places) p CROSS JOIN items i ON {join}", places=places)
