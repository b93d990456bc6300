"""Follow a transcript from where it was last left. Hooks and `lmemory import` share the bookmark."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from dsh_memory_mcp.base import clock, files, home, projects
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.clients import transcript_lines
from dsh_memory_mcp.dialog.session import path_of
from dsh_memory_mcp.dialog.turns import Turn
from dsh_memory_mcp.memory import Memory, capture

MAX_LINE = 16 << 20  # only tool output and images are longer
_BATCH_BYTES = 1 << 20
_HEAD_BYTES = 256


@dataclass
class Bookmark:
    """It outlives erasure, so that erased dialog does not come back."""

    offset: int = 0
    head: str = ""  # a digest of the first bytes, which tells a file that was written anew
    named: str = ""  # the session, as the transcript first names it
    session: str = ""  # whose dialog file takes the turns
    project: str | None = None  # where the session began
    folder: str = ""  # where it is now
    by_subagent: bool = False
    skipping: bool = False  # until the user speaks: a late reply belongs to a turn that was erased or left out


@dataclass
class Batch:
    position: int  # in the file as it lies on disk
    turns: list[Turn] = field(default_factory=list)  # those that were new
    excluded: int = 0
    unreadable: int = 0


class Transcript:
    def __init__(self, memory: Memory, path: Path, *, session: str = "", again: bool = False) -> None:
        """A hook knows the `session`, whose project is then the memory's."""
        self._given_session = session
        self._memory = memory
        self._path = path
        self._bookmark_file = self._record_of(os.path.realpath(path).removesuffix(".zst"))
        stored = {} if again else files.read_object(self._bookmark_file)
        self.bookmark = Bookmark(**{key: stored[key] for key in vars(Bookmark()) if key in stored})
        self._recorder: capture.Recorder | None = None
        self._places: dict[str, bool] = {}

    def follow(self, skip_to: int = 0) -> Iterator[Batch]:
        """Capture what is new, batch by batch."""
        with files.reporting("read", self._path), self._path.open("rb") as raw, _unpacked(self._path, raw) as lines:
            self._resume(lines, skip_to)
            more = True
            while more:
                batch, before = Batch(0), self.bookmark.offset
                said, more = self._read_batch(lines, batch)
                if said:
                    self._recorder = self._recorder or capture.Recorder(self._owner, self.bookmark.session)
                    batch.turns = self._recorder.record(said).turns
                if self.bookmark.offset != before:
                    files.replace(self._bookmark_file, files.json_line(asdict(self.bookmark)), durable=False)
                batch.position = raw.tell()
                yield batch

    def _is_excluded(self, folder: str) -> bool:
        if folder not in self._places:
            now = self._memory.within(projects.once_at(folder))
            self._places[folder] = capture.is_excluded(self._owner, folder) or capture.is_excluded(now)
        return self._places[folder]

    @property
    def _owner(self) -> Memory:
        return self._memory.within(projects.marked(self.bookmark.project) if self.bookmark.project else None)

    def _resume(self, lines: BinaryIO, skip_to: int) -> None:
        first = lines.readline(_HEAD_BYTES)
        head = hashlib.sha256(first).hexdigest()[:16]
        shrunk = self._path.suffix != ".zst" and self.bookmark.offset > self._path.stat().st_size
        if head != self.bookmark.head or shrunk:
            self.bookmark = Bookmark(head=head)
        if self._given_session and not self.bookmark.offset:
            self.bookmark.project = self._memory.mark
        erased = self.bookmark.session and not (self._memory.workspace / path_of(self.bookmark.session)).exists()
        self.bookmark.skipping |= bool(erased) or skip_to > self.bookmark.offset
        self.bookmark.offset = max(self.bookmark.offset, skip_to)
        lines.seek(self.bookmark.offset)

    def _read_batch(self, lines: BinaryIO, batch: Batch) -> tuple[list[Turn], bool]:
        """The next turns, and whether the file goes on."""
        said: list[Turn] = []
        end = self.bookmark.offset + _BATCH_BYTES
        while self.bookmark.offset < end:
            raw, size, complete = _next_line(lines)
            try:
                row = files.parse_object(raw) if raw.strip() else {}
            except Invalid:
                if not complete:  # the client is still writing it
                    return said, False
                batch.unreadable += 1
                row = {}
            self.bookmark.offset += size
            if turn := self._turn(row):
                if self._is_excluded(self.bookmark.folder):
                    batch.excluded += 1
                else:
                    said.append(turn)
            if not complete:
                return said, False
        return said, True

    def _turn(self, row: files.Json) -> Turn | None:
        line, mark = transcript_lines.parse(row), self.bookmark
        mark.by_subagent |= line.by_subagent
        if line.folder and not (mark.folder or self._given_session):
            began = projects.once_at(line.folder, clock.parse(row.get("timestamp"), self._memory.zone))
            mark.project = began.id if began else None
        mark.folder = line.folder or mark.folder
        mark.named = mark.named or line.session
        mark.skipping &= line.role != "user"
        if not line.text.strip() or mark.by_subagent or mark.skipping:
            return None
        stamp = row.get("timestamp")
        at = clock.parse(stamp, self._memory.zone)
        turn_id = f"{line.id} {stamp}" if line.id or at else f"at byte {mark.offset}"
        turn = Turn(line.role, line.text, at, project=mark.project, id=turn_id)
        if not mark.session:
            name = self._given_session or mark.named or self._path.name.partition(".")[0]
            mark.session = self._origin(turn, name) if line.id and at else name
        return turn

    def _origin(self, first: Turn, session: str) -> str:
        """A fork repeats its parent's turns under a new name, so it goes on in the parent's dialog file."""
        record = self._record_of(first.id, first.text, first.project)
        with files.write_lock():
            if not (known := files.read_object(record).get("session")):
                files.replace(record, files.json_line({"session": session}), durable=False)
        return str(known or session)

    def _record_of(self, *keys: str | None) -> Path:
        name = files.digest([str(self._memory.workspace), *keys], 24)
        return home.private() / "transcripts" / name[:1] / f"{name[1:]}.json"


def _next_line(lines: BinaryIO) -> tuple[bytes, int, bool]:
    """A line, its size and whether it is ended. One past the limit is passed over, and comes back blank."""
    raw = piece = lines.readline(MAX_LINE)
    size = len(raw)
    while len(piece) == MAX_LINE and not piece.endswith(b"\n"):
        raw, piece = b"", lines.readline(MAX_LINE)
        size += len(piece)
    return raw, size, piece.endswith(b"\n")


@contextmanager
def _unpacked(path: Path, raw: BinaryIO) -> Iterator[BinaryIO]:
    if path.suffix != ".zst":
        yield raw
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(raw) as unpacked:
            yield cast(BinaryIO, unpacked)
    except (zstd.ZstdError, EOFError) as error:
        raise Invalid(f"{path} is a damaged archive ({error}); the rest of it was skipped.") from None
