"""From a query to its best items: gather candidates, add up their signals, and keep those that fit."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from dsh_memory_mcp.search import candidates, lookup, signals
from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.query import Query
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.tokens import is_one_character, overlap, tokens
from dsh_memory_mcp.search.vectors import Vectors
from dsh_memory_mcp.search.view import View

_LINKED_FROM_BEST = 3
_LINK_SHARE = 0.4
_MAX_LINKS = 20
_NEAR_DUPLICATE = 0.55  # the share of words in common
_SAYS_MUCH = 12  # tokens
_LESS_FOR_THE_NEXT = 0.6
_COMPARED = 30
_POINTERS = ("date", "speaker", "neighbours")  # the signals by which a question picks one of two alike


@dataclass(frozen=True)
class Ranked:
    row: Row
    path: str
    kind: str | None
    signals: dict[str, float]
    via: str | None = None

    @property
    def strength(self) -> float:
        return sum(self.signals.values())

    @property
    def score(self) -> float:
        """From 0 to 1."""
        return round(math.tanh(max(self.strength, 0)), 4)


def rank(view: View, query: Query, vectors: Vectors, limit: int) -> list[Ranked]:
    if query.period and query.only_a_time:
        return _overview(view.narrowed(query.period.start, query.period.end), limit)
    alone = query.text.strip()
    terms = Terms.containing(view, alone) if is_one_character(alone) else Terms.of(view, query.tokens, query.words)
    rows = candidates.gather(view, query, terms, vectors, limit)
    if not rows:
        return []
    closeness = None if query.vector is None else vectors.closeness_of(view, rows, query.vector)
    measured = signals.measure(rows, query, terms, closeness)
    strengths = np.sum(list(measured.signals.values()), axis=0)
    chosen = [index for index in np.argsort(-strengths) if measured.fits[index]][: 3 * limit + 20]
    files = view.files_of(rows[index] for index in chosen)
    hits = []
    for index in chosen:
        row, reasons = rows[index], {name: float(column[index]) for name, column in measured.signals.items()}
        hits.append(Ranked(row, *files[row["file"]], {name: value for name, value in reasons.items() if value}))
    hits = _in_order(hits)
    hits = _in_order(hits + _linked(view, hits))
    return _newer_first(hits[: limit + 5], set(terms.known))[:limit]


def _overview(then: View, limit: int) -> list[Ranked]:
    """With no topic to match, what says most comes first, and each file has its turn before any has a second."""
    rows = then.items("ORDER BY min(i.length, :full) DESC, i.at DESC LIMIT :limit", full=_SAYS_MUCH, limit=50 * limit)
    files, shown = then.files_of(rows), Counter[int]()
    hits = []
    for row in rows:
        says = 1 if row["source"] == "fact" else min(row["length"], _SAYS_MUCH) / _SAYS_MUCH
        hits.append(Ranked(row, *files[row["file"]], {"date": says * _LESS_FOR_THE_NEXT ** shown[row["file"]]}))
        shown[row["file"]] += 1
    return _in_order(hits)[:limit]


def _in_order(hits: list[Ranked]) -> list[Ranked]:
    """Best first, and once each: a long turn has several items, and a fact may lie in two folders."""
    best: dict[object, Ranked] = {}
    for hit in sorted(hits, key=lambda hit: (-round(hit.strength, 9), -hit.row["at"], hit.path, hit.row["position"])):
        row = hit.row
        best.setdefault((row["fact_id"], row["key"]) if row["fact_id"] else (hit.path, row["start"], row["end"]), hit)
    return list(best.values())


def _linked(view: View, hits: list[Ranked]) -> list[Ranked]:
    """The openings of the notes that the best hits link to, and the chunks that link to them."""
    linked = []
    for hit in hits[:_LINKED_FROM_BEST]:
        if hit.row["source"] != "note":
            continue
        outgoing = [(link.path, 0) for link in lookup.links_from(view, hit.path, hit.row["start"]) if link.path]
        incoming = [(link.source, link.line) for link in lookup.links_to(view, hit.path, _MAX_LINKS)]
        for path, line in outgoing[:_MAX_LINKS] + incoming:
            if row := lookup.chunk_from(view, hit.row["root"], path, line):
                linked.append(Ranked(row, path, row["kind"], {"link": _LINK_SHARE * hit.strength}, via=hit.path))
    return linked


def _newer_first(hits: list[Ranked], asked: set[str]) -> list[Ranked]:
    """Of two near-duplicates the newer takes the better place, unless the question points at the older."""
    hits = list(hits)
    said = cache(lambda text: set(tokens(text)))
    for above, below in combinations(range(min(len(hits), _COMPARED)), 2):
        old, new = hits[above], hits[below]
        pointed_at = any(old.signals.get(name, 0) > new.signals.get(name, 0) for name in _POINTERS)
        if pointed_at or new.row["at"] <= old.row["at"]:
            continue
        old_words, new_words = said(old.row["text"]), said(new.row["text"])
        if old_words & asked <= new_words and overlap(old_words, new_words) >= _NEAR_DUPLICATE:
            gap = old.strength - new.strength
            hits[above], hits[below] = _lifted(new, gap), _lifted(old, -gap)
    return hits


def _lifted(hit: Ranked, gap: float) -> Ranked:
    return replace(hit, signals=hit.signals | {"newer": hit.signals.get("newer", 0) + gap})
