"""The global layer: facts that hold across projects and people. Only a person's commands come here."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from dsh_memory_mcp.base import clock, erased, files, masking
from dsh_memory_mcp.base.errors import Invalid, NotFound
from dsh_memory_mcp.facts import exports, record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import facts
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.search.indexer import Progress
from dsh_memory_mcp.search.view import Filter, StoredFact


@dataclass
class Adopted:
    imported: int = 0
    duplicates: int = 0
    skipped: list[dict[str, str]] = field(default_factory=list)  # each with its entry and the reason


def gated(memory: Memory, fact: Fact) -> Fact:
    """The fact checked, masked and made global. Every write passes here."""
    if not (fact.scope.strip() and fact.domain.strip()):
        raise Invalid("Its scope or its domain is blank; it was not written.")
    texts = {name: getattr(fact, name) for name in ("entry", "scope", "entry_point", "references", "cues")}
    checked = facts.draft(memory, type=fact.type, layer="global", domain=fact.domain, allow_global=True, **texts)
    return replace(checked, id=fact.id, created_at=fact.created_at)


def listing(memory: Memory, limit: int = -1, offset: int = 0) -> tuple[list[StoredFact], int]:
    return facts.find(memory, Filter(layer="global"), limit, offset)


def add(memory: Memory, fact: Fact) -> facts.Remembered:
    return facts.remember(memory, gated(memory, fact))


def export(memory: Memory) -> bytes:
    data = exports.global_export([each.fact for each in reversed(listing(memory)[0])])
    if len(data) > exports.MAX_BYTES:
        memory.notify("The export is over 1 MiB, too large to import again. `lmemory collections export` has no limit.")
    return data


def export_to(memory: Memory, target: Path | None = None) -> Path:
    return exports.write_global(target or exports.default_folder() / exports.GLOBAL_NAME, export(memory))


def import_export(memory: Memory, data: bytes, *, dry_run: bool = False) -> Adopted:
    """Add the rows of a global export that pass the gate, keeping their ids and dates."""
    result, readable = Adopted(), []
    for row in exports.global_rows(data):
        try:
            readable.append(_from_row(memory, row))
        except Invalid as error:
            entry = row.get("entry") if isinstance(row, dict) else row
            result.skipped.append({"entry": files.printable(str(entry))[: record.MAX_GLOBAL], "reason": str(error)})
    adopt(memory, readable, result, dry_run=dry_run)
    return result


def adopt(
    memory: Memory, incoming: list[Fact], result: Adopted, *, dry_run: bool = False, progress: Progress | None = None
) -> None:
    """Store facts of any layer from elsewhere under their own ids. A taken id or a repeated text is a duplicate."""
    admitted, erasures = [], erased.Erasures.load()
    for done, fact in enumerate(incoming):
        if progress:
            progress("facts", done, len(incoming))
        marks = memory.marks if fact.layer == "project" else frozenset()
        if any(erasures.has_fact(text, fact.at, marks, fact.id) for text in {fact.entry, masking.mask(fact.entry)[0]}):
            result.skipped.append({"entry": erased.BLANK, "reason": f"{fact.id} was erased here, and stays erased."})
            continue
        try:
            dated = replace(fact, created_at=fact.created_at or clock.now())
            admitted.append(gated(memory, dated) if fact.layer == "global" else facts.masked(memory, dated))
        except Invalid as error:
            result.skipped.append({"entry": fact.entry[: record.MAX_GLOBAL], "reason": str(error)})
    with files.write_lock():
        taken = {key for each in facts.find(memory)[0] for key in _identities(each.fact)}
        new = []
        for fact in admitted:
            if taken.isdisjoint(_identities(fact)):
                new.append(fact)
                taken.update(_identities(fact))
            elif facts.repeats_of(fact) not in taken:
                memory.notify(
                    f"{fact.id} is here with other text, which stays. Left out: {fact.entry[: record.MAX_GLOBAL]!r}"
                )
        if not dry_run:
            facts.add_all(memory, new)
    result.imported += len(new)
    result.duplicates += len(admitted) - len(new)


def _identities(fact: Fact) -> tuple[object, ...]:
    return fact.id, facts.repeats_of(fact)


def _from_row(memory: Memory, row: object) -> Fact:
    if not isinstance(row, dict):
        raise Invalid("It is not a JSON object.")
    fact = record.from_row(row, memory.zone, default_id=record.new_id(), default_time=0, default_layer="user")
    if fact.layer != "global":
        raise Invalid(f"Its layer is {fact.layer}, not global.")
    return fact


def own_id(memory: Memory, fact_id: str) -> str:
    """The id, if it is a global fact's and no other's."""
    found, _ = facts.find(memory, Filter(id=record.check_id(fact_id)))
    if {each.fact.layer for each in found} != {"global"}:
        raise NotFound(f"{fact_id} is not the id of a global fact alone; nothing changed. See `lmemory global list`.")
    return found[0].fact.id
