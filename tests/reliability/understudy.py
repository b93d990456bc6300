"""Puts a resident in the place of each one that is killed, by forking a process that has done the imports.

A start from nothing takes a second, which would be nearly all of a long torture run.
"""

import fcntl
import os
import time
from importlib import import_module
from pathlib import Path

from dsh_memory_mcp.cli.resident import load
from dsh_memory_mcp.resident import address
from dsh_memory_mcp.resident.process import Resident
from dsh_memory_mcp.server.toolbox import TOOLS


def rehearse():
    for module in ("filelock", "numpy", "yaml", "croniter", "markdown_it", "tzlocal", "anyio._backends._asyncio"):
        import_module(module)
    import_module("dsh_memory_mcp.cli.commands")
    import_module("dsh_memory_mcp.resident.service")
    return [tool.description for tool in TOOLS.values()]


def stand_by(place):
    while True:
        try:
            with Path(place + ".json").open("rb") as record:
                fcntl.flock(record, fcntl.LOCK_EX)  # which a resident holds for as long as it lives
        except FileNotFoundError:
            time.sleep(0.05)
            continue
        if not os.fork():
            try:
                Resident(place).run(load)
            finally:
                os._exit(0)
        os.wait()


if __name__ == "__main__":
    rehearse()
    stand_by(address.place())
