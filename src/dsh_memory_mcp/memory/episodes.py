"""The stretch of an earlier conversation that deals with one matter, and how it is told in few words.

The turn that matches a prompt is mostly the report of a problem. What was decided comes later.
"""

import re
from collections.abc import Set
from dataclasses import dataclass
from itertools import pairwise

from dsh_memory_mcp.dialog import dialog_files, work
from dsh_memory_mcp.dialog.turns import Turn
from dsh_memory_mcp.memory import prompts
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.brief import as_data
from dsh_memory_mcp.search import exchanges

REACH = 30  # lines after a match
_BEFORE = 6
_READ = 3000  # characters of a turn, for its subject
_A_NEW_REQUEST = 3  # words of a subject; "do that" and "seven, not eight" have fewer
_SAME_MATTER = 0.12  # the share of an exchange's subject that the episode has had
_OUTCOME, _TURN, _LEAST = 650, 280, 50  # characters
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[。！？\n])|(?<=[.!?])\s")


@dataclass(frozen=True)
class Episode:
    turns: dict[int, Turn]  # by line
    matched: list[int]  # the lines that led here, best first

    @property
    def outcome(self) -> int:
        """The line of the last reply that says something, or of an objection to it."""
        telling = (line for line, turn in self.turns.items() if len(_subject(turn)) >= _A_NEW_REQUEST)
        return max((line for line in telling if _concludes(self.turns[line])), default=self.last)

    @property
    def files(self) -> set[str]:
        return {path for turn in self.turns.values() if turn.work for path in turn.work.files}

    @property
    def first(self) -> int:
        return min(self.turns)

    @property
    def last(self) -> int:
        return max(self.turns)

    def lines(self, room: int, asked: Set[str]) -> list[str]:
        """What matters most gets its room first: the outcome, the match, the user's words, then the latest."""
        latest = sorted(self.turns, reverse=True)
        by_role = (line for role in ("user", work.ROLE) for line in latest if self.turns[line].role == role)
        kept: dict[int, str] = {}
        for line in dict.fromkeys([self.outcome, *self.matched[:2], *by_role, *latest]):
            turn, label = self.turns[line], f"  {self.turns[line].role}: "
            most = min(_OUTCOME if line == self.outcome or turn.work else _TURN, room - len(label) - 2)
            if min(len(turn.text), _LEAST) <= most and (_subject(turn) or turn.role == "user"):
                kept[line] = label + as_data(abridged(turn.text, most, asked))
                room -= len(kept[line]) + 1
        return [kept[line] for line in sorted(kept)]


def around(memory: Memory, path: str, matched: list[int]) -> Episode | None:
    """From the request that led to the first of these lines, until the talk turns to something else."""
    read = dialog_files.between(memory.workspace, path, memory.zone, min(matched) - _BEFORE, max(matched) + REACH)
    turns = {line: turn for line, turn in read.items() if memory.sees(turn.project)}
    if not (matched := [line for line in matched if line in turns]):
        return None
    starts = sorted({min(turns), *(line for line, turn in turns.items() if turn.role == "user"), max(turns) + 1})
    kept: dict[int, Turn] = {}
    subject: set[str] = set()
    for start, end in pairwise(starts):
        exchange = {line: turn for line, turn in turns.items() if start <= line < end}
        if end <= min(matched):
            continue
        said = {word for turn in exchange.values() for word in _subject(turn)}
        if start > max(matched) and _turns_away(turns[start], [*kept.values()], said, subject):
            break
        kept |= exchange
        subject |= said
    return Episode(kept, matched)


def abridged(text: str, length: int, asked: Set[str]) -> str:
    """Whole sentences in their order: those with the prompt's words, and else the last, where a text concludes."""
    if len(text) <= length:
        return text
    prose = _CODE.sub("\n", text[-4 * _READ :]).strip() or text[:_READ]
    sentences = [" ".join(each.split()) for each in _SENTENCE_END.split(prose) if each.strip()]
    worth = [len(asked & prompts.subject_of(each)) + 2 * place / len(sentences) for place, each in enumerate(sentences)]
    kept: dict[int, str] = {}
    for place in sorted(range(len(sentences)), key=lambda place: -worth[place]):
        if len(sentences[place]) <= length or not kept:
            kept[place] = work.shortened(sentences[place], length)
            length -= len(kept[place]) + 3
    return " ".join(("… " if place and place - 1 not in kept else "") + kept[place] for place in sorted(kept))


def _concludes(turn: Turn) -> bool:
    return turn.role == "assistant" or (turn.role == "user" and exchanges.objects(turn.text))


def _turns_away(request: Turn, before: list[Turn], said: Set[str], subject: Set[str]) -> bool:
    """Whether an exchange, with the words `said`, leaves the subject. An answer or an objection never does."""
    if before[-1].text.endswith(("?", "？")) or exchanges.objects(request.text) or not (own := _subject(request)):
        return False
    if len(own) >= _A_NEW_REQUEST:
        return len(said & subject) < _SAME_MATTER * len(said)
    return said.isdisjoint(subject) and any(turn.work for turn in before[-2:])  # a small job, after one that is done


def _subject(turn: Turn) -> frozenset[str]:
    return prompts.subject_of(turn.text[:_READ])
