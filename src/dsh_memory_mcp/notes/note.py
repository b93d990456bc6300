"""One note, parsed: what its header says, its chunks and its excerpts."""

import hashlib
import re
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise

from dsh_memory_mcp.base import clock, files, projects
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.notes import chunks, excerpts, header, links
from dsh_memory_mcp.notes.chunks import Chunk

KINDS = ("normal", "notable", "user-declared", "conflict")  # weakest first
MAX_BYTES = 4 * 1024 * 1024
VERSION_LENGTH = 12
_COMPACT_DATE = re.compile(r"\b20\d{6}\b")


@dataclass(frozen=True)
class Note:
    path: str
    values: dict[str, str]
    header_links: list[str]
    body: str
    first_line: int
    problem: str | None

    @property
    def name(self) -> str:
        return self.values.get("name") or self.values.get("title", "")

    @property
    def description(self) -> str:
        return self.values.get("description", "")

    @property
    def kind(self) -> str:
        kind = self.values.get("kind", "").lower()
        return kind if kind in KINDS else "normal"

    @property
    def project(self) -> str | None:
        return projects.mark_in(self.values.get("project"), self.values.get("projectid"))

    @property
    def private(self) -> bool:
        return self.values.get("visibility", "").lower() == "private"

    @property
    def agent(self) -> str:
        """The author, as dsh-reme-lite names it."""
        return self.values.get("agent", "")

    @property
    def superseded(self) -> bool:
        return self.values.get("status", "").lower() in ("superseded", "retired")

    @property
    def generated(self) -> bool:
        """dsh-reme-lite's index page links to everything, so its links say nothing."""
        return self.path == "digest/index.md" and self.name == "索引 / Index"

    def date(self, zone: tzinfo) -> int | None:
        dates = (
            clock.date_in(self.path, zone),
            clock.parse(compact[0], zone) if (compact := _COMPACT_DATE.search(self.path)) else None,
            *(clock.parse(self.values.get(key), zone) for key in ("updated", "date", "created")),
        )
        return next((date for date in dates if date is not None), None)

    def cut(self) -> tuple[list[Chunk], list[Chunk]]:
        """The chunks of what people and agents wrote, and one for each captured excerpt."""
        lines = [line.removesuffix("\r") for line in self.body.split("\n")]
        captured = []
        block = excerpts.block(lines)
        for index in block:
            line, number = lines[index], index + self.first_line
            if excerpts.LINE.fullmatch(line[:2000]):
                captured.append(Chunk(number, number, "", line))
            elif line.strip() not in (excerpts.OPEN, excerpts.CLOSE, "(none)") and not excerpts.TRAILER.fullmatch(line):
                continue
            lines[index] = ""
        parts = pairwise((0, block.start, block.stop, len(lines)))
        return [chunk for a, b in parts if a < b for chunk in chunks.cut(lines[a:b], self.first_line + a)], captured


def parse(path: str, data: bytes) -> Note:
    check_size(len(data))
    head, body, first_line = header.split(files.decode(data))
    if head is None:
        problem = "the header is never closed with ---, so it was read as text" if header.is_unclosed(body) else None
        if "\r" in body.strip() and "\n" not in body:
            problem = "its lines end in CR alone, so it was read as one line; save it with LF or CRLF"
        return Note(path, {}, [], body, first_line, problem)
    values, problem = head.read()
    return Note(path, values, links.targets("".join(head.lines)), body, first_line, problem)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Invalid("over the limit of 4 MiB for a note; split it")


def version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:VERSION_LENGTH]
