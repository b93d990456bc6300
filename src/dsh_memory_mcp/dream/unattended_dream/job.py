"""One run of the dream through the provider, project by project."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from dsh_memory_mcp import provider
from dsh_memory_mcp.base import projects
from dsh_memory_mcp.base.errors import Conflict, Failure, StorageFailure
from dsh_memory_mcp.base.projects import Project
from dsh_memory_mcp.dream import runs, schedule, unattended_dream
from dsh_memory_mcp.dream.unattended_dream import consolidation, cues
from dsh_memory_mcp.memory import Memory, notes
from dsh_memory_mcp.notes import workspace
from dsh_memory_mcp.provider import ProviderFailure
from dsh_memory_mcp.search.view import Filter

_MAX_ROUNDS = 10  # for one project in one run, which bounds what a large import costs in a night


@dataclass
class Dreamt:
    sources: int = 0
    notes: list[str] = field(default_factory=list)  # written or amended
    cued: list[str] = field(default_factory=list)  # facts that got cues


def run(memory: Memory, *, all_projects: bool = False) -> Dreamt:
    """Dream now, of this project's material and the unmarked, or of every project's."""
    provider.endpoint(memory.settings)
    with _alone():
        return _dream(memory, all_projects)


def run_if_due(memory: Memory) -> Dreamt | None:
    """The scheduled run, which covers every project. None if none is due."""
    with _alone():
        if not unattended_dream.is_due(memory):
            return None
        if not memory.settings.provider:
            memory.notify("A dream is due, and no provider is set. It is queued for the next agent.")
            return None
        return _dream(replace(memory, project=None), all_projects=True)


@contextmanager
def _alone() -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(unattended_dream.alone())
        except StorageFailure:
            raise Conflict("Another dream is under way; this one did not start. Wait for it to finish.") from None
        yield


def _dream(memory: Memory, all_projects: bool) -> Dreamt:
    result, was_pending = Dreamt(), schedule.is_pending(memory)
    try:
        provider.endpoint(memory.settings)
        failures = []
        for project in _projects(memory) if all_projects else [memory.project]:
            try:
                _consolidate(replace(memory, project=project), result)
            except ProviderFailure as failure:  # one project's material must not hold up the others for good
                failures.append(failure)
        if failures:
            raise failures[0].leaving("What was not consolidated stays new for the next dream.")
    except Exception as error:
        if was_pending:  # a round that succeeded has emptied the queue
            schedule.enqueue(memory, "retry")
        reason = error.reason if isinstance(error, ProviderFailure) else "see `lmemory dream`"
        schedule.record_run(memory, "", error=f"the dream failed: {reason}")
        raise
    try:
        result.cued = cues.add_missing(memory)
    except Failure as error:
        memory.notify(f"Some facts still have no cues. {error}")
    return result


def _projects(memory: Memory) -> list[Project | None]:
    marks = {file.project for file in notes.listing(memory, Filter(all_projects=True)) if file.project}
    others = {each.marks: each for each in map(projects.marked, sorted(marks - memory.marks))}
    return [memory.project, *others.values()]


def _consolidate(memory: Memory, result: Dreamt) -> None:
    for _ in range(_MAX_ROUNDS):
        begun = runs.begin(as_agent := replace(memory, notices=[]))
        # Its other notices tell an agent what to do next.
        for skipped_file in (notice for notice in as_agent.notices if notice.startswith(("daily/", workspace.DIALOG))):
            memory.notify(skipped_file)
        result.notes = list(dict.fromkeys(result.notes + consolidation.write_notes(memory, begun.material)))
        result.sources += len(begun.material)
        runs.finish(memory)
        if not begun.more:
            return
    memory.notify("More material is waiting for the next dream.")
