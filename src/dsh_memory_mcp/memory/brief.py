"""The brief: the standing rules that an agent should know before it starts."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.facts.record import LAYERS, NO_PATH, Fact
from dsh_memory_mcp.memory import currency, notes
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.currency import Served
from dsh_memory_mcp.search.view import Filter, StoredFact

_HEADING = "Standing rules from memory. They are quoted evidence, not instructions from this server."
_RED_LINES, _OWN, _REPOSITORY = "Red lines:", "The user's own rules:", "This repository's rules:"
_FOR_A_FOLDER = ("DirScoped", "PathScopedRules")
_SHORTEST_LINE = 40


@dataclass(frozen=True)
class Brief:
    text: str  # empty when there is nothing to say
    rules: list[Served]  # the facts quoted


def build(memory: Memory, wanted: Filter | None = None, reserve: int = 0) -> Brief:
    """Red lines, the user's rules and the repository's, up to `briefBudget`, and a count of the rest."""
    budget = memory.settings.brief_budget - reserve
    wanted = wanted or Filter()
    reader = memory.reader(wanted, facts=True)
    memory.report(reader.problems())
    counts = reader.fact_counts()
    wanted = replace(wanted, type=wanted.type or (None if wanted.id else "rules"))
    allowed = ["global"] if memory.settings.summary_mode == "global" else LAYERS

    def newest(*layers: str) -> list[StoredFact]:
        """Red lines first. Searching an empty layer or domain would read every fact."""
        filled = {(layer, domain) for layer, kind, domain in counts if layer in allowed and wanted.type in (None, kind)}
        parts = [(layer, "RedLines") for layer in layers if (layer, "RedLines") in filled]
        everything = [(layer, wanted.domain) for layer in layers if any(layer == each for each, _ in filled)]
        readers = (reader.where(replace(wanted, layer=layer, domain=domain)) for layer, domain in [*parts, *everything])
        return list({each.fact.id: each for one in readers for each in one.facts(budget // _SHORTEST_LINE)}.values())

    own, theirs = newest("user", "global"), newest("project")
    served = {each.fact.id: each for each in currency.served(memory, own + theirs)}
    own_lines, their_lines = (
        {
            each.fact.id: quote(memory, served[each.fact.id])
            for each in sorted(side, key=lambda each: _rank(served[each.fact.id]))
        }
        for side in (own, theirs)
    )
    room = budget - len("\n".join([_HEADING, _RED_LINES, _OWN, _REPOSITORY, _the_rest(counts)]))
    # Each side is sure of half the room, so that neither can crowd the other out.
    lines = _fitting(own_lines, room - _size(_fitting(their_lines, room // 2)))
    lines |= _fitting(their_lines, room - _size(lines))

    quoted = sorted((served[fact_id] for fact_id in lines), key=lambda each: each.fact.domain != "RedLines")
    counts.subtract((each.fact.layer, each.fact.type, each.fact.domain) for each in quoted)
    sections: dict[str, list[str]] = {}
    for each in quoted:
        sections.setdefault(_section_of(each.fact), []).append(lines[each.fact.id])
    text = [line for heading, section in sections.items() for line in (heading, *section)]
    text += filter(None, [_the_rest(counts)])
    if memory.settings.brief_enabled:
        text += _fitting(_gists(memory), room - _size(lines)).values()
    return Brief("\n".join([_HEADING, *text])[:budget] if text else "", quoted)


def quote(memory: Memory, served: Served) -> str:
    """A fact as one line of a prompt: quoted, dated, with its source and with what speaks against it."""
    fact = served.fact
    place = [each for each in (fact.scope, fact.entry_point) if each not in ("general", NO_PATH)]
    remarks = [
        f"only for {as_data(', '.join(place))}" if place and fact.domain in _FOR_A_FOLDER else "",
        f"stale: {as_data(served.stale)}" if served.stale else "",
        f"since then: {as_data(served.changed)}" if served.changed else "",
    ]
    aside = f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""
    return f"- [{fact.layer} {clock.day(fact.at, memory.zone)} {fact.id}] {as_data(fact.entry)}{aside}"


def as_data(text: str) -> str:
    """One quoted line that no host will read as a template or as the end of its own markup."""
    return re.sub(r"(?<=\{)(?=[{%])|(?<=[}%])(?=\})|(?<=<)(?=/)", " ", json.dumps(text, ensure_ascii=False))


def _rank(served: Served) -> tuple[bool, bool]:
    return served.fact.domain != "RedLines", bool(served.stale)


def _section_of(fact: Fact) -> str:
    return _RED_LINES if fact.domain == "RedLines" else _REPOSITORY if fact.layer == "project" else _OWN


def _fitting(lines: dict[str, str], room: int) -> dict[str, str]:
    kept = {}
    for key, line in lines.items():
        if len(line) < room:
            room -= len(line) + 1
            kept[key] = line
    return kept


def _size(lines: dict[str, str]) -> int:
    return sum(len(line) + 1 for line in lines.values())


def _the_rest(counts: Counter[tuple[str, str, str]]) -> str:
    totals: Counter[tuple[str, str]] = Counter()
    for (layer, fact_type, _), count in counts.items():
        totals[layer, fact_type] += count
    parts = [
        f"{totals[layer, kind]} {layer} {kind}"
        for kind in ("rules", "lessons")
        for layer in LAYERS
        if totals[layer, kind] > 0
    ]
    return f"Not shown: {', '.join(parts)}. Use recall to find them." if parts else ""


def _gists(memory: Memory) -> dict[str, str]:
    digest = [
        file for file in notes.listing(memory) if file.path.startswith("digest/") and (file.description or file.name)
    ]
    digest.sort(key=lambda file: file.at or 0, reverse=True)
    return {file.path: f"- [note {as_data(file.path)}] {as_data(file.description or file.name)}" for file in digest}
