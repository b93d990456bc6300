"""A query's terms, and the items that hold most of them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsh_memory_mcp.search.database import Row
from dsh_memory_mcp.search.view import View

_MAX_TERMS = 64
_ENTRY = np.dtype([("id", "<u4"), ("weight", "u1")])  # as `postings.ENTRY` packs them
_ALL_TERMS_WEIGH = 256  # so that a sum of weights fits 16 bits
_TRIED_ONE_BY_ONE = 20_000


@dataclass(frozen=True)
class Terms:
    frequency: dict[str, int]  # how many items hold each term, rarest first
    items: int
    mean_length: float
    is_any_enough: bool = False
    entries: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, view: View, tokens: Iterable[str], needed: Iterable[str] = ()) -> "Terms":
        """A `needed` term counts toward the query's weight even where no item holds it."""
        entries = _entries_of(view, tokens)
        counts = sorted((len(each), term) for term, each in entries.items())[:_MAX_TERMS]
        frequency = {term: 0 for term in sorted(needed) if term not in entries} | {term: n for n, term in counts}
        items, length = (sum(shelf[column] for shelf in view.shelves) for column in ("items", "tokens"))
        return cls(frequency, items, length / items if length else 1.0, entries=entries)

    @classmethod
    def containing(cls, view: View, character: str) -> "Terms":
        """A lone Chinese character is mostly indexed inside longer words."""
        rows = view.query(
            "SELECT term FROM json_each(:shelves) s CROSS JOIN postings ON shelf = s.value"
            " WHERE term > char(127) AND length(term) <= 2 AND instr(term, :character)",
            shelves=[shelf["id"] for shelf in view.shelves],
            character=character,
        )
        return replace(cls.of(view, (row["term"] for row in rows)), is_any_enough=True)

    @property
    def known(self) -> list[str]:
        return [term for term, count in self.frequency.items() if count]

    @property
    def weight(self) -> float:
        """Of the whole query. Unknown terms count, so that a match on a small part of it stays weak."""
        weights = [self.idf(term) for term in self.frequency] or [1.0]
        return min(weights) if self.is_any_enough else sum(weights)

    def idf(self, term: str) -> float:
        """Positive even in a store of one."""
        count = self.frequency[term]
        return math.log(1 + (self.items - count + 0.5) / (count + 0.5))

    def candidates(self, view: View, limit: int) -> list[Row]:
        """The visible items with the highest BM25, best first."""
        if not self.known:
            return []
        ids, scores = self._scores()
        rows: list[Row] = []
        tried, reach = 0, 2 * limit
        while len(rows) < limit and tried < len(ids):
            if tried > _TRIED_ONE_BY_ONE:  # a narrow filter: search within it
                allowed = np.isin(ids, [row[0] for row in view.items("", columns="i.id")])
                return view.with_ids(_best(ids[allowed], scores[allowed], limit), limit)
            rows += view.with_ids(_best(ids, scores, reach)[tried:], limit - len(rows))
            tried, reach = reach, 5 * reach
        return rows

    def _scores(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of every item that holds a term."""
        lists = {term: self.entries[term] for term in self.known}
        scale = (_ALL_TERMS_WEIGH - len(lists)) / sum(map(self.idf, lists))
        ids = {term: entries["id"].astype(np.intp) for term, entries in lists.items()}
        scores = np.zeros(max(each.max() for each in ids.values()) + 1, dtype=np.uint16)
        found = []
        for term, entries in lists.items():
            before = scores[ids[term]]
            found.append(ids[term][before == 0])
            scores[ids[term]] = before + entries["weight"].clip(min=1) * np.uint16(1 + scale * self.idf(term))
        matching = np.concatenate(found)
        return matching, scores[matching]


def _entries_of(view: View, terms: Iterable[str]) -> dict[str, NDArray[Any]]:
    """For each term that an item on the view's shelves holds."""
    blobs = defaultdict(list)
    for term, blob in view.postings(terms):
        blobs[term].append(blob)
    return {term: np.frombuffer(b"".join(parts), dtype=_ENTRY) for term, parts in blobs.items()}


def _best(ids: NDArray[Any], scores: NDArray[Any], count: int) -> list[int]:
    """Of equals, the one indexed last."""
    if count < len(ids):
        good = scores >= np.partition(scores, -count)[-count]
        ids, scores = ids[good], scores[good]
    keys = np.sort(scores.astype(np.int64) << 32 | ids)[::-1][:count]
    best: list[int] = (keys & 0xFFFFFFFF).tolist()
    return best
