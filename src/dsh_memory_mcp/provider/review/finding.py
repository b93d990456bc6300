"""One finding of a review, and the fix that can safely be applied for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import global_layer

PROBLEMS = ("contradiction", "duplicate", "outdated", "divergence")
SUGGESTIONS = ("update", "delete", "merge")


@dataclass(frozen=True)
class Finding:
    id: str
    problem: str
    related: list[str]
    note: str
    suggest: str
    suggestedEntry: str | None
    entries: dict[str, str]  # the text of each fact that it names
    fix: str | None  # what applying it does; None if a person must edit the facts
    changes: dict[str, str]  # to the fact `id`
    removes: list[str]
    digests: dict[str, str]  # of each fact as it was reviewed
    key: str  # differs whenever the facts or the fix do


def about(
    fact: Fact, related: Sequence[Fact], problem: str, note: str, suggest: str, changes: dict[str, str] | None = None
) -> Finding:
    changes = {} if suggest == "delete" else changes or {}
    suggested, named = changes.get("entry"), [fact, *related]
    removes = {"update": [], "delete": [fact], "merge": list(related)}[suggest]
    if obstacle := _obstacle(named, suggested, removes, problem):
        note, changes, removes = f"{note} {obstacle}", {}, []
    steps = [f'set the {name} of {fact.id} to "{value}"' for name, value in changes.items()]
    steps += [f"delete {each.id}" for each in removes]
    digests = {each.id: files.digest(each.to_row()) for each in named}
    return Finding(
        id=fact.id,
        problem=problem,
        related=[each.id for each in related],
        note=note,
        suggest=suggest,
        suggestedEntry=suggested,
        entries={each.id: each.entry for each in named},
        fix=", then ".join(steps) or None,
        changes=changes,
        removes=[each.id for each in removes],
        digests=digests,
        key=files.digest([digests, steps]),
    )


def _obstacle(named: list[Fact], suggested: str | None, removes: list[Fact], problem: str) -> str | None:
    fact, kept = named[0], [each for each in named if each not in removes]
    # One layer's fact cannot stand in for another's, and its words must not move there.
    if len({each.layer for each in named}) > 1 and (removes or suggested):
        return "They lie in different layers, which serve different people and projects, so decide by hand."
    rule_lost = any(each.type == "rules" for each in removes) and all(each.type == "lessons" for each in kept)
    if problem == "duplicate" and kept and rule_lost:
        return "That would leave only a lesson, which the brief does not show, so decide by hand."
    try:
        if suggested:
            record.check_text("entry", suggested, fact.type)
        if suggested and fact.layer == "global":
            global_layer.check_entry(suggested)
    except Invalid:
        return "The suggested text is too long or too short for this fact."
    return None
