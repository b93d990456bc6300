"""A query's terms, and the items that FTS5 proposes for them. Hooks use this too, so it needs no NumPy."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.view import View

_MAX_TERMS = 64
# FTS5 scores every item that holds a term, so in a large store the commonest terms propose nothing. They still count
# in each candidate's score.
_MATCHES_SCORED = 8000
_ALWAYS_PROPOSING = 3


@dataclass(frozen=True)
class Terms:
    frequency: dict[str, int]  # how many items hold each term, rarest first
    items: int
    mean_length: float
    is_any_enough: bool = False

    @classmethod
    def of(cls, view: View, tokens: Iterable[str], needed: Iterable[str] = ()) -> "Terms":
        """A `needed` term counts toward the query's weight even where no item holds it."""
        query = "SELECT term, doc FROM vocabulary WHERE term IN (SELECT value FROM json_each(:terms)) ORDER BY 2, 1"
        found = {row["term"]: row["doc"] for row in view.query(query, terms=sorted(set(tokens)))}
        ((items, length),) = view.query("SELECT items, tokens FROM totals")
        frequency = {term: 0 for term in sorted(needed) if term not in found} | dict(list(found.items())[:_MAX_TERMS])
        return cls(frequency, items, length / items if length else 1.0)

    @classmethod
    def containing(cls, view: View, character: str) -> "Terms":
        """A lone Chinese character is mostly indexed inside longer words."""
        query = "SELECT term FROM vocabulary WHERE length(term) <= 2 AND instr(term, :character)"
        return replace(
            cls.of(view, (row["term"] for row in view.query(query, character=character))), is_any_enough=True
        )

    @property
    def known(self) -> list[str]:
        return [term for term, count in self.frequency.items() if count]

    @property
    def weight(self) -> float:
        """Of the whole query. Unknown terms count, so that a match on a small part of it stays weak."""
        weights = [self.idf(term) for term in self.frequency] or [1.0]
        return min(weights) if self.is_any_enough else sum(weights)

    def idf(self, term: str) -> float:
        """Positive even in a store of one, where FTS5's own weight collapses."""
        count = self.frequency[term]
        return math.log(1 + (self.items - count + 0.5) / (count + 0.5))

    def candidates(self, view: View, limit: int) -> list[Row]:
        known = self.known
        affordable = sum(total <= _MATCHES_SCORED for total in accumulate(map(self.frequency.__getitem__, known)))
        rare = known[: max(affordable, _ALWAYS_PROPOSING)]
        rows = _matching(view, rare, limit)
        return _matching(view, known, limit) if len(rows) < limit and rare != known else rows


def _matching(view: View, terms: list[str], limit: int) -> list[Row]:
    if not terms:
        return []
    return view.items(
        "AND words MATCH :expression ORDER BY words.rank LIMIT :limit",
        tables="words CROSS JOIN items i ON i.id = words.rowid",
        expression=" OR ".join(f'"{term}"' for term in terms),  # quoted, so that no term is read as query syntax
        limit=limit,
    )
