"""Questions that need no ranking: facts by filter, files, links and flaws."""

import json
from collections import Counter
from dataclasses import dataclass

from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.notes import links
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.view import StoredFact, View

_MAX_LINKS = 1000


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


def facts(view: View, limit: int = -1, offset: int = 0) -> list[StoredFact]:
    """Newest first."""
    # With an id or a text to look up, the plus keeps SQLite off the index by time.
    time = "+i.at" if view.filter.id or view.filter.entry else "i.at"
    rows = view.items(
        f"AND i.source = 'fact' ORDER BY {time} DESC, i.start DESC, i.fact_id LIMIT :limit OFFSET :offset",
        limit=limit,
        offset=offset,
    )
    return view.stored_facts(rows)


def fact_counts(view: View) -> Counter[tuple[str, str, str]]:
    """By layer, type and domain."""
    rows = view.items("AND i.source = 'fact' GROUP BY 1, 2, 3", columns="i.layer, i.type, i.domain, count(*)")
    return Counter({(layer, fact_type, domain): count for layer, fact_type, domain, count in rows})


def listed(view: View) -> list[File]:
    rows = view.query(f"SELECT * FROM files f WHERE {view.visible('f')} ORDER BY source DESC, path")
    return [
        File(
            view.roots[row["root"]].shown(row["path"]),
            **{column: row[column] for column in ("source", "name", "description", "kind", "at", "project")},
            superseded=bool(row["superseded"]),
            lines=row["lines"] or 0,
        )
        for row in rows
    ]


def openings(view: View, limit: int) -> list[Row]:
    """The first chunk of the newest notes."""
    return view.items("AND i.source = 'note' AND i.position = 0 ORDER BY i.at DESC LIMIT :limit", limit=limit)


def chunk_from(view: View, root: int, path: str, line: int) -> Row | None:
    """A note's first chunk at or after a line, with the note's kind."""
    rows = view.items(
        "AND f.root = :root AND f.path = :path AND i.source = 'note' AND i.start >= :line ORDER BY i.position LIMIT 1",
        columns="i.*, f.kind",
        tables="files f CROSS JOIN items i ON i.file = f.id",
        root=root,
        path=path,
        line=line,
    )
    return rows[0] if rows else None


def resolve(view: View, target: str, source: str = "") -> str | None:
    """The note or dialog file that a wikilink means."""
    rows = view.query(f"SELECT path FROM files f WHERE stem = :stem AND {view.visible('f')}", stem=links.stem(target))
    return links.resolve(target, (row["path"] for row in rows), source)


def project_of(view: View, path: str) -> str | None:
    query = f"SELECT project FROM files f WHERE stem = :stem AND path = :path AND {view.visible('f')}"
    return next((row["project"] for row in view.query(query, stem=links.stem(path), path=path)), None)


def links_from(view: View, path: str, line: int | None = None) -> list[Link]:
    """The links of a whole note, or of the chunk that starts at `line`."""
    # Whoever has the path may read the note, so its own marks do not hide its links.
    condition = f"f.stem = :stem AND f.path = :path AND l.line = coalesce(:line, l.line) AND {view.in_roots('f')}"
    return _links(view, condition, _MAX_LINKS, stem=links.stem(path), path=path, line=line)


def links_to(view: View, path: str, limit: int = _MAX_LINKS) -> list[Link]:
    found = _links(view, f"l.stem = :stem AND {view.visible('f')}", limit, stem=links.stem(path))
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
    if not terms:
        return []
    rows = view.items(
        "AND words MATCH :expression",
        columns="i.file, i.tokens",
        tables="words CROSS JOIN items i ON i.id = words.rowid",
        expression=" OR ".join(f'"{term}"' for term in terms),
    )
    paths = view.files_of(rows)
    return [(paths[row["file"]][0], row["tokens"].split()) for row in rows]


def marks(view: View) -> dict[str, list[str]]:
    """The notes and dialog files that are marked with each project."""
    rows = view.items("AND i.project IS NOT NULL", columns="DISTINCT i.project, i.file")
    paths = view.files_of(rows)
    found: dict[str, list[str]] = {}
    for project, path in sorted((row["project"], paths[row["file"]][0]) for row in rows):
        found.setdefault(project, []).append(path)
    return found


def problems(view: View) -> list[Problem]:
    rows = view.query(f"SELECT root, path, problems FROM files f WHERE problems IS NOT NULL AND {view.visible('f')}")
    flaws = [
        Problem(view.roots[row["root"]].shown(row["path"]), line, reason)
        for row in rows
        for line, reason in json.loads(row["problems"])
    ]
    return sorted(view.skipped + flaws, key=lambda problem: (problem.path, problem.line))


def _links(view: View, condition: str, limit: int, **values: object) -> list[Link]:
    rows = view.query(
        "SELECT DISTINCT f.path, l.line, l.target FROM links l JOIN files f ON f.id = l.file"
        f" WHERE {condition} ORDER BY 1, 2, l.rowid LIMIT :limit",
        limit=limit,
        **values,
    )
    return [Link(source, line, target, resolve(view, target, source)) for source, line, target in rows]
