"""Erasure: removing something from every file of ours, for good."""

import re
from dataclasses import replace
from pathlib import Path

from dsh_memory_mcp import files, history, home, masking
from dsh_memory_mcp.dialog import store as dialog_store
from dsh_memory_mcp.errors import Invalid, NotFound, choose
from dsh_memory_mcp.facts import folders, record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.history import Version
from dsh_memory_mcp.memory import facts
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import excerpts, workspace
from dsh_memory_mcp.search import lookup
from dsh_memory_mcp.search.view import EVERYTHING, Filter

_HOLDERS_NAMED = 20


def forget(
    memory: Memory, entry: str, type: str | None = None, *, confirm: bool = False, allow_global: bool = False
) -> list[str]:
    """Erase the facts with exactly this text, deleted ones too, and return their ids."""
    if not entry.strip():
        raise Invalid("entry is blank; nothing was erased. Give the fact's exact text.")
    type = choose("type", type, record.TYPES) if type else None
    spellings = {entry, masking.mask(entry)[0]}
    with files.write_lock():
        stored = [
            each for text in spellings for each in memory.ask(lookup.facts, Filter(entry=text, type=type), facts=True)
        ]
        past = _past_facts(memory)
        matching = [
            (version, fact) for version, fact in past if fact and fact.entry in spellings and type in (None, fact.type)
        ]
        if not allow_global and any(each.fact.layer == "global" for each in stored):
            memory.notify("A global fact has this text. Only a person can remove it, with `lmemory global`.")
            stored = [each for each in stored if each.fact.layer != "global"]
        facts.require_confirmation([each.fact for each in stored] + [fact for _, fact in matching], confirm)
        ids = list(dict.fromkeys([each.fact.id for each in stored] + [version.subject for version, _ in matching]))

        for each in stored:
            memory.fact_store(folders.holding(each.file)).drop(each.file, each.fact)
        # A fact that lives on with other text keeps the versions that do not hold this one.
        living = {fact_id for fact_id in ids if memory.ask(lookup.facts, Filter(id=fact_id), facts=True)}
        for version, fact in past:
            if version.subject in ids and (version.subject not in living or (fact and fact.entry in spellings)):
                history.erase(version)
        for fact_id in living:
            memory.notify(f"{fact_id} now has other text and stays; only its earlier versions were erased.")
        _refresh_stale_copies(memory, entry)
    _purge(memory)
    if not ids:
        memory.notify("No fact has exactly this text. Use recall to get the wording.")
    _name_holders(memory, entry)
    return ids


def erase_file(memory: Memory, path: str) -> str:
    """Erase a note with its history, or a dialog with its excerpts."""
    with files.write_lock():
        found = workspace.find(memory.workspace, path)
        versions = history.versions(found or workspace.clean(path))
        if not found and not versions:
            raise NotFound(f"No note or dialog file has the path {path!r}; nothing was erased. Search shows the paths.")
        if found and workspace.is_dialog(found):
            _erase_turns(memory, [found], project=None)
        elif found:
            memory.note_store.erase(found)
        for version in versions:
            history.erase(version)
    _purge(memory)
    return found or path


def erase_project_dialog(memory: Memory) -> int:
    """Erase every turn marked with this project, and its excerpts. Returns how many turns."""
    memory.require_project()
    with files.write_lock():
        paths = [path for path in workspace.paths(memory.workspace, workspace.DIALOG) if workspace.is_dialog(path)]
        count = _erase_turns(memory, paths, memory.mark)
    _purge(memory)
    return count


def _erase_turns(memory: Memory, paths: list[str], project: str | None) -> int:
    """Excerpts go first: after a crash the turns are still there, and erasing again finds what is left."""
    turns = (turn for path in paths for _, turn in dialog_store.read(memory.workspace, path, memory.zone))
    doomed = [excerpts.gist(turn.text) for turn in turns if turn and project in (None, turn.project)]
    gists = set(doomed)
    for page in workspace.paths(memory.workspace, "daily/"):
        memory.note_store.drop_excerpts(page, gists)
    for version in history.versions():
        if version.kind == "note" and version.text and (rest := excerpts.without(version.text, gists)) != version.text:
            history.save(replace(version, text=rest))
    for path in paths:
        dialog_store.erase(memory.workspace, path, project, memory.zone)
    return len(doomed)


def _past_facts(memory: Memory) -> list[tuple[Version, Fact | None]]:
    """History's versions of the facts that this project can see."""
    visible = {folder.path for folder in memory.fact_folders()}

    def read(version: Version) -> Fact | None:
        row = version.text and files.parse_object(version.text.encode())
        return record.from_row(row, memory.zone, default_id="", default_time=0, default_layer="user") if row else None

    return [
        (each, read(each)) for each in history.versions() if each.kind == "fact" and Path(each.file).parent in visible
    ]


def _refresh_stale_copies(memory: Memory, entry: str) -> None:
    """After an edit by hand or a crash, a table, a catalog or a temporary file may still hold the text."""
    for folder in memory.fact_folders():
        if folder.fact_files():
            files.sweep(folder.path)
            copies = (
                files.read(path) or b"" for path in (*folder.path.glob("*.remember.md"), folder.path / "catalog.json")
            )
            probe = max(re.split(r'[|"\\\x00-\x1f]', entry), key=len).encode(errors="replace")
            if any(probe in copy for copy in copies):
                memory.fact_store(folder).rebuild_derived()


def _name_holders(memory: Memory, entry: str) -> None:
    """Name what still holds the text, and is not ours to change."""
    holders = memory.ask(lambda view: lookup.holders(view, entry), EVERYTHING, facts=True, workspace=True)
    holders += [f"history of {each.subject}" for each in history.versions() if each.text and entry in each.text]
    for problem in memory.ask(lookup.problems, facts=True):
        path = Path(problem.path)
        if path.is_file() and entry.encode(errors="replace") in (files.read(path) or b""):
            holders.append(problem.path)
    holders = list(dict.fromkeys(holders))
    if holders:
        more = f" and {len(holders) - _HOLDERS_NAMED} more" if len(holders) > _HOLDERS_NAMED else ""
        memory.notify(f"The text still stands in: {', '.join(holders[:_HOLDERS_NAMED])}{more}. See `lmemory erase`.")


def _purge(memory: Memory) -> None:
    files.remove(home.drafts())
    memory.index.purge(memory.zone)
