"""Keywords: FTS5 proposes candidates, and rank-bm25 scores them with the whole store's statistics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Okapi

from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.view import View

K1 = 0.8
B = 0.3
_MAX_TERMS = 64


@dataclass(frozen=True)
class Terms:
    """A query's terms, and how the store knows them."""

    frequency: dict[str, int]  # items that hold each term, rarest first; 0 for an unknown term
    items: int
    mean_length: float

    @classmethod
    def of(cls, view: View, tokens: list[str]) -> "Terms":
        unique = sorted(set(tokens))
        query = "SELECT term, doc FROM vocabulary WHERE term IN (SELECT value FROM json_each(:terms))"
        found = {term: count for term, count in view.query(query, terms=unique)}  # noqa: C416 (rows are no pairs)
        known = sorted(found, key=found.__getitem__)[:_MAX_TERMS]
        ((items, length),) = view.query("SELECT items, tokens FROM totals")
        frequency = {term: 0 for term in unique if term not in found} | {term: found[term] for term in known}
        return cls(frequency, items, length / items if length else 1.0)

    @property
    def known(self) -> list[str]:
        return [term for term, count in self.frequency.items() if count]

    @property
    def weight(self) -> float:
        """Of the whole query. Unknown terms count, so that a match on a small part of it stays weak."""
        return sum(map(self.idf, self.frequency)) or 1.0

    def idf(self, term: str) -> float:
        """Positive even in a store of one, where FTS5's own weight collapses."""
        count = self.frequency[term]
        return math.log(1 + (self.items - count + 0.5) / (count + 0.5))


def candidates(view: View, terms: Terms, limit: int) -> list[Row]:
    if not terms.known:
        return []
    # Quoted, so that no term is read as query syntax. Tokens hold no quotes themselves.
    expression = " OR ".join(f'"{term}"' for term in terms.known)
    return view.items(
        "AND words MATCH :expression ORDER BY words.rank LIMIT :limit",
        tables="words CROSS JOIN items i ON i.id = words.rowid",
        expression=expression,
        limit=limit,
    )


def scores(rows: list[Row], terms: Terms) -> NDArray[Any]:
    """BM25 by row and known term."""
    known = set(terms.known)
    if not known:
        return np.zeros((len(rows), 0))
    scorer = _StoreBM25([[token for token in row["tokens"].split() if token in known] for row in rows], k1=K1, b=B)
    scorer.doc_len = np.array([row["length"] for row in rows])
    scorer.avgdl = terms.mean_length
    scorer.idf = {term: terms.idf(term) for term in known}
    return np.column_stack([scorer.get_scores([term]) for term in terms.known])


class _StoreBM25(BM25Okapi):  # type: ignore[misc]
    def _calc_idf(self, nd: dict[str, int]) -> None:
        """The candidates' own frequencies say nothing about the store's."""
