"""The resident's entry point. Callers start it; users never do."""

import gc
import sys

from dsh_memory_mcp.resident.process import Resident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_memory_mcp.resident.service import Service


def load() -> "Service":
    """The slow imports, which wait until the resident listens."""
    gc.disable()
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its command line loads rich, if that is installed
    from dsh_memory_mcp.cli import commands
    from dsh_memory_mcp.resident.service import Service

    gc.freeze()  # what they made lives for ever, and each full collection would spend 60 ms on it
    gc.enable()
    return Service(commands.run_for)


if __name__ == "__main__":
    Resident(sys.argv[1]).run(load)
