"""The stricter cut: which of a search's hits are sure enough to be told to an agent that did not ask.

A search may return weak hits, since its caller judges them. The weights here were fitted by `benchmarks/unasked.py`.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from dsh_memory_mcp.memory import episodes, prompts, search
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.prompts import Topic
from dsh_memory_mcp.search.query import Hit
from dsh_memory_mcp.search.reader import Reader

_HITS = 12
# On the scale of closeness.
_WORDS, _FURTHER_TURN, _MOST_FURTHER_TURNS = 0.45, 0.045, 3
_FLOOR, _FLOOR_OF_LONG, _HIGHER_FOR_AN_ERROR = 0.5, 0.62, 0.23
_USUAL_ITEMS, _FEWEST_ITEMS, _MOST_ITEMS, _FLOOR_GROWTH = 450, 300, 100_000, 0.045
_LESS_FOR_A_TITLE, _ALIKE, _SHARE_OF_BEST = 0.1, 0.3, 0.7
_A_SUBJECT, _LONG = 3, 12  # words
# Without the model.
_SHARED_WORD, _MOST_SHARED_WORDS, _FLOOR_OF_WORDS = 0.04, 8, 0.55

_INSTRUCTIONS = re.compile(
    r"(?i)^repo:(?:.*/)?(?:(?:agents|claude|gemini|qwen)(?:\.local|\.override)?\.md$|copilot-instructions\.md$"
    r"|\.(?:claude|cursor)/rules/|\.github/instructions/)"
)
# Imported from a file that one client loads itself. To the others it is news.
_IMPORTED_FROM = {"claude-code": r"claude-code/MEMORY\.md", "cursor": r"(?:.*/)?_cursor(?:/rules/.*|rules\.md)"}


@dataclass(frozen=True)
class Evidence:
    """A fact, a passage, or some turns that lie together in a conversation."""

    hits: list[Hit]  # best first
    topic: Topic
    margin: float = 0  # how far it is above the cut, or below

    @property
    def best(self) -> Hit:
        return self.hits[0]

    @property
    def lines(self) -> list[int]:
        """Of the turns that match by themselves, rather than by standing beside one that does."""
        rest = (hit for hit in self.hits[1:] if hit.coverage or (hit.closeness or 0) >= _ALIKE)
        return [self.best.start, *(hit.start for hit in rest if hit.score >= _SHARE_OF_BEST * self.best.score)]

    def takes(self, hit: Hit) -> bool:
        is_near = hit.kind != "dialog" or abs(hit.start - self.best.start) <= episodes.REACH
        return hit.path == self.best.path and is_near and not hit.fact


def matches(
    memory: Memory,
    reader: Reader,
    topic: Topic,
    *,
    present: Collection[str],
    is_heard: Callable[[Hit], bool],
    spare: int = 0,
) -> list[Evidence]:
    """Surest first. `present` is the present conversation's files, and `spare` allows for hits that were heard."""
    hits = search.search(memory, topic.text, limit=_HITS + spare, skip=present, ignore=prompts.routine(), reader=reader)
    found: list[Evidence] = []
    for hit in hits:
        if not (is_heard(hit) or _is_at_hand(hit, topic) or _is_the_clients_own(hit, memory.client)):
            match = next((each for each in found if each.takes(hit)), None)
            match.hits.append(hit) if match else found.append(Evidence([hit], topic))
    floor = _floor(topic, reader.size()) if found else 0
    weighed = (replace(each, margin=_margin(each, floor)) for each in found if any(map(_says_something, each.hits)))
    return sorted(weighed, key=lambda each: -each.margin)


def _is_at_hand(hit: Hit, topic: Topic) -> bool:
    """Clients load their instruction files themselves, and an agent opens a document that its prompt names."""
    name = hit.path.removeprefix("repo:").rpartition("/")[2].rpartition(".")[0]
    is_named = re.search(rf"\b{re.escape(name)}(?:\.md)?\b" if name.isupper() else re.escape(f"{name}.md"), topic.text)
    return hit.kind == "document" and bool(is_named or _INSTRUCTIONS.search(hit.path))


def _is_the_clients_own(hit: Hit, client: str) -> bool:
    pattern = _IMPORTED_FROM.get(client.removesuffix(" hook"))
    return bool(pattern and re.fullmatch(f"digest/imported/[^/]+/{pattern}", hit.path))


def _says_something(hit: Hit) -> bool:
    return not hit.says_nothing and (hit.kind != "dialog" or len(prompts.subject_of(hit.text)) > 1)


def _is_a_title(hit: Hit) -> bool:
    """A commit with no body says what was done, and seldom why."""
    return hit.kind == "commit" and hit.text.rpartition("\n\nFiles: ")[0] == hit.title


def _floor(topic: Topic, items: int) -> float:
    """The more items and the longer the prompt, the closer something comes by chance."""
    floor = _FLOOR + _FLOOR_GROWTH * math.log(min(max(items, _FEWEST_ITEMS), _MOST_ITEMS) / _USUAL_ITEMS)
    if topic.is_error:  # errors are all alike, and only the same one helps
        return floor + _HIGHER_FOR_AN_ERROR
    return max(floor, _FLOOR_OF_LONG) if len(topic.subject) > _LONG else floor


def _margin(match: Evidence, floor: float) -> float:
    said = " ".join(f"{hit.text} {hit.fact.cues if hit.fact else ''}" for hit in match.hits)
    if match.topic.is_error and match.best.kind == "dialog":
        # Errors of one class share all but their last words, and a conversation has them as they were printed.
        message = match.topic.message
        if 2 * len(message & prompts.subject_of(said)) < len(message):
            return -math.inf
    elif match.best.fact and any(name in said for name in match.topic.names):
        return max(_likeness(match, said, floor), 0)
    return _likeness(match, said, floor)


def _likeness(match: Evidence, said: str, floor: float) -> float:
    coverage = max(hit.coverage for hit in match.hits)
    closeness = [hit.closeness for hit in match.hits if hit.closeness is not None]
    if closeness:
        further = _FURTHER_TURN * min(len(match.hits) - 1, _MOST_FURTHER_TURNS)
        # "Remove the unused imports" has one word of its own, which is soon covered.
        words = _WORDS * coverage * (1 if match.topic.is_question else min(len(match.topic.subject) / _A_SUBJECT, 1))
        return max(closeness) + words + further - _LESS_FOR_A_TITLE * _is_a_title(match.best) - floor
    shared = len(match.topic.subject & prompts.subject_of(said))
    # One word is enough only in a question about nothing else, such as "how do we deploy?".
    if shared < (1 if match.topic.is_question and len(match.topic.subject) == 1 else 2):
        return -math.inf
    return coverage + _SHARED_WORD * min(shared, _MOST_SHARED_WORDS) - _FLOOR_OF_WORDS
