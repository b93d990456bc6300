"""Which stored facts say much the same as a given one: likely repeats and contradictions."""

import math
from dataclasses import replace

from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import indexing
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.search.terms import Terms
from dsh_memory_mcp.search.tokens import is_mostly_chinese, overlap, tokens
from dsh_memory_mcp.search.view import Filter, StoredFact, View

_SHOWN = 3
_CANDIDATES = 4  # by words, and as many by meaning
_SAME_SENTENCE = 0.6  # the share of common words from which a difference is a changed value, not a rewording
_SAME_MEANING = 0.55
# The model puts a translation further away than a rewording. In a large store chance alone comes that close.
_TRANSLATED_IN_STORE_OF_ONE, _GROWTH = 0.3, 0.04


def similar(memory: Memory, fact: Fact, wanted: Filter | None = None) -> list[StoredFact]:
    """The likeliest first. Words catch a changed value; meaning catches a rewording or a translation."""
    vectors = memory.index.vectors
    vector = indexing.vector_of(memory, fact.entry)

    def candidates(view: View) -> tuple[list[StoredFact], int]:
        terms = Terms.of(view, tokens(fact.entry))
        rows = terms.candidates(view, _CANDIDATES)
        if vector is not None:
            near = vectors.nearest(view, vector, 10 * _CANDIDATES)
            rows += [near[index] for index in (-vectors.closeness_of(view, near, vector)).argsort()[:_CANDIDATES]]
        return view.stored_facts(rows), terms.items

    found, store_size = indexing.ask_with_vectors(
        memory, candidates, wanted or Filter(), workspace=False, semantic=vector is not None
    )
    alike = []
    for other in {each.fact: each for each in found if each.fact.id != fact.id}.values():
        # The texts alone are compared: two facts are often needed at the same moment, and so have like cues.
        theirs = None if vector is None else indexing.vector_of(memory, other.fact.entry)
        closeness = 0 if vector is None or theirs is None else float(vectors.closeness(theirs, vector))
        if worded_alike(fact, other.fact) or closeness >= _closeness_needed(fact, other.fact, store_size):
            alike.append(replace(other, score=round(min(max(closeness, _shared(fact, other.fact)), 1), 4)))
    return sorted(alike, key=lambda each: (each.score, each.fact.created_at), reverse=True)[:_SHOWN]


def worded_alike(one: Fact, other: Fact) -> bool:
    return _shared(one, other) >= _SAME_SENTENCE


def _shared(one: Fact, other: Fact) -> float:
    return overlap(set(tokens(one.entry)), set(tokens(other.entry)))


def _closeness_needed(one: Fact, other: Fact, store_size: int) -> float:
    if is_mostly_chinese(one.entry) == is_mostly_chinese(other.entry):
        return _SAME_MEANING
    return min(_TRANSLATED_IN_STORE_OF_ONE + _GROWTH * math.log(store_size or 1), _SAME_MEANING - 0.05)
