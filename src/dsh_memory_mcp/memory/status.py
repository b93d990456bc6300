"""Reports on the stores. They hold counts and paths, never memory text."""

from collections import Counter, defaultdict

from dsh_memory_mcp import __version__
from dsh_memory_mcp.base import clock
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts.record import LAYERS, TYPES
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes.note import KINDS
from dsh_memory_mcp.search.view import File, Filter

_DAYS_SHOWN = 182


def overview(memory: Memory) -> Json:
    """Where memory lies, how much there is, and the state of index and model."""
    counts, listed = _census(memory)
    index = memory.index
    return {
        "version": __version__,
        "project": memory.project and str(memory.project.folder),
        "projectId": memory.mark,
        "workspace": str(memory.workspace),
        "factFolders": [
            str(folder.path) for folder in memory.fact_folders() if folder.path.is_dir() and folder.fact_files()
        ],
        "facts": counts.total(),
        "notes": sum(file.source == "note" for file in listed),
        "dialogs": sum(file.source == "dialog" for file in listed),
        "timeZone": str(memory.zone),
        "index": {
            "path": str(index.store.path),
            "waitingForVectors": index.waiting() if memory.settings.semantic else 0,
        },
        "model": {"name": index.embedder.name, "state": index.embedder.state if memory.settings.semantic else "off"},
    }


def stats(memory: Memory, all_projects: bool = False) -> Json:
    """Facts by layer, type and domain; notes by kind and day."""
    counts, listed = _census(memory, all_projects)
    by_part: list[Counter[str]] = [Counter(), Counter(), Counter()]
    for parts, count in counts.items():
        for tally, part in zip(by_part, parts, strict=True):
            tally[part] += count
    notes = [file for file in listed if file.source == "note" and file.kind]
    dialogs = [file for file in listed if file.source == "dialog"]
    return {
        "facts": {
            "total": counts.total(),
            "files": sum(file.source == "fact" for file in listed),
            "layers": {layer: by_part[0][layer] for layer in LAYERS},
            "types": {fact_type: by_part[1][fact_type] for fact_type in TYPES},
            "domains": dict(sorted(by_part[2].items(), key=lambda pair: (-pair[1], pair[0]))),
        },
        "notes": {"total": len(notes), "kinds": {kind: sum(file.kind == kind for file in notes) for kind in KINDS}},
        "dialog": {"files": len(dialogs), "lines": sum(file.lines for file in dialogs)},
        "days": _days(memory, notes),
    }


def _census(memory: Memory, all_projects: bool = False) -> tuple[Counter[tuple[str, str, str]], list[File]]:
    reader = memory.reader(Filter(all_projects=all_projects, private=True, superseded=True), facts=True, workspace=True)
    memory.report(reader.problems())
    return reader.fact_counts(), reader.files()


def _days(memory: Memory, notes: list[File]) -> list[Json]:
    """The latest days that have notes, each with its strongest kind."""
    by_day: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for file in notes:
        by_day[clock.day(file.at or 0, memory.zone)][file.kind or KINDS[0]] += 1
    return [
        {"date": date, "total": kinds.total(), "kind": max(kinds, key=KINDS.index), "kinds": dict(kinds)}
        for date, kinds in sorted(by_day.items())[-_DAYS_SHOWN:]
    ]
