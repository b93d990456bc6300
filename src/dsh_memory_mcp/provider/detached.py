"""Run a job in a process of its own, which outlives a hook and never delays a server."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from dsh_memory_mcp.base import home, log
from dsh_memory_mcp.memory import Caller, Memory
from dsh_memory_mcp.provider import ProviderFailure


def start(memory: Memory, module: str, *arguments: str) -> bool:
    """Run a module's main block. False if the system refused."""
    # -P and the working directory keep a repository's own modules from being imported.
    command = [sys.executable, "-P", "-m", module, *arguments]
    places = {"DSH_HOME": home.dsh(), "DSH_AGENTS_HOME": home.agents(), "DSH_MEMORY_ROOT": memory.workspace}
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        process = subprocess.Popen(
            command,
            cwd=Path.home(),
            env=os.environ | {name: str(place) for name, place in places.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=flags,
        )
    except OSError as error:
        log.error("starting a model job failed", error)
        return False
    threading.Thread(target=process.wait, daemon=True).start()  # or a server would collect zombies
    return True


def run(name: str, job: Callable[[Memory], object]) -> None:
    """The detached side. No one reads its output, so a failure goes to the log, which `lmemory doctor` shows."""
    try:
        job(Memory.open(Caller(name)))
    except Exception as error:
        log.error(f"{name} failed" + (f" ({error.reason})" if isinstance(error, ProviderFailure) else ""), error)
