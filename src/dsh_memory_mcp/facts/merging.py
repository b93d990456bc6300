"""Settling a merge conflict in a fact file. Git merges by neighbouring lines, and facts only clash by id."""

import re
from dataclasses import dataclass

from dsh_memory_mcp.facts.file import Line

MARKER = re.compile(rb"(?:\xef\xbb\xbf)?(<{7}|={7}|\|{7}|>{7})(?:[ \r\n]|$)")
_SIDES = {b"<": "ours", b"|": "base", b"=": "theirs", b">": "both"}


@dataclass(frozen=True)
class Merged:
    lines: list[Line]
    outvoted: list[Line]  # where both sides changed one fact: the earlier change


def merge(conflicted: list[Line], ancestor: list[Line]) -> Merged:
    """A side that changed or deleted a fact wins over one that left it as the `ancestor` had it."""
    sides: dict[str, dict[str, Line]] = {"ours": {}, "theirs": {}, "base": _by_id(ancestor)}
    side, order = "both", list[Line | str]()
    for line in conflicted:
        if marker := MARKER.match(line.raw):
            side = _SIDES[marker[1][:1]]
        elif line.fact and side != "both":
            sides[side][line.fact.id] = line
            order += [line.fact.id] if side != "base" and line.fact.id not in order else []
        elif side != "base":
            order.append(line)

    merged = Merged([], [])
    for each in order:
        if isinstance(each, Line):
            merged.lines.append(each)
            continue
        ours, theirs, base = (sides[name].get(each) for name in ("ours", "theirs", "base"))
        changes = {line.fact: line for line in (ours, theirs) if line and not (base and line.fact == base.fact)}
        ranked = sorted(changes.values(), key=lambda line: line.fact.at if line.fact else 0)
        merged.lines.extend(ranked[-1:] or ([ours] if ours and theirs else []))
        merged.outvoted.extend(ranked[:-1])
    return merged


def _by_id(lines: list[Line]) -> dict[str, Line]:
    return {line.fact.id: line for line in lines if line.fact}
