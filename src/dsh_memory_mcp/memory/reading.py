"""Read as many lines of a memory file as a reply holds."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp import files
from dsh_memory_mcp.errors import Invalid
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import note, workspace

BUDGET = 17_000


@dataclass(frozen=True)
class Lines:
    text: str
    start: int
    end: int
    total: int
    version: str  # of the whole file


def read_lines(memory: Memory, file: Path, start: int = 1, end: int | None = None, budget: int = BUDGET) -> Lines:
    """Streamed, since a dialog may have any size."""
    if start < 1 or (end is not None and end < start):
        raise Invalid(f"Lines {start} to {end} are no range. Lines count from 1, and end is not before start.")
    digest, taken, total = hashlib.sha256(), list[str](), 0
    with files.reporting("read", file), file.open("rb") as lines:
        for total, raw in enumerate(lines, 1):
            digest.update(raw)
            if total != start + len(taken) or total > (end or total):
                continue
            line = _decoded(memory, file, total, raw)
            size = len(json.dumps(line, ensure_ascii=False)) - 2  # as a reply will spell it
            if size > budget and not taken:
                memory.notify(f"Line {total} is too long to return whole. memory_search finds any part of it.")
                line, size = line[: budget * len(line) // size // 2], budget
            if size <= budget:
                taken.append(line)
                budget -= size
    if start > max(total, 1):
        raise Invalid(f"{file.name} has {total} lines, so line {start} does not exist.")
    return Lines("".join(taken), start, start + len(taken) - 1, total, digest.hexdigest()[: note.VERSION_LENGTH])


def _decoded(memory: Memory, file: Path, number: int, raw: bytes) -> str:
    try:
        return files.decode(raw)
    except Invalid as error:
        if workspace.is_note(file.name):
            raise Invalid(f"{file} is {error}.") from None
        memory.notify(f"{file.name}:{number}: line skipped: {error}")
        return "\n"
