"""Questions that need no ranking: facts by filter, files, links and flaws."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.notes import links
from dsh_memory_mcp.search import postings
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.indexer import plain_path
from dsh_memory_mcp.search.view import StoredFact, View, fact_of

_MAX_LINKS = 1000
_MAX_MENTIONS = 2000


@dataclass(frozen=True)
class File:
    """A note, dialog or fact file."""

    path: str
    source: str
    name: str
    description: str
    kind: str | None
    at: int | None
    project: str | None
    superseded: bool
    lines: int


@dataclass(frozen=True)
class Link:
    source: str
    line: int
    target: str
    path: str | None  # None where it dangles


@dataclass(frozen=True, kw_only=True)
class Mention:
    """An item that names a file."""

    named: str  # the path that was asked about
    path: str
    start: int
    end: int
    at: int
    kind: str
    role: str
    title: str
    text: str
    fact: Fact | None


def facts(view: View, limit: int = -1, offset: int = 0) -> list[StoredFact]:
    """Newest first."""
    rows = view.items(
        f"{_is_fact(view)} ORDER BY i.at DESC, i.start DESC, i.fact_id LIMIT :limit OFFSET :offset",
        limit=limit,
        offset=offset,
    )
    return view.stored_facts(rows)


def fact_counts(view: View) -> Counter[tuple[str, str, str]]:
    """By layer, type and domain."""
    rows = view.items(f"{_is_fact(view)} GROUP BY 1, 2, 3", columns="i.layer, i.type, i.domain, count(*)")
    return Counter({(layer, fact_type, domain): count for layer, fact_type, domain, count in rows})


def listed(view: View) -> list[File]:
    rows = view.query(f"SELECT * FROM files f WHERE {view.visible('f')} ORDER BY source DESC, path")
    return [
        File(
            row["path"],
            **{column: row[column] for column in ("source", "name", "description", "kind", "at", "project")},
            superseded=bool(row["superseded"]),
            lines=row["lines"] or 0,
        )
        for row in rows
    ]


def openings(view: View, limit: int) -> list[Row]:
    """The first chunk of the newest files."""
    return view.items(
        "AND NOT i.stand_in ORDER BY i.at DESC LIMIT :limit",
        tables="files f CROSS JOIN items i ON i.file = f.id AND i.position = 0",
        limit=limit,
    )


def chunk_from(view: View, root: int, path: str, line: int) -> Row | None:
    """A note's first chunk at or after a line."""
    rows = view.items(
        "AND f.root = :root AND f.path = :path AND NOT i.stand_in AND i.start >= :line ORDER BY i.position LIMIT 1",
        tables="files f CROSS JOIN items i ON i.file = f.id",
        root=root,
        path=path,
        line=line,
    )
    return rows[0] if rows else None


def resolve(view: View, target: str, source: str = "") -> str | None:
    """The note or dialog file that a link means: by its path, else by an alias."""
    rows = view.query(
        "SELECT f.path, n.alias FROM names n CROSS JOIN files f ON f.id = n.file"
        f" WHERE n.stem = :stem AND {view.visible('f')}",
        stem=links.stem(target),
    )
    by_alias = min((path for path, alias in rows if alias and "/" not in target), default=None)
    return links.resolve(target, (path for path, alias in rows if not alias), source) or by_alias


def project_of(view: View, path: str) -> str | None:
    query = f"SELECT project FROM files f WHERE path = :path AND {view.visible('f')}"
    return next((row["project"] for row in view.query(query, path=path)), None)


def links_from(view: View, path: str, line: int | None = None) -> list[Link]:
    """The links of a whole note, or of the chunk that starts at `line`."""
    # Whoever has the path may read the note, so its own marks do not hide its links.
    condition = f"f.path = :path AND l.line = coalesce(:line, l.line) AND {view.in_roots('f')}"
    return _links(view, condition, _MAX_LINKS, path=path, line=line)


def links_to(view: View, path: str, limit: int = _MAX_LINKS) -> list[Link]:
    names = "SELECT n.stem FROM files t CROSS JOIN names n ON n.file = t.id WHERE t.path = :path"
    found = _links(view, f"l.stem IN ({names}) AND {view.visible('f')}", limit, path=path)
    return [link for link in found if link.path == path != link.source]


