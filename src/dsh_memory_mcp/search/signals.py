"""The evidence for each candidate. Every signal is a column of numbers, and a score is their sum."""

import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsh_memory_mcp import clock
from dsh_memory_mcp.search import words
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.query import Query
from dsh_memory_mcp.search.tokens import tokens
from dsh_memory_mcp.search.words import Terms

Column = NDArray[Any]
P: Any = dict(  # noqa: C408
    wm=1.0,
    before=0.7,
    before2=0.5,
    after=0.4,
    session=0.3,
    mctx=0.3,
    msess=0.0,
    date=0.3,
    speaker=0.1,
    unknown=0.5,
    floor=0.0,
    cut=0.0,
    nw=150,
    nm=80,
    seeds=20,
    alpha=1.0,
    slack=3,
    mafter=0.0,
) | json.loads(os.environ.get("P", "{}"))


def measure(rows: list[Row], query: Query, terms: Terms, closeness: Column | None) -> dict[str, Column]:
    context = _Context(rows)
    by_term = words.scores(rows, terms)
    asked = sum(terms.idf(term) * (1 if count else P["unknown"]) for term, count in terms.frequency.items()) or 1
    asked = asked ** P["alpha"] * max(by_term.sum(axis=1).max(), 1e-9) ** (1 - P["alpha"])
    by_term = by_term / asked
    own = by_term.sum(axis=1)
    # Context lends a turn only the terms that it lacks, so it never outweighs a text that holds them all.
    lent = [
        share * context.at(offset, by_term)
        for offset, share in ((-2, P["before2"]), (-1, P["before"]), (1, P["after"]))
    ]
    near = np.maximum.reduce([by_term, *lent])
    whole = np.maximum(near, P["session"] * context.best_in_file(by_term))
    signals = {"words": own, "neighbours": near.sum(axis=1) - own, "session": (whole - near).sum(axis=1)}
    if closeness is not None:
        # Until a text has its vector, its words stand in for its meaning.
        meaning = P["wm"] * np.where(np.isnan(closeness), np.minimum(own, 1) / 2, closeness).clip(0)
        signals["meaning"] = meaning
        signals["neighbours"] += P["mctx"] * (context.at(-1, meaning) - meaning).clip(0)
        signals["session"] += P["msess"] * (context.best_in_file(meaning) - meaning).clip(0)
    signals["date"] = P["date"] * _in_period(rows, query)
    signals["speaker"] = P["speaker"] * _named_speaker(rows, query)
    return signals


class _Context:
    """Which candidates stand next to each other in a dialog."""

    def __init__(self, rows: list[Row]) -> None:
        self._places = [(row["file"], row["position"]) if row["source"] == "dialog" else None for row in rows]
        self._index = {place: index for index, place in enumerate(self._places) if place}
        alone = len(rows)
        groups: dict[int, int] = {}
        self._files = np.array(
            [groups.setdefault(place[0], index) if place else index for index, place in enumerate(self._places)]
        )
        self._alone = alone

    def at(self, offset: int, values: Column) -> Column:
        """The values of each turn's neighbour, or zero where that is no candidate."""
        indexes = [self._index.get((place[0], place[1] + offset), -1) if place else -1 for place in self._places]
        return np.concatenate([values, np.zeros_like(values[:1])])[indexes]

    def best_in_file(self, values: Column) -> Column:
        best = np.zeros_like(values)
        np.maximum.at(best, self._files, values)
        return best.take(self._files, axis=0)


def _in_period(rows: list[Row], query: Query) -> Column:
    """1 inside the period, fading after it: people tell of a thing some days later."""
    if not query.period:
        return np.zeros(len(rows))
    times = np.array([row["at"] for row in rows])
    late = (times - query.period.end + 1).clip(0) / clock.DAY
    nearness: Column = np.where(late > 0, 0.7 * np.exp(-late / P["slack"]), 1)
    return np.where(times < query.period.start, 0, nearness)


def _named_speaker(rows: list[Row], query: Query) -> Column:
    speakers = {row["title"] for row in rows if row["source"] == "dialog"} - {"user", "assistant"}
    named = {speaker for speaker in speakers if set(tokens(speaker)) & set(query.tokens)}
    return np.array([row["source"] == "dialog" and row["title"] in named for row in rows], dtype=float)
