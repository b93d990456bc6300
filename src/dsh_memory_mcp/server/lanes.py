"""Let many clients' tool calls through in order, a few at a time.

The index serves one call at a time, and a write needs it several times while it holds the writers' lock. If every
search were let in at once, a write would go to the back of that queue each time, with all other writes behind it.
"""

import asyncio
from contextlib import ExitStack

import anyio
from mcp.server.context import CallNext, HandlerResult

from dsh_memory_mcp.server.callers import Context
from dsh_memory_mcp.server.toolbox import TOOLS

# A call that takes longer is waiting for something, such as a lock or a provider, so the next one goes ahead.
_TURN_SECONDS = 1


class Lanes:
    """Middleware for the server. Reads have their own lane, so blocked writes never hold them up."""

    def __init__(self) -> None:
        self._reads = anyio.Semaphore(2)
        self._writes = anyio.Semaphore(1)

    async def __call__(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        tool = TOOLS.get(str((ctx.params or {}).get("name"))) if ctx.method == "tools/call" else None
        if tool is None:
            return await call_next(ctx)
        lane = self._reads if tool.annotations.read_only_hint else self._writes
        await lane.acquire()
        with ExitStack() as turn:
            turn.callback(lane.release)
            turn.callback(asyncio.get_running_loop().call_later(_TURN_SECONDS, turn.close).cancel)
            return await call_next(ctx)
