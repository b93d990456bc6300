"""What one caller may see of the index. Questions go in, and records come out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial
from typing import TypeVar

from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.search import database, lookup
from dsh_memory_mcp.search.database import Connection
from dsh_memory_mcp.search.index import Index
from dsh_memory_mcp.search.indexer import Progress, root_of
from dsh_memory_mcp.search.lookup import File, Link, Mention
from dsh_memory_mcp.search.refreshing import Freshness
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.tokens import overlap, tokens
from dsh_memory_mcp.search.view import Filter, StoredFact, View
from dsh_memory_mcp.sources.source import Source

T = TypeVar("T")

_ALIKE_CANDIDATES = 5

_BEHIND = (
    "Many new notes, conversations or commits are still being indexed, so some may be missing here. "
    "Ask again shortly, or run `lmemory index`."
)


@dataclass(frozen=True, kw_only=True)
class Reader:
    """It looks for changes once, at its first question. After a write, take a new one."""

    index: Index = field(repr=False)
    sources: list[Source]
    filter: Filter
    zone: tzinfo
    waits: bool  # for a large backlog, which otherwise goes to the background
    notify: Callable[[str], None]
    _freshness: list[Freshness] = field(default_factory=list)  # the latest counts, also for copies of this reader

    def where(self, wanted: Filter) -> "Reader":
        """The same sources and caller, under another filter."""
        return replace(self, filter=replace(wanted, marks=self.filter.marks, as_author=self.filter.as_author))

    def whole(self) -> "Reader":
        """For an answer that must miss nothing, however long indexing takes."""
        return replace(self, waits=True)

    def refresh(self, progress: Progress | None = None) -> Freshness:
        """Done by the first question, if not before."""
        if not self._freshness or (self.waits and not self._freshness[-1].is_whole):
            self._freshness.append(
                self.index.refresher.refresh(self.sources, self.zone, wait=self.waits, progress=progress)
            )
            if not self._freshness[-1].is_whole:
                self.notify(_BEHIND)
        return self._freshness[-1]

    def ask(self, question: Callable[[View], T]) -> T:
        """For this package alone: rows must not leave it."""
        roots = {root_of(source): source for source in self.sources}

        def unless_replaced(db: Connection, freshness: Freshness) -> list[T]:
            is_same = database.epoch(db) == freshness.epoch
            return [question(View(db, roots, self.filter, freshness.problems))] if is_same else []

        while not (answers := self.index.store.read(partial(unless_replaced, freshness=self.refresh()))):
            self._freshness.clear()
        return answers[0]

    def facts(self, limit: int = -1, offset: int = 0) -> list[StoredFact]:
        """Newest first."""
        return self.ask(lambda view: lookup.facts(view, limit, offset))

    def fact_counts(self) -> Counter[tuple[str, str, str]]:
        """By layer, type and domain."""
        return self.ask(lookup.fact_counts)

    def files(self) -> list[File]:
        return self.ask(lookup.listed)

    def problems(self) -> list[Problem]:
        return self.ask(lookup.problems)

    def resolve(self, targets: Iterable[str], source: str = "") -> dict[str, str | None]:
        """The file that each link means."""
        return self.ask(lambda view: {target: lookup.resolve(view, target, source) for target in targets})

    def links_from(self, path: str) -> list[Link]:
        return self.ask(lambda view: lookup.links_from(view, path))

    def links_to(self, path: str) -> list[Link]:
        return self.ask(lambda view: lookup.links_to(view, path))

    def project_of(self, path: str) -> str | None:
        return self.ask(lambda view: lookup.project_of(view, path))

    def marks(self) -> dict[str, list[str]]:
        """The notes and dialog files that carry each project's mark."""
        return self.ask(lookup.marks)

    def holders(self, text: str) -> list[str]:
        """The files that hold this text, whatever its case and its last punctuation."""
        return self.whole().ask(lambda view: lookup.holders(view, text))

    def frequencies(self, words: list[str]) -> tuple[dict[str, int], int]:
        """How many items hold each of the tokens that any holds, and how many items there are."""
        terms = self.whole().ask(lambda view: Terms.of(view, words))
        return terms.frequency, terms.items

    def with_terms(self, terms: set[str]) -> list[tuple[str, list[str]]]:
        """The path and tokens of every item that holds one of these terms."""
        return self.whole().ask(lambda view: lookup.with_terms(view, terms))

    def mentioning(self, paths: Iterable[str], limit: int = 50) -> list[Mention]:
        """The facts, then the newest other items, that name one of these files."""
        return self.ask(lambda view: lookup.mentions(view, list(paths), limit))

    def text_of(self, path: str) -> bytes | None:
        """A commit or a document of the repository, by the path that its hit shows."""
        root = self.ask(lambda view: lookup.root_listing(view, path))
        return next((source.text_of(path) for source in self.sources if root_of(source) == root), None)

    def dangling_links(self) -> list[Link]:
        """Links to nothing. One to a note that is merely hidden here is sound."""

        def dangling(view: View) -> list[Link]:
            everything = view.unfiltered()
            unresolved = (link for link in lookup.all_links(view) if not link.path)
            return [link for link in unresolved if not lookup.resolve(everything, link.target, link.source)]

        return self.ask(dangling)

    def opening_alike(self, newest: int, shared_words: float) -> list[tuple[str, str]]:
        """Pairs of files, one of them among the newest, in which a chunk says much the same as the other's first."""

        def pairs(view: View) -> list[tuple[str, str]]:
            found = set()
            for opening in lookup.openings(view, newest):
                said = set(tokens(opening["text"]))
                for other in Terms.of(view, said).candidates(view, _ALIKE_CANDIDATES):
                    if other["file"] != opening["file"] and overlap(said, set(tokens(other["text"]))) >= shared_words:
                        one, another = sorted(path for path, _ in view.files_of([opening, other]).values())
                        found.add((one, another))
            return sorted(found)

        return self.ask(pairs)
