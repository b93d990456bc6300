"""What each conversation has been told unasked, when and why. It holds ids and places, never memory text."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Invalid, StorageFailure
from dsh_memory_mcp.memory.access import Memory

_KEPT_SECONDS = 30 * 86_400
_FORGOTTEN = "context lost"


@dataclass(frozen=True)
class Told:
    at: int
    session: str
    project: str | None
    moment: str  # start, prompt, file or failure
    what: str  # a fact's id, or a path with its lines
    why: str


def keep(memory: Memory, session: str, moment: str, reasons: dict[str, str]) -> None:
    """Without the writers' lock, for which a hook must not wait."""
    rows = [Told(clock.now(), session, memory.mark, moment, what, why) for what, why in reasons.items()]
    with suppress(OSError, StorageFailure):  # a sandboxed hook cannot write, and still answers
        if not (path := _path(session)).exists():
            files.put(path, b"")
            _drop_old()
        with path.open("ab") as file:
            file.write(b"".join(files.json_line(asdict(row)) for row in rows))


def forget(memory: Memory, session: str) -> None:
    """The agent has lost its context, so everything may be told again."""
    keep(memory, session, _FORGOTTEN, {"": ""})


def claim_brief(session: str) -> bool:
    """True for only one of two hooks that run at once."""
    try:
        (files.make_private(home.cache()) / _folder().name).mkdir(mode=0o700, exist_ok=True)
        _path(session).with_suffix(".claim").touch(0o600, exist_ok=False)
    except (OSError, StorageFailure) as error:
        return not isinstance(error, FileExistsError)
    return True


def heard(session: str) -> set[str]:
    known: set[str] = set()
    for row in _rows(_path(session)):
        known = set() if row.moment == _FORGOTTEN else known | {row.what}
    return known


def listing(memory: Memory, session: str | None = None) -> list[Told]:
    """Oldest first: for one conversation, or for the latest in this project that was told anything."""
    paths = [_path(session)] if session else sorted(_folder().glob("*.jsonl"), key=_modified, reverse=True)
    found = ([row for row in _rows(path) if row.what] for path in paths)
    return next((rows for rows in found if rows and (session or rows[0].project in (memory.marks or {None}))), [])


def _rows(path: Path) -> list[Told]:
    rows = []
    for line in (files.read(path) or b"").splitlines():
        with suppress(Invalid, TypeError):
            rows.append(Told(**files.parse_object(line)))
    return rows


def _drop_old() -> None:
    for path in _folder().glob("*"):
        if time.time() - _modified(path) > _KEPT_SECONDS:
            path.unlink(missing_ok=True)


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _path(session: str) -> Path:
    return _folder() / f"{files.digest(session, 24)}.jsonl"


def _folder() -> Path:
    return home.cache() / "told"
