"""Review: find facts that repeat, contradict or have gone stale, and apply the fixes that a person picks."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Conflict, Invalid, NotFound, choose
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import Memory, facts
from dsh_memory_mcp.provider import ProviderFailure, staging
from dsh_memory_mcp.provider.review import local
from dsh_memory_mcp.provider.review.finding import Finding
from dsh_memory_mcp.search.view import Filter

__all__ = ["Finding", "Review", "apply", "apply_each", "covered", "latest", "run"]


@dataclass(frozen=True)
class Review:
    facts: int
    model: str | None  # None if only the local checks ran
    findings: list[Finding]


def covered(memory: Memory, only: str | None = None) -> list[Fact]:
    """Newest first. `only` is a layer or a domain. Global facts are reviewed apart from the rest."""
    only = choose("The layer or domain", only, record.LAYERS + record.DOMAINS) if only else None
    stored, _ = facts.find(memory, Filter(layer=only) if only in record.LAYERS else Filter(domain=only))
    return list(dict.fromkeys(each.fact for each in stored if only == "global" or each.fact.layer != "global"))


def run(memory: Memory, only: str | None = None, *, use_model: bool = True) -> Review:
    """Change nothing, and stage the findings for `apply`. The model takes part if a provider is set."""
    reviewed = covered(memory, only)
    findings = local.findings(memory, reviewed)
    model = memory.settings.review_model if use_model and memory.settings.provider and reviewed else None
    if model:
        from dsh_memory_mcp.provider.review import by_model  # httpx is slow to import

        try:
            judged = by_model.findings(memory, reviewed)
        except ProviderFailure as failure:
            raise failure.leaving("Nothing changed; `lmemory review --local` needs no model.") from None
        pairs = {frozenset(each.entries) for each in judged if each.related}
        findings = judged + [each for each in findings if frozenset(each.entries) not in pairs]
    staging.keep("review", memory.mark or "", {"findings": [asdict(each) for each in findings], "applied": []})
    return Review(len(reviewed), model, findings)


def latest(memory: Memory) -> dict[int, Finding]:
    """The findings of this project's last review that are still open, by their numbers from 1."""
    staged = staging.read("review", memory.mark or "")
    numbered = enumerate(staged.get("findings", []), 1)
    return {number: Finding(**row) for number, row in numbered if number not in staged["applied"]}


def apply(memory: Memory, number: int, key: str | None = None) -> Finding:
    """Carry out one finding's fix. `key`, if given, makes sure that it is the finding that the person saw."""
    with files.write_lock():
        finding = latest(memory).get(number)
        if finding is None or key not in (None, finding.key):
            raise NotFound(f"The last review has no open finding {number}; nothing changed. Run `lmemory review`.")
        if not finding.fix:
            raise Invalid(f"Finding {number} has no ready fix; nothing changed. Edit the facts that it names.")
        for fact_id, digest in finding.digests.items():
            if {files.digest(each.fact.to_row()) for each in facts.find(memory, Filter(id=fact_id))[0]} != {digest}:
                raise Conflict(
                    f"{fact_id} has changed since the review; finding {number} was not applied. Review again."
                )
        if finding.changes:  # first, so that nothing is deleted unless its replacement is on disk
            changes = finding.changes
            facts.update(
                memory, finding.id, entry=changes.get("entry"), entry_point=changes.get("entryPoint"), allow_global=True
            )
        for fact_id in finding.removes:
            facts.delete(memory, fact_id, confirm=True, allow_global=True)
        staged = staging.read("review", memory.mark or "")
        staging.keep("review", memory.mark or "", staged | {"applied": [*staged["applied"], number]})
    return finding


def apply_each(memory: Memory, numbers: Iterable[int]) -> dict[int, Finding]:
    """Those that were applied. One that is refused is a notice and stops no other, unless all are."""
    applied, refusals = {}, []
    for number in dict.fromkeys(numbers):
        try:
            applied[number] = apply(memory, number)
        except (Conflict, Invalid, NotFound) as refusal:
            refusals.append(refusal)
    if refusals and not applied:
        raise refusals[0]
    for each in refusals:
        memory.notify(str(each))
    return applied
