"""Node status: one small file for each running process, in the format of dsh-memory."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import ProviderFailure

FORMAT_VERSION = 1
LABELS = ("recall", "extract", "review")
HEARTBEAT_SECONDS = 15
_STALE_AFTER = 60_000
_IDLE = {"running": 0, "calls": 0, "lastAt": 0, "lastDurationMs": 0, "lastOk": True}

_guard = threading.RLock()
_started_at = clock.now()
_jobs: dict[str, Json] = {label: dict(_IDLE) for label in LABELS}
_teams: dict[str, Json] = {}
_published: set[Path] = set()


def listing(memory: Memory) -> list[Json]:
    """This process, then the others seen within a day, stale ones last. Each row adds `own` and `stale`."""
    now, others = clock.now(), []
    for path in (path for folder in _folders() for path in folder.glob("*.json") if path.name != _name()):
        row = files.read_object(path)
        if _is_valid(row) and now - row["lastSeenAt"] <= clock.DAY:
            others.append(row | {"own": False, "stale": now - row["lastSeenAt"] > _STALE_AFTER})
    others.sort(key=lambda row: (row["stale"], -row["startedAt"]))
    return [_own_row(memory) | {"own": True, "stale": False}, *others]


def publish(memory: Memory) -> None:
    """Say that this process is alive. Without a provider that goes to the cache, and the store stays untouched."""
    in_store, in_cache = _folders()
    path = (in_store if memory.settings.provider else in_cache) / _name()
    with suppress(Failure, OSError), files.write_lock():  # status must never fail the work that it describes
        if path not in _published:
            withdraw()
            _published.add(path)
            _sweep(path.parent)
        files.replace(path, files.json_line(_own_row(memory)), durable=False)


@atexit.register
def withdraw() -> None:
    """Without the write lock: no one else writes these files, and an exit must not wait."""
    with suppress(KeyError, OSError):
        while _published:
            _published.pop().unlink(missing_ok=True)


def note_team(memory: Memory, size: int, characters: int) -> None:
    with _guard:
        _teams[_folder(memory)] = {"root": _folder(memory), "nodes": size, "chars": characters}


@contextmanager
def calling(memory: Memory, label: str) -> Iterator[None]:
    """Count a model call, and publish its start and its end."""
    job, began = _jobs[label], clock.now()
    with _guard:
        job["running"] += 1
        job.setdefault("runningSince", began)
    publish(memory)
    error: str | None = "it was cut short"
    try:
        yield
        error = None
    except ProviderFailure as failure:
        error = failure.reason
        raise
    finally:
        with _guard:
            job.update(running=job["running"] - 1, calls=job["calls"] + 1, lastAt=began)
            job.update(lastDurationMs=clock.now() - began, lastOk=not error, lastError=error)
            if not job["running"]:
                del job["runningSince"]
        publish(memory)


def _own_row(memory: Memory) -> Json:
    with _guard:
        jobs = {label: {key: value for key, value in job.items() if value is not None} for label, job in _jobs.items()}
        return {
            "formatVersion": FORMAT_VERSION,
            "pid": os.getpid(),
            "startedAt": _started_at,
            "cwd": _folder(memory),
            "lastSeenAt": clock.now(),
            "teams": list(_teams.values()),
            "summaryChars": 0,  # the plugin requires it; a server holds no summary between calls
            "nodes": jobs,
        }


def _folder(memory: Memory) -> str:
    return str(memory.project.folder) if memory.project else ""


def _name() -> str:
    return f"{os.getpid()}-{_started_at}.json"


def _folders() -> tuple[Path, Path]:
    return folders.user().path / "runtime", home.cache() / "runtime"


def _sweep(folder: Path) -> None:
    """Delete what processes that were killed over a day ago left behind."""
    for path in folder.glob("*.json"):
        row = files.read_object(path)
        if _is_valid(row) and clock.now() - row["lastSeenAt"] > clock.DAY:
            files.remove(path)


def _is_valid(row: Json) -> bool:
    jobs = row.get("nodes")
    return (
        row.get("formatVersion") == FORMAT_VERSION
        and all(isinstance(row.get(key), int) for key in ("pid", "startedAt", "lastSeenAt"))
        and isinstance(row.get("cwd"), str)
        and isinstance(row.get("teams"), list)
        and isinstance(jobs, dict)
        and all(isinstance(jobs.get(label), dict) for label in LABELS)
        and all(isinstance(jobs[label].get(key), int) for label in LABELS for key in _IDLE)
    )
