"""The checks that need no model: near-duplicates, likely conflicts and missing entry points."""

import os
import re
from pathlib import Path, PureWindowsPath

from dsh_memory_mcp.base import home
from dsh_memory_mcp.facts.record import NO_PATH, Fact
from dsh_memory_mcp.memory import Memory, likeness
from dsh_memory_mcp.provider.review import finding
from dsh_memory_mcp.provider.review.finding import Finding
from dsh_memory_mcp.search.tokens import tokens
from dsh_memory_mcp.search.view import Filter

_NEWEST_COMPARED = 1000
_SAME_MEANING = 0.75  # below this, facts that merely share a topic drown the real duplicates
# Search drops these words as too common, yet each turns a sentence round.
_NEGATION = re.compile(r"(?i)\b(?:not?|never|cannot|avoid|without)\b|n['’]t\b|[不勿没]|(?<![区分特级类识])别|禁止")
_ORDER = re.compile(r"(?i)\b(?:before|after)\b|[前后]")
_PLACE_IN_FILE = re.compile(r"(?:#|::|:(?![\\/])).*$")


def findings(memory: Memory, reviewed: list[Fact], *, project_only: bool = False) -> list[Finding]:
    """With `project_only` no path outside the project is looked at, so a remote caller cannot probe the machine."""
    missing = [
        finding.about(fact, [], "divergence", f"{fact.entry_point} does not exist.", "update", {"entryPoint": NO_PATH})
        for fact in reviewed
        if _is_missing(memory, fact, project_only)
    ]
    return [_of_pair(newer, older) for newer, older in _pairs(memory, reviewed)] + missing


def _pairs(memory: Memory, reviewed: list[Fact]) -> list[tuple[Fact, Fact]]:
    if len(reviewed) > _NEWEST_COMPARED:
        memory.notify(
            f"Only the newest {_NEWEST_COMPARED:,} of {len(reviewed):,} facts were compared with the rest. "
            "Review one layer or domain at a time to reach the others."
        )
    age = {fact: place for place, fact in enumerate(reviewed)}
    layers = {fact.layer for fact in reviewed}
    wanted = Filter(layer=layers.pop() if len(layers) == 1 else None)
    pairs = (
        (fact, other.fact) if age[fact] < age[other.fact] else (other.fact, fact)
        for fact in reviewed[:_NEWEST_COMPARED]
        for other in likeness.similar(memory, fact, wanted)
        if other.fact in age and (likeness.worded_alike(fact, other.fact) or (other.score or 0) >= _SAME_MEANING)
    )
    return list(dict.fromkeys(pairs))


def _of_pair(newer: Fact, older: Fact) -> Finding:
    new, old = set(tokens(newer.entry)), set(tokens(older.entry))
    if not likeness.worded_alike(newer, older):
        return finding.about(newer, [older], "duplicate", "They are close in meaning; compare them.", "update")
    if _sense(newer.entry) != _sense(older.entry) or (new - old and old - new):
        note = "They are worded alike but differ in a detail, so the newer may replace the older."
        return finding.about(older, [newer], "contradiction", note, "delete")
    kept, dropped = (older, newer) if old > new or (old == new and older.type > newer.type) else (newer, older)
    return finding.about(kept, [dropped], "duplicate", "The first has every word of the second.", "merge")


def _sense(text: str) -> tuple[bool, list[str]]:
    return bool(_NEGATION.search(text)), _ORDER.findall(text.lower())


def _is_missing(memory: Memory, fact: Fact, project_only: bool) -> bool:
    """Only where the answer is sure: a user's fact with a relative path may mean any project."""
    written = fact.entry_point.strip()
    if written == NO_PATH or re.search(r"://|[*?<{$,;]", written):
        return False
    drive = PureWindowsPath(written).drive
    spellings = {written, drive + _PLACE_IN_FILE.sub("", written.removeprefix(drive))}
    if absolute := [mark for each in spellings if (mark := home.absolute(each))]:
        places = [Path(mark) for mark in absolute if Path(mark).is_absolute()]
    elif fact.layer == "project" and memory.project:
        places = [memory.project.folder / each.replace("\\", "/") for each in spellings]
    else:
        return False
    if project_only and not all(
        memory.project and Path(os.path.realpath(each)).is_relative_to(memory.project.folder) for each in places
    ):
        return False
    return bool(places) and not any(map(os.path.exists, places))
