"""What is known against a fact when it is served: a file of its own that is gone, or a newer fact on its matter."""

from dataclasses import dataclass, replace
from pathlib import Path

from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import staleness
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.staleness import Verdict
from dsh_memory_mcp.search.view import StoredFact


@dataclass(frozen=True)
class Served:
    fact: Fact  # with its paths followed to where the files are now
    file: Path
    score: float | None = None
    stale: str | None = None  # why it may no longer hold
    changed: str | None = None  # what has happened to its files, without a verdict


def served(memory: Memory, stored: list[StoredFact]) -> list[Served]:
    """The same facts in the same order, each with what is known against it."""
    verdicts = staleness.check(memory, [each.fact for each in stored])
    return [_served(each, verdicts.get(each.fact.id, Verdict())) for each in stored]


def _served(stored: StoredFact, verdict: Verdict) -> Served:
    fact = stored.fact
    for old, new in verdict.moved.items():
        fact = replace(
            fact, entry_point=fact.entry_point.replace(old, new), references=fact.references.replace(old, new)
        )
    changes = [f"{old} has moved to {new}." for old, new in verdict.moved.items()]
    changes += [f"{path} has been largely rewritten." for path in verdict.rewritten]
    return Served(fact, stored.file, stored.score, stale=verdict.stale, changed=" ".join(changes) or None)
