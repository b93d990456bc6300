"""Finding things again: facts alone, or facts, notes and dialog together."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.base.errors import choose
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.memory import indexing
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import chunks
from dsh_memory_mcp.search import dates, lookup, query
from dsh_memory_mcp.search.tokens import tokens
from dsh_memory_mcp.search.view import Filter, StoredFact, View, fact_of

if TYPE_CHECKING:
    from dsh_memory_mcp.search.ranking import Ranked

_MAX_RECALLED = 1000


@dataclass(frozen=True)
class Hit:
    path: str
    start: int
    end: int
    score: float
    text: str
    title: str | None
    date: str
    kind: str  # a note's kind, a fact's type, or "dialog"
    via: str | None
    id: str | None
    signals: dict[str, float]  # what each signal added


class Ranker(Protocol):
    """Another way to recall, such as a team of models. None means that it could not, and local search takes over."""

    def __call__(self, memory: Memory, question: str, wanted: Filter, limit: int) -> list[StoredFact] | None: ...


def filter_of(
    memory: Memory,
    *,
    since: str | None = None,
    until: str | None = None,
    id: str | None = None,
    type: str | None = None,
    domain: str | None = None,
    scope: str | None = None,
    layer: str | None = None,
    missing_cues: bool = False,
    all_projects: bool = False,
    private: bool = False,
    superseded: bool = False,
) -> Filter:
    """A checked filter, from what a caller typed. Blank values do not filter."""
    start, end = dates.bounds(since, until, memory.zone)
    return Filter(
        all_projects=all_projects,
        private=private,
        superseded=superseded,
        since=start,
        until=end,
        id=record.check_id(id) if id else None,
        type=choose("type", type, record.TYPES) if type else None,
        domain=choose("domain", domain, record.DOMAINS) if domain else None,
        scope=scope or None,
        layer=choose("layer", layer, record.LAYERS) if layer else None,
        missing_cues=missing_cues,
    )


def recall(
    memory: Memory, question: str, wanted: Filter | None = None, limit: int | None = None, ranker: Ranker | None = None
) -> list[StoredFact]:
    """The facts that bear on a question, best first. Empty when nothing fits."""
    wanted, limit = wanted or Filter(), min(limit or memory.settings.recall_top_k, _MAX_RECALLED)
    parsed = query.parse(question, memory.zone)
    if ranker and (found := ranker(memory, question, wanted, limit)) is not None:
        return found
    hits = _rank(memory, parsed, wanted, limit, workspace=False)
    return [StoredFact(fact_of(hit.row), Path(hit.path), hit.row["start"], hit.score) for hit in hits]


def search(
    memory: Memory, question: str, wanted: Filter | None = None, limit: int = 5, min_score: float = 0
) -> list[Hit]:
    parsed = query.parse(question, memory.zone)
    return [
        Hit(
            path=hit.path,
            start=hit.row["start"],
            end=hit.row["end"],
            score=hit.score,
            text=_excerpt(hit.row["text"], set(parsed.tokens)),
            title=hit.row["title"] or hit.row["scope"],
            date=clock.day(hit.row["at"], memory.zone),
            kind=hit.row["type"] or hit.kind or "dialog",
            via=hit.via,
            id=hit.row["fact_id"],
            signals={name: round(value, 3) for name, value in hit.signals.items()},
        )
        for hit in _rank(memory, parsed, wanted or Filter(), limit, workspace=True)
        if hit.score >= min_score
    ]


def _rank(memory: Memory, parsed: query.Query, wanted: Filter, limit: int, workspace: bool) -> "list[Ranked]":
    from dsh_memory_mcp.search import ranking  # NumPy is slow to import

    if not parsed.text.strip():
        memory.notify("The query is blank, so nothing was searched. Give a question or some keywords.")
        return []
    parsed = replace(parsed, vector=indexing.embed(memory, parsed.text))

    def rank(view: View) -> "list[Ranked]":
        memory.report(lookup.problems(view))
        return ranking.rank(view, parsed, memory.index.vectors, limit)

    return indexing.ask_with_vectors(memory, rank, wanted, workspace=workspace, semantic=parsed.vector is not None)


def _excerpt(text: str, asked: set[str]) -> str:
    """The part of a long text that holds most of the match."""
    if len(text) <= 2 * chunks.MAX_CHARACTERS:
        return text
    return max(chunks.slices(text), key=lambda part: len(asked.intersection(tokens(part))))
