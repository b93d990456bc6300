"""Erasure: removing something from every file of ours, for good.

What leads to a thing's copies goes last, so that after a crash the same request finishes the job.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_memory_mcp.base import files, git, history, home, masking
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound, StorageFailure, choose
from dsh_memory_mcp.dialog import store as dialog_store
from dsh_memory_mcp.facts import derived, folders, record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import echoes, facts, versions
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import excerpts, note, workspace
from dsh_memory_mcp.search.view import EVERYTHING, Filter

_HOLDERS_NAMED = 20
_HOW_TO_ERASE = "A person can edit a file, or erase a note, dialog or fact with `lmemory erase PATH|ID --confirm`."


def forget(
    memory: Memory,
    entry: str,
    type: str | None = None,
    *,
    confirm: bool = False,
    allow_global: bool = False,
    only_id: str | None = None,
) -> list[str]:
    """Erase the facts with exactly this text, deleted ones too, and return their ids."""
    if not entry.strip():
        raise Invalid("entry is blank; nothing was erased. Give the fact's exact text.")
    type = choose("type", type, record.TYPES) if type else None
    entry = files.printable(entry)
    spellings = {entry, masking.mask(entry)[0]}

    def is_doomed(fact: Fact | None) -> bool:
        if not (fact and fact.entry in spellings and type in (None, fact.type) and only_id in (None, fact.id)):
            return False
        if fact.layer == "global" and not allow_global:
            memory.notify("A global fact has this text. Only a person can erase it, with `lmemory erase --fact`.")
        return fact.layer != "global" or allow_global

    memory.index.store.discard_if_damaged()
    with files.write_lock():
        found = [each for text in spellings for each in memory.reader(Filter(entry=text), facts=True).facts()]
        stored = [each for each in found if is_doomed(each.fact)]
        past = [(each, versions.line_of(memory, each).fact) for each in history.versions() if each.kind == "fact"]
        earlier = [fact for version, fact in past if fact and versions.is_here(memory, version) and is_doomed(fact)]
        doomed = [each.fact for each in stored] + earlier
        facts.require_confirmation(doomed, confirm)
        ids = list(dict.fromkeys(fact.id for fact in doomed))

        # A fact that lives on with other text keeps the versions that do not hold this one.
        living = {
            fact_id
            for fact_id in ids
            for each in memory.reader(Filter(id=fact_id), facts=True).facts()
            if each.fact.entry not in spellings
        }
        for version, fact in sorted(past, key=lambda pair: is_doomed(pair[1])):
            gone = version.subject not in living and versions.is_here(memory, version)
            if version.subject in ids and (gone or is_doomed(fact)):
                history.erase(version)
        for path, fact in dict.fromkeys((each.file, each.fact) for each in stored):
            memory.fact_store(folders.holding(path)).drop(path, fact)
        for folder in memory.fact_folders():
            try:
                for text in spellings:
                    derived.erase(folder, text, memory.zone)
            except Failure as error:
                memory.notify(f"A folder was not cleaned, and may still hold the text. {error}")
    _purge(memory)

    for fact_id in sorted(living):
        memory.notify(f"{fact_id} now has other text and stays; only its earlier versions were erased.")
    if any(each.fact.layer == "project" and git.is_committed(each.file) for each in stored):
        memory.notify("The fact's file is in git. Commits made before now, and other clones, may still hold the text.")
    if not ids and not found:
        memory.notify("No fact has exactly this text. The recall tool and `lmemory query` show the wording.")
    _name_holders(memory, entry)
    return ids


def erase_fact(memory: Memory, fact_id: str) -> list[str]:
    """Erase one fact, a deleted one too, at a person's request. Others with the same text stay."""
    fact_id = record.check_id(fact_id)
    stored = [each.fact for each in facts.with_id(memory, fact_id)]
    past = (versions.line_of(memory, each).fact for each in history.versions(fact_id) if versions.is_here(memory, each))
    if not (fact := next(filter(None, [*stored, *past]), None)):
        raise NotFound(f"No fact here has id {fact_id!r}; nothing was erased. `lmemory query` shows the ids.")
    return forget(memory, fact.entry, confirm=True, allow_global=True, only_id=fact_id)


def erase_file(memory: Memory, path: str) -> str:
    """Erase a note with its history, or a dialog with its excerpts."""
    with files.write_lock():
        found = workspace.find(memory.workspace, path)
        past = [each for each in history.versions(found or workspace.clean(path)) if each.kind == "note"]
        past = [version for version in past if versions.is_here(memory, version)]
        for version in past:
            history.erase(version)
        if found and workspace.is_dialog(found):
            _erase_turns(memory, [found], project=None)
        elif found:
            memory.note_store.erase(found)
    _purge(memory)  # in any case: the index may remember a file that was deleted by hand
    if not found and not past:
        raise NotFound(f"No note or dialog file has the path {path!r}; nothing was erased. Search shows the paths.")
    return found or path


