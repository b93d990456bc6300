"""Reading, relocating and erasing dialog files."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dialog import turns
from dsh_memory_mcp.dialog.turns import Turn

_MARK = re.compile(rb'"project"\s*:\s*("(?:[^"\\]|\\.)*")')


def read(root: Path, path: str, zone: tzinfo) -> Iterator[tuple[bytes, Turn | None]]:
    """Each line of a file, streamed, with its turn if it holds one."""
    file = files.confine(root, root / path)
    with files.reporting("read", file), file.open("rb") as lines:
        for raw in lines:
            turn = None
            with suppress(Invalid):  # the index reports bad lines
                turn = turns.parse(raw, zone)
            yield raw, turn


def relocate(root: Path, path: str, old: str, new: str) -> int:
    """Mark one project's lines with another path. Returns how many."""
    file = files.confine(root, root / path)
    count = 0

    def change(data: bytes | None) -> bytes:
        nonlocal count
        if data is None:
            raise Invalid("It has just been deleted.")
        lines = [(raw, _relocated(raw, old, new)) for raw in io.BytesIO(data)]
        count = sum(before != after for before, after in lines)
        return b"".join(after for _, after in lines)

    files.edit(file, change)
    return count


def _relocated(raw: bytes, old: str, new: str) -> bytes:
    """Only the mark's own bytes change. A nested object may have a key of the same name, so each try is checked."""
    with suppress(Invalid):
        row = files.parse_object(raw)
        if home.absolute(row.get("project")) == old:
            wanted, value = row | {"project": new}, files.json_line(new).rstrip()
            tries = (raw[: match.start(1)] + value + raw[match.end(1) :] for match in _MARK.finditer(raw))
            return next((line for line in tries if files.parse_object(line) == wanted), files.json_line(wanted))
    return raw


def erase(root: Path, path: str, project: str | None, zone: tzinfo) -> None:
    """Remove one project's turns from a file, or with no project the whole file."""
    file = files.confine(root, root / path)
    with files.write_lock():
        if project is None:
            kept = b""
        elif any(turn and turn.project == project for _, turn in read(root, path, zone)):
            kept = b"".join(raw for raw, turn in read(root, path, zone) if not (turn and turn.project == project))
        else:
            return
        if kept.strip():
            files.replace(file, kept)
        else:
            files.remove(file)
            files.sweep(file.parent)
