"""What a dream has not yet seen: new turns of dialog and new lines of daily pages."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.dialog import store as dialog_store
from dsh_memory_mcp.memory import Memory, notes, reading
from dsh_memory_mcp.notes import note
from dsh_memory_mcp.search.lookup import File
from dsh_memory_mcp.search.view import Filter

UNMARKED = ""
BUDGET = 11_000
_MAX_FROM_USER = 2000
_MAX_REPLY = 600
_MAX_PIECE = BUDGET // 2  # one that could never fit would block every dream
_COST_OF_A_SOURCE = 200

# By owner (a project's mark, or UNMARKED) and path: the digests of the lines that dreams have seen.
Seen = dict[str, dict[str, list[str]]]


@dataclass
class Source:
    path: str
    project: str | None
    date: str
    text: str = ""


@dataclass
class Material:
    sources: list[Source] = field(default_factory=list)
    shown: Seen = field(default_factory=dict)
    more: bool = False  # the budget ended it


@dataclass(frozen=True)
class _Piece:
    owner: str
    digest: str
    at: int
    text: str


def gather(memory: Memory, seen: Seen, since: int = 0) -> Material:
    """This project's and the unmarked, newest file first, each in its own order, within the budget."""
    material, room = Material(), BUDGET
    # A dialog file may mix projects, so its turns are sorted out one by one.
    listed = [file for file in notes.listing(memory, Filter(all_projects=True)) if _is_material(memory, file, since)]
    for file in sorted(listed, key=lambda file: (file.at or 0, file.path), reverse=True):
        known = {owner: set(seen.get(owner, {}).get(file.path, ())) for owner in (UNMARKED, *memory.marks)}
        sources: dict[str, Source] = {}
        for piece in _pieces(memory, file):
            if piece.owner not in known or piece.digest in known[piece.owner] or piece.at < since:
                continue
            if (text := reading.head(piece.text, _MAX_PIECE)) != piece.text:
                text += "… [memory_read returns the rest]"
            room -= len(files.json_line(text).decode()) + (0 if piece.owner in sources else _COST_OF_A_SOURCE)
            if room < 0:
                material.more = True
                return material
            if piece.owner not in sources:
                project = str(memory.project.folder) if memory.project and piece.owner else None
                sources[piece.owner] = Source(file.path, project, clock.day(piece.at, memory.zone))
                material.sources.append(sources[piece.owner])
            sources[piece.owner].text += text + "\n"
            material.shown.setdefault(piece.owner, {}).setdefault(file.path, []).append(piece.digest)
    return material


def _is_material(memory: Memory, file: File, since: int) -> bool:
    page = file.source == "note" and file.path.startswith("daily/") and memory.sees(file.project)
    return (page or file.source == "dialog") and (file.at or 0) >= since


def _pieces(memory: Memory, file: File) -> Iterator[_Piece]:
    try:
        yield from _turns(memory, file) if file.source == "dialog" else _written_lines(memory, file)
    except Failure as error:
        memory.notify(f"{file.path}: skipped: {error}")


def _turns(memory: Memory, file: File) -> Iterator[_Piece]:
    for number, (raw, turn) in enumerate(dialog_store.read(memory.workspace, file.path, memory.zone), 1):
        if turn and turn.role != "system":
            limit = _MAX_FROM_USER if turn.role == "user" else _MAX_REPLY
            text = turn.text if len(turn.text) <= limit else f"{turn.text[:limit]}… [the rest is line {number}]"
            yield _Piece(
                turn.project or UNMARKED, _digest(raw.strip()), turn.at or file.at or 0, f"{turn.speaker}: {text}"
            )


def _written_lines(memory: Memory, file: File) -> Iterator[_Piece]:
    """Excerpts are left out: the dialog holds those turns whole."""
    written, _ = note.parse(file.path, files.read(memory.workspace / file.path) or b"").cut()
    for line in (line for chunk in written for line in chunk.text.split("\n") if line.strip()):
        yield _Piece(file.project or UNMARKED, _digest(line.strip().encode()), file.at or 0, line)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=5).hexdigest()
