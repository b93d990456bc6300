"""The doctor: what is wrong with the stores, and mending what is safe to mend."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory import doctor_checks as checks
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.doctor_checks import Finding

_CHECKS = (
    checks.index,  # first, because the others mend the damage that they happen to meet
    checks.settings,
    checks.missing_root,
    checks.bad_lines_and_conflicts,
    checks.duplicate_ids,
    checks.sync_copies,
    checks.dangling_links,
    checks.lost_projects,
    checks.tables,
    checks.legacy_folders,
    checks.leftovers,
    checks.damaged_history,
    checks.permissions,
    checks.model,
    checks.server_errors,
)


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]  # those that remain, the serious ones first
    fixed: list[Finding]
    index: str
    model: str

    @property
    def healthy(self) -> bool:
        return all(finding.advice for finding in self.findings)


def examine(memory: Memory, *, fix: bool = False, move_legacy: bool = False, more: Iterable[Finding] = ()) -> Diagnosis:
    """Without `fix` or `move_legacy`, no memory file changes. `more` is what a caller found outside the stores."""
    memory.index.expire()
    fixed = _move_legacy(memory) if move_legacy else []
    findings = _findings(memory)
    if fix:
        fixed += [finding for finding in findings if _mend(memory, finding)]
        findings = _findings(memory)
    index = "damaged" if any(finding.kind == "index" for finding in findings) else "sound"
    if any(finding.kind == "unchecked" for finding in findings):
        index = "not fully checked"
    embedder = memory.index.embedder
    model = f"{embedder.name}, {embedder.state}" if memory.settings.semantic else "off"
    return Diagnosis(sorted([*findings, *more], key=lambda finding: finding.advice), fixed, index, model)


def _findings(memory: Memory) -> list[Finding]:
    """A check that fails is a finding too: the doctor is called when things are broken."""
    found: list[Finding] = []
    for check in _CHECKS:
        try:
            found.extend(check(memory))
        except (Failure, OSError) as error:
            problem = f"Could not check {check.__name__.replace('_', ' ')}."
            found.append(Finding("unchecked", str(memory.workspace), 1, problem, str(error)))
    return [replace(finding, file=files.printable(finding.file)) for finding in found]


def _mend(memory: Memory, finding: Finding) -> bool:
    try:
        if finding.fix:
            finding.fix()
    except Failure as error:
        memory.notify(str(error))
        return False
    return bool(finding.fix)


def _move_legacy(memory: Memory) -> list[Finding]:
    moved = []
    with files.write_lock():
        found = {finding.file: finding for finding in checks.legacy_folders(memory)}
        for folder in memory.fact_folders():
            if finding := found.get(str(folder.path)):
                target = replace(folder, path=folder.path.with_name(folders.NAME))
                names = ", ".join(path.name for path in folder.fact_files())
                memory.fact_store(folder).move_to(memory.fact_store(target))
                moved.append(replace(finding, problem=f"Moved {names} to {target.path}."))
    return moved
