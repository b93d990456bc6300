"""What speaks for each candidate. Every signal is a column of numbers, and a hit's strength is their sum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.search import bm25
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.query import Query
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.tokens import tokens

Column = NDArray[Any]

# Words count 1 where a text of average length holds each of the query's terms once.
WEIGHTS = {"meaning": 1.3, "neighbours": 1.0, "session": 0.25, "date": 0.4, "speaker": 0.12, "question": -0.15}
_LENT_BY_NEIGHBOUR = {-2: 0.45, -1: 0.75, 1: 0.45}
_SITTING = 3_600_000  # facts stored within one hour are taken to come from one session
_DAYS_TO_FADE = 3
_SMALL_TALK = 4  # a turn of fewer tokens

# What it takes to fit, on the scale of closeness. Coverage is the share of the query's weight that a text holds.
_WORDS_AS_EVIDENCE = 0.3
_COVERAGE_ALONE = 0.4  # one rare word of two, where the store lacks the other
_FLOOR_OF_ONE, _FLOOR_GROWTH, _HIGHEST_FLOOR = 0.19, 0.045, 0.34
_HIGHER_WITH_CUES = 0.04  # cues bring a fact closer to any question on its subject
_FLOOR_OF_THE_REST, _SHARE_OF_BEST = 0.24, 0.25


@dataclass(frozen=True)
class Measured:
    signals: dict[str, Column]
    fits: Column  # whether each candidate is worth showing


def measure(rows: list[Row], query: Query, terms: Terms, closeness: Column | None) -> Measured:
    by_term = bm25.scores(rows, terms) / terms.weight
    own = by_term.sum(axis=1)
    # "OK" and "thanks" stand beside everything, and the model finds them a little like everything.
    substance = np.array([min(row["length"] / _SMALL_TALK, 1) if row["source"] == "dialog" else 1 for row in rows])
    in_context = by_term + substance[:, None] * (_with_neighbours(rows, by_term) - by_term)
    signals = {"words": own, "neighbours": WEIGHTS["neighbours"] * (in_context.sum(axis=1) - own)}
    if closeness is not None:
        # Until a text has its vector, its words stand in for its meaning.
        closeness = np.where(np.isnan(closeness), own.clip(max=1) / 2, closeness * np.where(own > 0, 1, substance))
        signals["meaning"] = WEIGHTS["meaning"] * closeness.clip(min=0)
    so_far = np.sum(list(signals.values()), axis=0)
    asks = np.array([row["source"] == "dialog" and row["text"].endswith(("?", "？")) for row in rows])
    unweighted = {
        "session": _best_in_session(rows, so_far) - so_far,
        "date": _in_period(rows, query),
        "speaker": _by_named_speaker(rows, query),
        "question": asks * so_far,  # a turn that asks seldom holds the answer
    }
    signals |= {name: WEIGHTS[name] * column for name, column in unweighted.items()}
    fits = in_context.sum(axis=1) > 0 if closeness is None else _stands_out(rows, by_term, in_context, terms, closeness)
    return Measured(signals, fits)


def _stands_out(rows: list[Row], by_term: Column, in_context: Column, terms: Terms, closeness: Column) -> Column:
    """Something is always nearest. Nothing fits unless the best candidate beats what chance would give."""
    shares = np.array([terms.idf(term) for term in terms.known]) / terms.weight
    coverage = (by_term > 0) @ shares
    # The more candidates, the closer the best of them comes by chance.
    floor = min(_FLOOR_OF_ONE + _FLOOR_GROWTH * math.log(len(closeness)), _HIGHEST_FLOOR)
    closeness = closeness - _HIGHER_WITH_CUES * np.array([bool(row["cues"]) for row in rows])
    if (closeness + _WORDS_AS_EVIDENCE * coverage).max() < floor and coverage.max() < _COVERAGE_ALONE:
        return np.zeros(len(closeness), dtype=bool)
    match = closeness + in_context.sum(axis=1)
    enough = max(min(floor, _FLOOR_OF_THE_REST), _SHARE_OF_BEST * match.max())
    fits: Column = (match >= enough) | (coverage >= _COVERAGE_ALONE)
    return fits


def _with_neighbours(rows: list[Row], by_term: Column) -> Column:
    """A turn borrows only the terms that it lacks, so context never outweighs a text that holds them all."""
    turns = {(row["file"], row["position"]): index for index, row in enumerate(rows) if row["source"] == "dialog"}
    best = by_term.copy()
    for offset, share in _LENT_BY_NEIGHBOUR.items():
        pairs = [
            (index, turns[place])
            for (file, position), index in turns.items()
            if (place := (file, position + offset)) in turns
        ]
        if pairs:
            borrowers, lenders = np.array(pairs).T
            best[borrowers] = np.maximum(best[borrowers], share * by_term[lenders])
    return best


def _best_in_session(rows: list[Row], strengths: Column) -> Column:
    def session(row: Row) -> tuple[str, int]:
        if row["source"] == "fact":
            return "fact", row["at"] // _SITTING
        return row["source"], row["file" if row["source"] == "dialog" else "id"]

    firsts: dict[tuple[str, int], int] = {}
    sessions = np.array([firsts.setdefault(session(row), index) for index, row in enumerate(rows)])
    best = np.zeros(len(rows))
    np.maximum.at(best, sessions, strengths)
    return best.take(sessions)


def _in_period(rows: list[Row], query: Query) -> Column:
    """1 inside the period, and fading after it: people tell of a thing some days later."""
    if not query.period:
        return np.zeros(len(rows))
    times = np.array([row["at"] for row in rows])
    days_late = (times - query.period.end + 1).clip(min=0) / clock.DAY
    nearness: Column = np.where(days_late > 0, 0.7 * np.exp(-days_late / _DAYS_TO_FADE), 1)
    return np.where(times < query.period.start, 0, nearness)


def _by_named_speaker(rows: list[Row], query: Query) -> Column:
    speakers = {row["title"] for row in rows if row["source"] == "dialog"} - {"user", "assistant"}
    named = {speaker for speaker in speakers if set(tokens(speaker)) & set(query.tokens)}
    return np.array([row["source"] == "dialog" and row["title"] in named for row in rows])
