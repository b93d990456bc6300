"""History: what changed, and undoing it."""

import difflib
import io
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp import files, history
from dsh_memory_mcp.errors import Invalid, NotFound
from dsh_memory_mcp.facts import file as fact_file
from dsh_memory_mcp.facts import folders, record
from dsh_memory_mcp.history import Version
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import workspace


@dataclass(frozen=True)
class Change:
    version: Version  # what was there before
    diff: str  # from that to what came next


def changes(memory: Memory, subject: str | None = None, limit: int = 20) -> list[Change]:
    """Newest first: for a fact's id, a note's path, or everything."""
    versions = history.versions(subject and _spelled(subject))[:limit]
    following: dict[str, str | None] = {}
    found = []
    for version in versions:
        after = following[version.subject] if version.subject in following else _current(memory, version)
        following[version.subject] = version.text
        lines = difflib.unified_diff(_readable(version, version.text), _readable(version, after), lineterm="", n=2)
        found.append(Change(version, "\n".join(list(lines)[2:])))
    return found


def restore(memory: Memory, name: str) -> Version:
    """Bring back a version, or the latest one of a fact or note. What it replaces goes to history in turn."""
    with files.write_lock():
        version = history.find(name) or next(iter(history.versions(_spelled(name))), None)
        if version is None:
            raise NotFound(f"History holds nothing called {name!r}; nothing changed. `lmemory history` lists versions.")
        if version.kind == "fact":
            _restore_fact(memory, version)
        else:
            memory.note_store.restore(version.subject, None if version.text is None else version.text.encode())
    memory.index.expire()
    return version


def _restore_fact(memory: Memory, version: Version) -> None:
    folder = folders.holding(Path(version.file))
    if folder.project and not folder.project.is_dir():
        raise Invalid(
            f"The project {folder.project} is gone; nothing changed. `lmemory history` shows the fact's text."
        )
    path, _ = _fact_now(memory, version)
    if version.text is None:
        memory.fact_store(folder).delete(path, version.subject, "restore")
    else:
        memory.fact_store(folder).restore(path, version.text.encode())


def _fact_now(memory: Memory, version: Version) -> tuple[Path, str | None]:
    """The file that holds a version's fact today, and its line. An update may have moved it within its folder."""
    first = Path(version.file)
    folder = folders.holding(first)
    for path in dict.fromkeys([first, *folder.fact_files()]):
        data = files.read(path) or b""
        if path == first or version.subject.encode() in data:
            for line in fact_file.parse(folder, path, io.BytesIO(data), memory.zone):
                if line.fact and line.fact.id == version.subject:
                    return path, files.decode(line.raw)
    return first, None


def _current(memory: Memory, version: Version) -> str | None:
    if version.kind == "fact":
        return _fact_now(memory, version)[1]
    data = files.read(memory.workspace / version.subject)
    return None if data is None else data.decode(errors="replace")


def _readable(version: Version, text: str | None) -> list[str]:
    if text and version.kind == "fact":
        return [files.printable(f"{key}: {value}") for key, value in files.parse_object(text.encode()).items()]
    return (text or "").splitlines()


def _spelled(subject: str) -> str:
    return subject.lower() if record.ID.fullmatch(subject.lower()) else workspace.clean(subject)
