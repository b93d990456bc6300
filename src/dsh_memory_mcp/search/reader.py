"""What one caller may see of the index. Questions go in, and records come out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import TypeVar

from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.search import lookup
from dsh_memory_mcp.search.index import Index
from dsh_memory_mcp.search.lookup import File, Link
from dsh_memory_mcp.search.roots import Root
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.view import Filter, StoredFact, View

T = TypeVar("T")


@dataclass(frozen=True)
class Reader:
    index: Index = field(repr=False)
    roots: list[Root]
    filter: Filter
    zone: tzinfo

    def where(self, wanted: Filter) -> "Reader":
        """The same roots and project, under another filter."""
        return replace(self, filter=replace(wanted, marks=self.filter.marks))

    def facts(self, limit: int = -1, offset: int = 0) -> list[StoredFact]:
        """Newest first."""
        return self._ask(lambda view: lookup.facts(view, limit, offset))

    def fact_counts(self) -> Counter[tuple[str, str, str]]:
        """By layer, type and domain."""
        return self._ask(lookup.fact_counts)

    def files(self) -> list[File]:
        return self._ask(lookup.listed)

    def problems(self) -> list[Problem]:
        return self._ask(lookup.problems)

    def resolve(self, targets: Iterable[str], source: str = "") -> dict[str, str | None]:
        """The file that each wikilink means."""
        return self._ask(lambda view: {target: lookup.resolve(view, target, source) for target in targets})

    def links_from(self, path: str) -> list[Link]:
        return self._ask(lambda view: lookup.links_from(view, path))

    def links_to(self, path: str) -> list[Link]:
        return self._ask(lambda view: lookup.links_to(view, path))

    def project_of(self, path: str) -> str | None:
        return self._ask(lambda view: lookup.project_of(view, path))

    def marks(self) -> dict[str, list[str]]:
        """The notes and dialog files that carry each project's mark."""
        return self._ask(lookup.marks)

    def holders(self, text: str) -> list[str]:
        """The files that hold this text, whatever its case and its last punctuation."""
        return self._ask(lambda view: lookup.holders(view, text))

    def frequencies(self, tokens: list[str]) -> tuple[dict[str, int], int]:
        """How many items hold each of the tokens that any holds, and how many items there are."""
        terms = self._ask(lambda view: Terms.of(view, tokens))
        return terms.frequency, terms.items

    def with_terms(self, terms: set[str]) -> list[tuple[str, list[str]]]:
        """The path and tokens of every item that holds one of these terms."""
        return self._ask(lambda view: lookup.with_terms(view, terms))

    def _ask(self, question: Callable[[View], T]) -> T:
        return self.index.ask(self.roots, self.filter, self.zone, question)
