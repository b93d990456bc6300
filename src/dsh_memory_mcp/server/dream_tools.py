"""The tools for consolidation."""

from dataclasses import asdict, dataclass
from typing import Annotated

from dsh_memory_mcp.base.errors import Invalid, choose
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.dream import runs, schedule
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.server.toolbox import ADDS, one_of, tool

_ACTIONS = ("status", "enable", "disable", "run_now")


@dataclass
class Scheduled:
    enabled: bool
    cron: str
    time_zone: str
    next: str | None
    pending: int
    runs: list[Json]
    dream: Json | None = None


@tool(ADDS)
def memory_dream(memory: Memory, days: int | None = None, done: bool = False) -> runs.Dream:
    """Get the dialog and daily notes that are new since the last dream, with rules for turning them into lasting
    notes. Call it when a dream is due or the user asks to tidy memory; afterwards call it with done=true."""
    return runs.finish(memory) if done else runs.begin(memory, days)


@tool(ADDS)
def memory_schedule(
    memory: Memory,
    action: Annotated[str, one_of(*_ACTIONS)] = "status",
    cron: str | None = None,
    time_zone: str | None = None,
) -> Scheduled:
    """Show or change when dreams are due. cron has five fields; time_zone is an IANA name."""
    action = choose("action", action, _ACTIONS)
    if action in ("enable", "disable"):
        return Scheduled(**vars(schedule.switch(memory, action == "enable", cron, time_zone)))
    if cron or time_zone:
        raise Invalid(f"{action} takes no cron or time_zone; nothing changed. Pass them with enable or disable.")
    now = asdict(runs.begin(memory)) if action == "run_now" else None
    return Scheduled(**vars(schedule.status(memory)), dream=now)
