"""Following a project to another path: notes, dialog and history name it by the old one."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_memory_mcp.base import files, history, home, projects
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound
from dsh_memory_mcp.base.history import Version
from dsh_memory_mcp.dialog import store as dialog_store
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import header, note, workspace

_ACTION = "relocate"


@dataclass
class Relocated:
    old: str
    new: str
    notes: int = 0
    turns: int = 0
    versions: int = 0
    failed: int = 0  # files that could not be read or written


def relocate(memory: Memory, old: str, new: str) -> Relocated:
    """Each file changes whole or not at all, so the same request finishes a run that was cut off."""
    project = found.root if (found := projects.at(new)) else None
    if project is None:
        raise Invalid(f"{new} is no project; nothing changed. Give the project's own folder.")
    done = Relocated(home.absolute(old) or os.path.realpath(old), str(project))
    if done.old == done.new:
        raise Invalid(f"Both paths name {project}; nothing changed. Give the old path first, then the new one.")
    for path in sorted(workspace.paths(memory.workspace)):
        try:
            if workspace.is_dialog(path):
                done.turns += dialog_store.relocate(memory.workspace, path, done.old, done.new)
            elif _mark_of(path, files.read(memory.workspace / path) or b"") == done.old:
                memory.note_store.set_values(path, {"project": done.new}, _ACTION)
                done.notes += 1
        except Failure as error:
            done.failed += 1
            memory.notify(f"{path} was not relocated. {error}")
    with files.write_lock():
        for version in history.versions():
            if (moved := _moved(version, done.old, project)) != version:
                history.save(moved)
                done.versions += 1
    if not (done.notes or done.turns or done.versions or done.failed):
        raise NotFound(f"Nothing is marked with {done.old}; nothing changed. `lmemory doctor` lists the lost paths.")
    return done


def _mark_of(path: str, data: bytes) -> str | None:
    with suppress(Invalid):  # the index reports such a note
        return note.parse(path, data).project
    return None


def _moved(version: Version, old: str, new: Path) -> Version:
    file, text = Path(version.file), version.text or ""
    if version.kind == "fact":
        project = folders.holding(file).project
        return (
            replace(version, file=str(new / file.relative_to(project))) if project and str(project) == old else version
        )
    # The copy that relocating itself keeps is there to undo it.
    if version.action == _ACTION or _mark_of(version.subject, text.encode()) != old:
        return version
    lines = (header.split(text.removeprefix("\ufeff"))[0] or header.Header()).lines
    marked = header.Header(lines).with_values({"project": str(new)}, "\r\n" if lines[0].endswith("\r\n") else "\n")
    return replace(version, text=text.replace("".join(lines), "".join(marked.lines), 1))
