"""One session's dialog file, and which turns it still lacks.

A turn may arrive several times: from a hook's input, without an id, and then from a transcript, with one.
"""

import hashlib
import re
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dialog import turns
from dsh_memory_mcp.dialog.turns import Turn

_CLOCK_SLACK_MS = 2000


def path_of(session: str) -> str:
    """As dsh-reme-lite names it, relative to the workspace."""
    safe = re.sub(r"^\.|[^A-Za-z0-9._-]", "_", session)[:80] or "session"  # a leading dot would hide the file
    digest = hashlib.sha1(session.encode(errors="replace"), usedforsecurity=False).hexdigest()[:12]
    return f"session/dialog/{safe}-{digest}.jsonl"


class SessionFile:
    """Holds hashes, never text, and reads each line once, so that a session may have any size."""

    def __init__(self, root: Path, session: str, zone: tzinfo) -> None:
        self.path = path_of(session)
        self._file = files.confine(root, root / self.path)
        self._zone = zone
        self._last_offered: int | None = None
        self._reset()

    def add(self, offered: list[Turn]) -> list[Turn]:
        """Append the turns that the file lacks, and return them. Either all have ids or none has."""
        with files.write_lock():
            self._catch_up()
            new = self._unseen_ids(offered) if offered and offered[0].id else self._unseen_words(offered)
            if new:
                files.append(self._file, b"".join(map(turns.line, new)))
        return new

    def _unseen_ids(self, offered: list[Turn]) -> list[Turn]:
        new = []
        for turn in offered:
            repeated, self._last_offered = _words(turn) == self._last_offered, _words(turn)
            if hash(turn.id) not in self._ids and not repeated and not self._claim(turn):
                new.append(turn)
            self._ids.add(hash(turn.id))
        return new

    def _claim(self, turn: Turn) -> bool:
        """Whether a stored turn without an id is this one: it ends the file, or was stored after this was said."""
        candidates = self._without_id.get(_words(turn), [])
        for index, (position, stored_at) in enumerate(candidates):
            if position > self._last_with_id or stored_at >= (turn.at or 0) - _CLOCK_SLACK_MS:
                del candidates[index]
                return True
        return False

    def _unseen_words(self, offered: list[Turn]) -> list[Turn]:
        """A lone "yes" may be said twice. A whole exchange that comes again is a retry."""
        wanted, count = [_identity(turn) for turn in offered], len(offered)
        if count > 1 and any(self._order[start : start + count] == wanted for start in range(len(self._order))):
            return []
        overlap = next((size for size in range(count, 0, -1) if self._order[-size:] == wanted[:size]), 0)
        return offered[overlap:]

    def _catch_up(self) -> None:
        with files.reporting("read", self._file):
            size = self._file.stat().st_size if self._file.exists() else 0
            if size < self._read:  # erased meanwhile
                self._reset()
            if size > self._read:
                with self._file.open("rb") as lines:
                    lines.seek(self._read)
                    for raw in lines:
                        self._read += len(raw)
                        with suppress(Invalid):  # the index reports bad lines
                            if turn := turns.parse(raw, self._zone):
                                self._note(turn)

    def _note(self, turn: Turn) -> None:
        if turn.id:
            self._ids.add(hash(turn.id))
            self._last_with_id = len(self._order)
        else:
            self._without_id.setdefault(_words(turn), []).append((len(self._order), turn.at or clock.now()))
        self._order.append(_identity(turn))

    def _reset(self) -> None:
        self._read = 0
        self._order: list[int] = []
        self._ids: set[int] = set()
        self._without_id: dict[int, list[tuple[int, int]]] = {}
        self._last_with_id = -1


def _words(turn: Turn) -> int:
    """Clients join a message's blocks in different ways, so spacing does not count."""
    return hash((turn.role, "".join(turn.text.split())))


def _identity(turn: Turn) -> int:
    return hash((_words(turn), turn.project))
