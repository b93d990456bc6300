"""A person's changes, which reach global facts too and need no confirmation.

One made from a page may be stale, so it names what its sender saw, and is refused if that has changed.
"""

from dsh_memory_mcp.base import files, history
from dsh_memory_mcp.base.errors import Conflict, NotFound
from dsh_memory_mcp.base.history import Version
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import facts, global_layer, versions
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.versions import Change
from dsh_memory_mcp.search.view import StoredFact


def fingerprint(seen: Fact | Change) -> str:
    return files.digest(repr(seen))


def current(memory: Memory, fact_id: str) -> StoredFact | None:
    """The fact that a change to this id would reach."""
    return next(iter(facts.with_id(memory, fact_id)), None) if fact_id else None


def update(memory: Memory, fact_id: str, seen: str | None = None, **fields: str | None) -> StoredFact:
    with files.write_lock():
        if _unchanged(memory, fact_id, seen).layer == "global":
            return global_layer.update(memory, fact_id, **fields)
        return facts.update(memory, fact_id, allow_global=False, **fields)


def delete(memory: Memory, fact_id: str, seen: str | None = None) -> Fact:
    with files.write_lock():
        fact = _unchanged(memory, fact_id, seen)
        facts.delete(memory, fact_id, confirm=True, allow_global=True)
    return fact


def restore(memory: Memory, version_id: str, seen: str, all_projects: bool = False) -> Version:
    """`seen` is the fingerprint of the latest change to the version's fact or note."""
    with files.write_lock():
        if not (version := history.find(version_id)):
            raise NotFound("That version is no longer in history; nothing changed.")
        if seen not in map(fingerprint, versions.changes(memory, version.subject, 1, all_projects)):
            raise Conflict(
                f"{version.subject} has changed since this page was loaded; nothing was restored. "
                "Check its history, then restore again."
            )
        return versions.restore(memory, version_id)


def _unchanged(memory: Memory, fact_id: str, seen: str | None) -> Fact:
    stored = current(memory, fact_id)
    if stored is None and seen is None:
        raise NotFound(f"No fact here has id {fact_id!r}; nothing changed. `lmemory query` shows the ids.")
    if stored is None:
        raise Conflict("The fact has been deleted since this page was loaded; nothing changed. Restore it to edit it.")
    if seen not in (None, fingerprint(stored.fact)):
        raise Conflict(
            "The fact has changed since this page was loaded; nothing changed. Check what it says now, then try again."
        )
    return stored.fact