def all_links(view: View) -> list[Link]:
    return _links(view, view.visible("f"), -1)


def holders(view: View, text: str) -> list[str]:
    """The files that hold this text, whatever its case and its last punctuation."""
    # A long text may straddle two chunks, so either end of it counts.
    text = text.strip().rstrip(".。!！") or text
    ends = "AND (instr(lower(i.text), lower(:head)) OR instr(lower(i.text), lower(:tail)))"
    rows = view.items(ends, columns="DISTINCT i.file", head=text[:120], tail=text[-120:])
    return sorted(path for path, _ in view.files_of(rows).values())


def with_terms(view: View, terms: set[str]) -> list[tuple[str, list[str]]]:
    """The path and tokens of every item that holds one of these terms."""
    rows = view.with_ids(_holding(view, terms))
    paths = view.files_of(rows)
    return [(paths[row["file"]][0], row["tokens"].split()) for row in rows]


def mentions(view: View, paths: list[str], limit: int) -> list[Mention]:
    """Facts first, then the newest. A text may name a file by any ending of its path, such as its name alone."""
    found: dict[int, tuple[Row, str]] = {}
    for path in paths:
        ours = f"/{plain_path(path).casefold()}"
        for row in view.with_ids(_holding(view, [postings.name_term(ours)])[::-1], _MAX_MENTIONS):
            theirs = (f"/{each.lstrip('/')}" for each in row["paths"].casefold().split("\n"))
            if any(ours.endswith(each) or ("/" in ours[1:] and each.endswith(ours)) for each in theirs):
                found.setdefault(row["id"], (row, path))
    best = sorted(found.values(), key=lambda each: (not each[0]["fact_id"], -each[0]["at"]))[:limit]
    files = view.files_of(row for row, _ in best)
    return [
        Mention(
            named=path,
            path=files[row["file"]][0],
            fact=fact_of(row) if row["fact_id"] else None,
            **{column: row[column] for column in ("start", "end", "at", "kind", "role", "title", "text")},
        )
        for row, path in best
    ]


def root_listing(view: View, path: str) -> int | None:
    """The source that has a file of this path."""
    rows = view.query(f"SELECT root FROM files f WHERE path = :path AND {view.in_roots('f')}", path=path)
    return rows[0]["root"] if rows else None


def marks(view: View) -> dict[str, list[str]]:
    """The notes and dialog files that are marked with each project."""
    rows = view.query(
        "SELECT m.project, f.path FROM marks m CROSS JOIN files f ON f.id = m.file"
        f" WHERE m.project != '' AND {view.visible('f')} ORDER BY 1, 2"
    )
    found: dict[str, list[str]] = {}
    for project, path in rows:
        found.setdefault(project, []).append(path)
    return found


def problems(view: View) -> list[Problem]:
    rows = view.query(f"SELECT path, problems FROM files f WHERE problems IS NOT NULL AND {view.visible('f')}")
    flaws = [Problem(row["path"], line, reason) for row in rows for line, reason in json.loads(row["problems"])]
    return sorted(view.skipped + flaws, key=lambda problem: (problem.path, problem.line))


def _is_fact(view: View) -> str:
    # With an id or a text to look up, the plus keeps SQLite off the index of all facts.
    return "AND +i.type IS NOT NULL" if view.filter.id or view.filter.entry else "AND i.type IN ('rules', 'lessons')"


def _holding(view: View, terms: Iterable[str]) -> list[int]:
    """The ids of the items that hold any of these."""
    blobs = (blob for _, blob in view.postings(terms))
    return sorted({item_id for blob in blobs for item_id, _ in postings.ENTRY.iter_unpack(blob)})


def _links(view: View, condition: str, limit: int, **values: object) -> list[Link]:
    rows = view.query(
        "SELECT DISTINCT f.path, l.line, l.target FROM links l JOIN files f ON f.id = l.file"
        f" WHERE {condition} ORDER BY 1, 2, l.rowid LIMIT :limit",
        limit=limit,
        **values,
    )
    return [Link(source, line, target, resolve(view, target, source)) for source, line, target in rows]
