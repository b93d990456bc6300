"""The process that `extraction.start` starts."""

import sys

from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import detached
from dsh_memory_mcp.provider.extraction import job


def _extract(memory: Memory) -> None:
    if failure := job.run(memory, sys.argv[1]).failure:
        raise failure


if __name__ == "__main__":
    detached.run("automatic extraction", _extract)
