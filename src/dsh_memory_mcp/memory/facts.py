"""Remembering, listing, changing and deleting facts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dsh_memory_mcp import clock, files
from dsh_memory_mcp.errors import Invalid, NotFound, choose
from dsh_memory_mcp.facts import folders, record
from dsh_memory_mcp.facts.record import NO_PATH, Fact
from dsh_memory_mcp.memory import indexing
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.search import items, lookup
from dsh_memory_mcp.search.view import Filter, StoredFact, View

_SIMILAR_SHOWN = 3
_TEXT_FIELDS = ("entry", "scope", "entry_point", "references", "cues")
_DEFAULT_DOMAIN = {"rules": "DurablePrefs", "lessons": "PromotedPitfalls"}


@dataclass(frozen=True)
class Remembered:
    fact: Fact  # for a duplicate, the fact that was already there
    file: Path
    duplicate: bool
    similar: list[StoredFact]


def draft(
    memory: Memory,
    *,
    type: str,
    layer: str,
    entry: str,
    domain: str | None = None,
    scope: str | None = None,
    entry_point: str | None = None,
    references: str | None = None,
    cues: str | None = None,
) -> Fact:
    """A checked and masked fact, not yet stored."""
    type = choose("type", type, record.TYPES)
    blank = Fact(
        record.new_id(), clock.now(), type, _DEFAULT_DOMAIN[type], "general", choose("layer", layer, record.LAYERS), ""
    )
    return _revised(
        memory,
        blank,
        domain,
        entry=entry,
        scope=scope or None,
        entry_point=entry_point,
        references=references,
        cues=cues,
    )


def remember(memory: Memory, fact: Fact, *, allow_global: bool = False) -> Remembered:
    """Store a draft, unless its layer already holds the same text."""
    if fact.layer == "global" and not allow_global:
        raise Invalid("layer cannot be 'global' here; nothing was written. Use user or project, or `lmemory global`.")
    if fact.layer == "project":
        folder = folders.of_project(memory.require_project())
    else:
        folder = folders.user() if fact.layer == "user" else folders.shared()
    # An import brings facts that were never drafted.
    texts: dict[str, Any] = {name: memory.masked(getattr(fact, name)) for name in _TEXT_FIELDS}
    fact = replace(fact, **texts)
    alike = similar(memory, fact)
    with changing(memory):
        same = memory.ask(lookup.facts, Filter(entry=fact.entry, layer=fact.layer), facts=True)
        if not same:
            return Remembered(fact, memory.fact_store(folder).add(fact), False, alike)
    if fact.cues and not same[0].fact.cues:
        memory.notify(f"The fact is already stored, without cues. Add them with memory-update on {same[0].fact.id}.")
    return Remembered(same[0].fact, same[0].file, True, [each for each in alike if each.fact != same[0].fact])


def similar(memory: Memory, fact: Fact, wanted: Filter | None = None) -> list[StoredFact]:
    """Other stored facts that this one may repeat or contradict."""
    from dsh_memory_mcp.search import similarity  # NumPy is slow to import

    vector = indexing.vector_of(memory, items.of_fact(fact).passages)

    def alike(view: View) -> list[StoredFact]:
        found = similarity.similar(view, memory.index.vectors, fact.entry, vector)
        found = [each for each in found if each.row["fact_id"] != fact.id][:_SIMILAR_SHOWN]
        stored = view.stored_facts([each.row for each in found])
        return [replace(one, score=each.score) for one, each in zip(stored, found, strict=True)]

    return indexing.ask_with_vectors(memory, alike, wanted or Filter(), workspace=False, semantic=vector is not None)


def find(
    memory: Memory, wanted: Filter | None = None, limit: int = -1, offset: int = 0
) -> tuple[list[StoredFact], int]:
    """A page of facts, newest first, and how many match in all."""

    def page(view: View) -> tuple[list[StoredFact], int]:
        memory.report(lookup.problems(view))
        return lookup.facts(view, limit, offset), lookup.fact_counts(view).total()

    return memory.ask(page, wanted, facts=True)


def update(
    memory: Memory,
    fact_id: str,
    *,
    entry: str | None = None,
    domain: str | None = None,
    scope: str | None = None,
    entry_point: str | None = None,
    references: str | None = None,
    cues: str | None = None,
    allow_global: bool = False,
) -> StoredFact:
    """Change the fields that are given. The earlier version stays in history."""
    with changing(memory):
        copies = _copies(memory, fact_id, allow_global)
        if not copies:
            raise NotFound(f"No fact has id {fact_id!r}; nothing changed. Find its id with recall or memory-find.")
        old = copies[0]
        new = _revised(
            memory,
            old.fact,
            domain,
            entry=entry,
            scope=scope,
            entry_point=entry_point,
            references=references,
            cues=cues,
        )
        if new == old.fact:
            memory.notify("The fact already says that; nothing changed.")
            return old
        if new.entry != old.fact.entry and cues is None and new.cues:
            memory.notify("The fact keeps its cues. Update them too if they no longer fit.")
        written = [memory.fact_store(folders.holding(copy.file)).update(copy.file, new) for copy in copies]
    return replace(old, fact=new, file=written[0])


def delete(memory: Memory, fact_id: str, *, confirm: bool = False, allow_global: bool = False) -> bool:
    """Whether there was such a fact. It stays in history."""
    with changing(memory):
        copies = _copies(memory, fact_id, allow_global)
        require_confirmation([copy.fact for copy in copies], confirm)
        for copy in copies:
            memory.fact_store(folders.holding(copy.file)).delete(copy.file, copy.fact.id)
    return bool(copies)


def rebuild_catalogs(memory: Memory) -> list[Path]:
    """Write the tables and the catalog of every folder that holds facts. Returns those folders."""
    holding_facts = [folder for folder in memory.fact_folders() if folder.fact_files()]
    for folder in holding_facts:
        memory.fact_store(folder).rebuild_derived()
    return [folder.path for folder in holding_facts]


@contextmanager
def changing(memory: Memory) -> Iterator[None]:
    """Hold the writers' lock. A large folder is scanned only at intervals, but a change must see and be seen."""
    with files.write_lock():
        memory.index.expire()
        try:
            yield
        finally:
            memory.index.expire()


