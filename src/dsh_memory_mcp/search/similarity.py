"""Which stored items say much the same as a given one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsh_memory_mcp.search import words
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.tokens import tokens
from dsh_memory_mcp.search.vectors import Vectors
from dsh_memory_mcp.search.view import View

_CANDIDATES = 20
_SHARED_WORDS = 0.6
_CLOSENESS = 0.6


@dataclass(frozen=True)
class Likeness:
    row: Row
    score: float


def similar(view: View, vectors: Vectors, text: str, vector: NDArray[Any] | None) -> list[Likeness]:
    """Likely repeats and contradictions, the likeliest first. Words catch a changed value, meaning a rewording."""
    said = set(tokens(text))
    rows = words.candidates(view, words.Terms.of(view, list(said)), _CANDIDATES)
    if vector is not None:
        rows = list({row["id"]: row for row in rows + vectors.nearest(view, vector, _CANDIDATES)}.values())
    closeness = np.zeros(len(rows)) if vector is None else np.nan_to_num(vectors.closeness(view, rows, vector))
    found = []
    for row, close in zip(rows, closeness, strict=True):
        shared = overlap(said, set(tokens(row["text"])))
        if shared >= _SHARED_WORDS or close >= _CLOSENESS:
            found.append(Likeness(row, round(min(max(shared, float(close)), 1), 4)))
    return sorted(found, key=lambda likeness: (-likeness.score, -likeness.row["at"]))


def overlap(ours: set[str], theirs: set[str]) -> float:
    """The share of their tokens that two texts have in common."""
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
