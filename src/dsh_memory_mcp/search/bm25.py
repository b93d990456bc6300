"""rank-bm25 scores the candidates, with the whole store's statistics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Okapi

from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.terms import Terms

# Memory is short texts, in which a repeated word or a greater length says little.
K1 = 0.8
B = 0.4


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