def require_confirmation(doomed: list[Fact], confirm: bool) -> None:
    if not confirm and any(fact.type == "rules" for fact in doomed):
        raise Invalid("That is a rule; nothing was removed. If the user wants it gone, call again with confirm=true.")


def _copies(memory: Memory, fact_id: str, allow_global: bool) -> list[StoredFact]:
    """The fact with this id in the lowest folder, then exact copies of it in other files."""
    order = [folder.path for folder in memory.fact_folders()]
    wanted = Filter(id=record.check_id(fact_id))
    if not (found := memory.ask(lookup.facts, wanted, facts=True)):
        memory.index.store.discard_if_damaged()
        found = memory.ask(lookup.facts, wanted, facts=True)
    found.sort(key=lambda each: (order.index(each.file.parent), each.file, each.line))
    if found and found[0].fact.layer == "global" and not allow_global:
        raise Invalid(
            f"{fact_id} is a global fact, which only a person can change; nothing changed. See `lmemory global`."
        )
    copies = {each.file: each for each in found if each.fact == found[0].fact}
    if any(each.fact != found[0].fact for each in found):
        memory.notify(f"Another fact has the id {fact_id} too, and was left as it is. `lmemory doctor` shows both.")
    return list(copies.values())


def _revised(memory: Memory, fact: Fact, domain: str | None, **texts: str | None) -> Fact:
    changes: dict[str, Any] = {"domain": choose("domain", domain, record.DOMAINS)} if domain else {}
    for name, text in texts.items():
        if text is None or (text and text == getattr(fact, name)):
            continue
        record.check_text(name, text, fact.type)
        if name in ("entry_point", "references") and not text.strip():
            text = NO_PATH
        changes[name] = memory.masked(files.printable(text), known=getattr(fact, name))
        record.check_text(name, changes[name], fact.type)  # the mask can be longer than the secret
    return replace(fact, **changes)
