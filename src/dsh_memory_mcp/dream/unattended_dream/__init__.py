"""Dreams that the provider carries out. A server imports this module, so the work itself lives in `job`."""

from contextlib import AbstractContextManager, suppress
from datetime import UTC

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import StorageFailure
from dsh_memory_mcp.dream import schedule
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import detached

_RETRY_AFTER_MS = 3_600_000


def start_if_due(memory: Memory) -> bool:
    """In a process of its own: a dream belongs to a process, and an agent may be dreaming through this one."""
    if not (memory.settings.runs_unattended("dream") and is_due(memory)):
        return False
    with suppress(StorageFailure):
        with alone():
            pass
        return detached.start(memory, __name__)
    return False


def is_due(memory: Memory) -> bool:
    """A run that failed stays pending, but is not paid for again within the hour."""
    if not schedule.is_pending(memory):
        return False
    last = (schedule.status(memory).runs or [{}])[-1]
    return last.get("status") != "error" or clock.now() - (clock.parse(last.get("at"), UTC) or 0) >= _RETRY_AFTER_MS


def alone() -> AbstractContextManager[None]:
    """Held while a dream runs, so that several servers dream once."""
    return files.lock(files.make_private(home.private()) / "dream.lock", timeout=1)
