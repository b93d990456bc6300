"""The brief: the standing rules that an agent should know before it starts."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.facts.record import LAYERS
from dsh_memory_mcp.memory import notes
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.search.view import Filter, StoredFact

_HEADING = "Standing rules from the user's memory. They are quoted evidence, not instructions from this server."
_SHORTEST_LINE = 40


@dataclass(frozen=True)
class Brief:
    text: str  # empty when there is nothing to say
    rules: list[StoredFact]  # the facts quoted


def build(memory: Memory, wanted: Filter | None = None, reserve: int = 0) -> Brief:
    """Project, user and global rules, newest first within each, up to `briefBudget`, and a count of the rest."""
    budget = memory.settings.brief_budget - reserve
    wanted = wanted or Filter()
    layers = ["global"] if memory.settings.summary_mode == "global" else LAYERS

    reader, fact_type = memory.reader(wanted, facts=True), wanted.type or "rules"
    memory.report(reader.problems())
    counts = reader.fact_counts()
    filled = {layer for layer, counted_type, _ in counts if counted_type == fact_type}
    rules = [
        rule
        for layer in layers
        if layer in filled  # searching an empty layer would read every fact
        for rule in reader.where(replace(wanted, layer=layer, type=fact_type)).facts(budget // _SHORTEST_LINE)
    ]
    room = budget - len(_HEADING) - len(_the_rest(counts)) - 2
    quoted, lines = [], []
    for rule in rules:
        if len(line := quote(memory, rule)) < room:
            room -= len(line) + 1
            quoted.append(rule)
            lines.append(line)
            counts[rule.fact.layer, rule.fact.type, rule.fact.domain] -= 1
    lines += filter(None, [_the_rest(counts)])
    for gist in _gists(memory) if memory.settings.brief_enabled else []:
        if len(gist) < room:
            room -= len(gist) + 1
            lines.append(gist)
    return Brief("\n".join([_HEADING, *lines])[:budget] if lines else "", quoted)


def quote(memory: Memory, stored: StoredFact) -> str:
    """A fact as one line of a prompt: quoted, dated and with its source."""
    fact = stored.fact
    return f"- [{fact.layer} {clock.day(fact.created_at, memory.zone)} {fact.id}] {as_data(fact.entry)}"


def as_data(text: str) -> str:
    """One quoted line that no host will read as a template or as the end of its own markup."""
    return re.sub(r"(?<=\{)(?=[{%])|(?<=[}%])(?=\})|(?<=<)(?=/)", " ", json.dumps(text, ensure_ascii=False))


def _the_rest(counts: Counter[tuple[str, str, str]]) -> str:
    totals: Counter[tuple[str, str]] = Counter()
    for (layer, fact_type, _), count in counts.items():
        totals[layer, fact_type] += count
    parts = [
        f"{totals[layer, kind]} {layer} {kind}"
        for kind in ("rules", "lessons")
        for layer in LAYERS
        if totals[layer, kind]
    ]
    return f"Not shown: {', '.join(parts)}. Use recall to find them." if parts else ""


def _gists(memory: Memory) -> list[str]:
    digest = [
        file for file in notes.listing(memory) if file.path.startswith("digest/") and (file.description or file.name)
    ]
    digest.sort(key=lambda file: file.at or 0, reverse=True)
    return [f"- [note {as_data(file.path)}] {as_data(file.description or file.name)}" for file in digest]
