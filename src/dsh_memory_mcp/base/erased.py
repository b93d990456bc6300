"""What remembers an erasure, so that nothing imported, forked or synced brings the text back. It holds only digests."""

import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home, masking

FORMAT_VERSION = 1
BLANK = "[erased]"
LONG_AGO = 0  # the time of a turn whose transcript gives none

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_TELLING = 12  # letters; fewer may be anyone's words
# The request to forget, and the reply to it, are captured after the erasure.
_AFTERMATH = 600_000


@dataclass(frozen=True)
class Erasure:
    at: int
    marks: list[str] | None = None  # of the projects in which it holds; None is all
    sentences: list[tuple[int, int, str]] = field(default_factory=list)  # of facts; see `sentence`
    only_ids: list[str] | None = None  # where other facts with the same text stay
    turns: dict[str, int] = field(default_factory=dict)  # when each was said; see `turn`
    note: str = ""  # the digest of its path
    lines: list[str] = field(default_factory=list)  # of that note

    def holds_in(self, marks: Set[str]) -> bool:
        """What belongs to no project shows in every one."""
        return self.marks is None or not marks or not marks.isdisjoint(self.marks)

    def covers(self, role: str, at: int | None) -> bool:
        """What the user says later, they mean to say."""
        if role == "user" and at is not None:
            return at <= self.at
        return (clock.now() if at is None else at) <= self.at + _AFTERMATH


class Erasures:
    def __init__(self, records: Iterable[Erasure]) -> None:
        self._records = list(records)
        self._by_opening: defaultdict[int, list[tuple[int, str, Erasure]]] = defaultdict(list)
        self._by_turn: defaultdict[str, list[Erasure]] = defaultdict(list)
        for record in self._records:
            for opening, length, digest in record.sentences:
                self._by_opening[opening].append((length, digest, record))
            for digest in record.turns:
                self._by_turn[digest].append(record)

    @staticmethod
    def load() -> "Erasures":
        return _read(tuple(files.matching(folder(), "*.json")))

    def spared(self, text: str, role: str, at: int | None, marks: Set[str]) -> str:
        """A turn's text with erased sentences blanked, or "" if the turn was erased.

        `at` is when it was said: None for words that are only now being said, and `LONG_AGO` if no one knows.
        """
        if self._by_turn and not (role == "user" and at is None):
            digest, is_short = turn(role, text), len(text) < 2 * _TELLING
            for record in self._by_turn.get(digest, ()):
                # "Yes" on another day is another turn.
                same = not is_short or at == LONG_AGO or (at is not None and abs(at - record.turns[digest]) < clock.DAY)
                if same and record.holds_in(marks) and record.covers(role, at):
                    return ""
        return self.blanked(text, role, at, marks)

    def blanked(self, text: str, role: str, at: int | None, marks: Set[str]) -> str:
        pieces, position = [], 0
        for start, end, record in self._sentences_in(text) if self._by_opening else ():
            if record.holds_in(marks) and record.covers(role, at):
                pieces += [text[position:start]] if start >= position else []
                position = max(position, end)
        return BLANK.join([*pieces, text[position:]])

    def has_fact(self, entry: str, at: int, marks: Set[str], fact_id: str = "") -> bool:
        """`at` is the fact's own time: one that was stored anew after the erasure is not erased."""
        opening, length, digest = sentence(entry)
        return any(
            (known_length, known) == (length, digest)
            and at <= record.at
            and (record.marks is None or not marks.isdisjoint(record.marks))
            and (record.only_ids is None or fact_id in record.only_ids)
            for known_length, known, record in self._by_opening.get(opening, ())
        )

    def has_note(self, path: str, text: str | None = None) -> bool:
        """With `text`, only if that still has a line of what was erased at this path."""
        records = [record for record in self._records if record.note == files.digest(path)]
        return bool(records) and (text is None or any(lines(text).intersection(each.lines) for each in records))

    def has_text(self, text: str) -> bool:
        """Whether this says nothing but what an erased note said, at whatever path."""
        notes = [record for record in self._records if record.lines]
        return bool(notes and (said := lines(text))) and any(said.issubset(record.lines) for record in notes)

    def _sentences_in(self, text: str) -> Iterator[tuple[int, int, Erasure]]:
        found = list(_WORD.finditer(text))
        words = [match[0].casefold() for match in found]
        for start, word in enumerate(words):
            for length, digest, record in self._by_opening.get(_opening(word), ()):
                part = words[start : start + length]
                if files.digest(" ".join(part)) == digest and (_is_telling(part) or part == words):
                    yield found[start].start(), found[start + length - 1].end(), record


def folder() -> Path:
    """One file for each erasure, never changed, so that two machines' folders merge by copying."""
    return home.private() / "erased"


def keep(record: Erasure) -> None:
    stored = {"formatVersion": FORMAT_VERSION} | asdict(record)
    files.replace(folder() / f"{record.at}-{secrets.token_hex(4)}.json", files.json_line(stored))


def words_of(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def sentence(text: str) -> tuple[int, int, str]:
    """A checksum of its first word, the number of its words and their digest: enough to find it, and not to read it."""
    words = words_of(text) or [text]
    return _opening(words[0]), len(words), files.digest(" ".join(words))


def turn(role: str, text: str) -> str:
    """Masked again, because the stored turn may hold a secret that a later release masks when it comes back."""
    return files.digest([role, "".join(masking.mask(text)[0].split())])


def lines(text: str) -> set[str]:
    """The digests of a note's telling lines, or of all where none is."""
    written = [line.strip() for line in text.splitlines() if _WORD.search(line)]
    telling = [line for line in written if _is_telling(words_of(line))]
    return {files.digest(line, 10) for line in telling or written}


def _is_telling(words: list[str]) -> bool:
    return len(words) >= 4 or sum(len(word.encode()) for word in words) >= _TELLING


def _opening(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace")) % 1024


@lru_cache(maxsize=1)
def _read(paths: tuple[Path, ...]) -> Erasures:
    records = []
    for stored in map(files.read_object, paths):
        with suppress(KeyError):
            records.append(Erasure(stored["at"], **{key: stored[key] for key in vars(Erasure(0)) if key != "at"}))
    return Erasures(records)