def erase_project_dialog(memory: Memory) -> int:
    """Erase every turn marked with this project, and its excerpts. Returns how many turns."""
    memory.require_project()
    with files.write_lock():
        paths = [path for path in workspace.paths(memory.workspace, workspace.DIALOG) if workspace.is_dialog(path)]
        count = _erase_turns(memory, paths, memory.mark)
    _purge(memory)
    if not count:
        raise NotFound(
            f"No dialog is marked with {memory.require_project().root}; 0 turns were erased. "
            "If the project has moved, run `lmemory relocate OLD NEW` first; `lmemory doctor` lists the old paths."
        )
    return count


def leftovers(memory: Memory) -> list[Path]:
    """The temporary files of killed writers, which may hold any text. Call it under the writers' lock."""
    in_folders = (path for folder in memory.fact_folders() for path in files.matching(folder.path, files.TEMPORARY))
    roots = (memory.workspace, home.private())
    in_trees = (path for root in roots for path in files.matching(root, f"**/{files.TEMPORARY}"))
    return sorted({*in_folders, *in_trees})


def _erase_turns(memory: Memory, paths: list[str], project: str | None) -> int:
    """Erase one project's turns from these files, or with no project all of them."""
    turns = (turn for path in paths for _, turn in dialog_store.read(memory.workspace, path, memory.zone))
    doomed = [(turn.project, excerpts.gist(turn.text)) for turn in turns if turn and project in (None, turn.project)]

    def gists_in(path: str, page: str) -> set[str]:
        """Another project may have said the same words, and this one's page may have outlived its dialog."""
        owner = None
        with suppress(Invalid):
            owner = note.parse(path, page.encode()).project
        if project and owner == project:
            return {excerpts.gist(match["excerpt"]) for match in excerpts.LINE.finditer(page)}
        return {gist for said_in, gist in doomed if owner in (None, said_in)}

    for path in workspace.paths(memory.workspace, "daily/"):
        page = (files.read(memory.workspace / path) or b"").decode(errors="replace")
        if excerpts.OPEN in page:
            memory.note_store.drop_excerpts(path, gists_in(path, page))
    for version in history.versions():
        if version.kind == "note" and version.text and excerpts.OPEN in version.text:
            rest = excerpts.without(version.text, gists_in(version.subject, version.text))
            if rest != version.text:
                history.save(replace(version, text=rest))
    for path in paths:
        dialog_store.erase(memory.workspace, path, project, memory.zone)
    return len(doomed)


def _name_holders(memory: Memory, entry: str) -> None:
    """Name what still holds the text: other memory, unreadable lines, and copies that editors or sync tools made."""
    holders = memory.reader(EVERYTHING, facts=True, workspace=True).holders(entry)
    unread = [memory.workspace / problem.path for problem in memory.reader(EVERYTHING, workspace=True).problems()]
    beside = [path for folder in memory.fact_folders() for path in files.matching(folder.path, "*.remember*")]
    spellings = {entry.encode(), files.json_line(entry)[1:-2], json.dumps(entry)[1:-1].encode()}
    for path in dict.fromkeys([*unread, *sorted(beside)]):
        is_table = path.match(derived.TABLES) and path.with_suffix(".jsonl").exists()
        if not is_table and _holds(path, spellings):
            holders.append(path.relative_to(memory.workspace).as_posix() if path in unread else str(path))
    for path in history.paths():
        if (version := history.read(path)) is None:
            holders += [str(path)] if _holds(path, spellings) else []
        elif any(spelling.decode() in (version.text or "") for spelling in spellings):
            holders.append(f"the history of {version.subject}")
    if holders := list(dict.fromkeys(holders)):
        memory.notify(f"The text still stands in: {_listed(holders)}. {_HOW_TO_ERASE}")
    if others := [each for each in echoes.find(memory, entry) if each not in holders]:
        advice = "" if holders else f" {_HOW_TO_ERASE}"
        memory.notify(f"These share its rarest words, and may still hold it: {_listed(others)}.{advice}")


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _HOLDERS_NAMED} more" if len(names) > _HOLDERS_NAMED else ""
    return ", ".join(names[:_HOLDERS_NAMED]) + more


def _holds(path: Path, spellings: set[bytes]) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as lines:
                return any(spelling in line for line in lines for spelling in spellings)
    return False


def _purge(memory: Memory) -> None:
    with files.write_lock():
        for path in [home.drafts(), *leftovers(memory)]:
            files.remove(path)
    try:
        memory.index.purge(memory.zone)
    except StorageFailure:  # compacting needs free space, and deleting needs none
        for index in home.cache().glob("index-*.sqlite*"):
            files.remove(index)
