"""The recall team: a model reads every fact and picks those that fit. It keeps no state, so it is never behind."""

import time
from dataclasses import dataclass, replace

from dsh_memory_mcp import provider
from dsh_memory_mcp.base import files, settings
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.memory import Memory, facts
from dsh_memory_mcp.memory.search import Ranker
from dsh_memory_mcp.provider import packing
from dsh_memory_mcp.search.view import Filter, StoredFact

# Clients give a tool a minute, and local search must still fit in after the team has given up.
_PATIENCE_SECONDS = 40


@dataclass(frozen=True)
class Team:
    running: bool
    model: str
    facts: int
    nodes: int  # calls for each recall, before the one that ranks
    bytes: int


def ranker(memory: Memory) -> Ranker | None:
    """For `search.recall`. None unless the team is started."""
    return _recall if memory.settings.runs_unattended("recall") else None


def status(memory: Memory) -> Team:
    stored, total = facts.find(memory)
    packed = packing.facts_in_nodes(memory, (each.fact for each in stored))
    return Team(ranker(memory) is not None, memory.settings.model, total, len(packed), sum(map(packing.size, packed)))


def switch(memory: Memory, running: bool) -> Team:
    """Add `recall` to `modelJobs`, or take it out. Every server follows at its next call."""
    if running:
        provider.endpoint(memory.settings)
    with files.write_lock():
        others = [job for job in settings.stored("modelJobs") if job != "recall"]
        memory = replace(
            memory,
            settings=settings.store({"modelJobs": [*others, "recall"] if running else others}, memory.settings.environ),
        )
    if variable := memory.settings.overriding("modelJobs"):
        memory.notify(f"The choice is stored, but {variable} overrides it. Unset it.")
    return status(memory)


def _recall(memory: Memory, question: str, wanted: Filter, limit: int) -> list[StoredFact] | None:
    from dsh_memory_mcp.provider import team_calls  # httpx is slow to import

    if not question.strip():
        return None
    stored = {each.fact.id: each for each in reversed(facts.find(memory, wanted)[0])}
    if not stored:
        return []
    try:
        until = time.monotonic() + _PATIENCE_SECONDS
        ids = team_calls.choose(memory, question, [each.fact for each in stored.values()], until)[:limit]
    except Failure as error:
        memory.notify(f"The recall team gave no answer, so this comes from local search. {error}")
        return None
    return [replace(stored[each], score=round(1 - place / len(ids), 4)) for place, each in enumerate(ids)]
