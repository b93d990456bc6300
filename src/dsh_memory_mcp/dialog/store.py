"""Reading and erasing dialog files."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path

from dsh_memory_mcp import files
from dsh_memory_mcp.dialog import turns
from dsh_memory_mcp.dialog.turns import Turn
from dsh_memory_mcp.errors import Invalid


def read(root: Path, path: str, zone: tzinfo) -> Iterator[tuple[bytes, Turn | None]]:
    """Each line of a file, streamed, with its turn if it holds one."""
    file = files.confine(root, root / path)
    with files.reporting("read", file), file.open("rb") as lines:
        for raw in lines:
            turn = None
            with suppress(Invalid):  # the index reports bad lines
                turn = turns.parse(raw, zone)
            yield raw, turn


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
