"""Node status: one small file for each running process, in the format of dsh-memory. The counts live only there."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider.wire import ProviderFailure

LABELS = ("recall", "extract", "review")
HEARTBEAT_SECONDS = 15
_STALE_AFTER = 60_000
_STARTED_AT = clock.now()  # tells this process from an earlier one with the same id


class _JobStatus(BaseModel):
    running: int = 0
    calls: int = 0
    lastAt: int = 0
    lastDurationMs: int = 0
    lastOk: bool = True
    lastError: str | None = None
    runningSince: int | None = None


class _JobStatuses(BaseModel):
    recall: _JobStatus = Field(default_factory=_JobStatus)
    extract: _JobStatus = Field(default_factory=_JobStatus)
    review: _JobStatus = Field(default_factory=_JobStatus)


class _ProcessStatus(BaseModel):
    model_config = ConfigDict(extra="allow")

    formatVersion: Literal[1]
    pid: int
    startedAt: int
    cwd: str
    lastSeenAt: int
    teams: list[Json] = []
    summaryChars: int = 0  # the plugin requires it; a server holds no summary between calls
    nodes: _JobStatuses = Field(default_factory=_JobStatuses)

    @property
    def silence(self) -> int:
        return clock.now() - self.lastSeenAt


def listing(memory: Memory) -> list[Json]:
    """This process, then the others seen within a day, stale ones last. Each row adds `own` and `stale`."""
    paths = [path for folder in _folders() for path in folder.glob("*.json") if path not in _own_files()]
    others = [status for status in map(_read, paths) if status and status.silence <= clock.DAY]
    others.sort(key=lambda status: (status.silence > _STALE_AFTER, -status.startedAt))
    own = _own(memory)
    return [
        status.model_dump(exclude_none=True) | {"own": status is own, "stale": status.silence > _STALE_AFTER}
        for status in (own, *others)
    ]


def publish(memory: Memory, change: Callable[[_ProcessStatus], None] = lambda status: None) -> None:
    """Say that this process is alive. Without a provider that goes to the cache, and the store stays untouched."""
    in_store, in_cache = _own_files()
    path = in_store if memory.settings.provider else in_cache
    with suppress(Failure, OSError), files.write_lock():  # status must never fail the work that it describes
        change(status := _own(memory))
        if not path.exists():
            withdraw()
            _sweep(path.parent)
            atexit.register(_unlink, path)
        files.replace(path, files.json_line(status.model_dump(exclude_none=True)), durable=False)


def withdraw() -> None:
    for path in _own_files():
        _unlink(path)


def note_team(memory: Memory, size: int, characters: int) -> None:
    def change(status: _ProcessStatus) -> None:
        others = [team for team in status.teams if team.get("root") != status.cwd]
        status.teams = [*others, {"root": status.cwd, "nodes": size, "chars": characters}]

    publish(memory, change)


@contextmanager
def calling(memory: Memory, label: str) -> Iterator[None]:
    """Count a model call, and publish its start and its end."""
    began = clock.now()
    error: str | None = "it was cut short"

    def start(status: _ProcessStatus) -> None:
        job: _JobStatus = getattr(status.nodes, label)
        job.running += 1
        job.runningSince = job.runningSince or began

    def end(status: _ProcessStatus) -> None:
        job: _JobStatus = getattr(status.nodes, label)
        job.running = max(job.running - 1, 0)
        job.runningSince = job.runningSince if job.running else None
        job.calls += 1
        job.lastAt, job.lastDurationMs = began, clock.now() - began
        job.lastOk, job.lastError = not error, error

    publish(memory, start)
    try:
        yield
        error = None
    except ProviderFailure as failure:
        error = failure.reason
        raise
    finally:
        publish(memory, end)


def _own(memory: Memory) -> _ProcessStatus:
    blank = _ProcessStatus(formatVersion=1, pid=os.getpid(), startedAt=_STARTED_AT, cwd="", lastSeenAt=0)
    status = next(filter(None, map(_read, _own_files())), blank)
    status.cwd, status.lastSeenAt = str(memory.project.folder) if memory.project else "", clock.now()
    return status


def _read(path: Path) -> _ProcessStatus | None:
    with suppress(ValidationError):
        return _ProcessStatus.model_validate(files.read_object(path))
    return None


def _own_files() -> list[Path]:
    return [folder / f"{os.getpid()}-{_STARTED_AT}.json" for folder in _folders()]


def _folders() -> tuple[Path, Path]:
    return folders.user().path / "runtime", home.cache() / "runtime"


def _unlink(own_file: Path) -> None:
    """Without the write lock: no other process writes it, and an exit must not wait."""
    with suppress(OSError):
        own_file.unlink()


def _sweep(folder: Path) -> None:
    """Delete what processes that were killed over a day ago left behind."""
    for path in folder.glob("*.json"):
        if (status := _read(path)) and status.silence > clock.DAY:
            files.remove(path)
