"""When to dream. The state is dsh-reme-lite's: `dream-task.json` and a queue of at most one run."""

import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from dsh_memory_mcp.base import clock, files, settings
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.notes import day_pages

ANNOUNCEMENT = "A scheduled dream is due. When the user's task allows, call memory_dream and follow its rules."
PROGRESS_FILE = "dream-progress.json"
_RUNS_KEPT = 20


@dataclass(frozen=True)
class Schedule:
    enabled: bool
    cron: str
    time_zone: str
    next: str | None
    pending: int
    runs: list[Json]
    dream: Json | None = None  # one that was begun on the spot


def is_pending(memory: Memory) -> bool:
    """Whether a run is queued or overdue. Writes nothing, so any reply may ask."""
    return bool(_queued(memory)) or _is_overdue(memory, _task(memory))


def is_due(memory: Memory) -> bool:
    """A run is pending, or was done in another project, which could not see this one's dialog."""
    if is_pending(memory):
        return True
    queued = [run for run in _runs(_task(memory)) if run.get("status") == "skipped"]
    due = clock.parse(queued[-1].get("at"), UTC) if queued else None
    if not (memory.settings.dream_enabled and due):
        return False
    finished = _last_finished(memory)
    pages = (page for mark in memory.marks for page in memory.workspace.glob(day_pages.path_of("*", mark)))
    first, last = clock.day(finished, memory.zone), clock.day(due, memory.zone)
    return finished < due and any(first <= page.parent.name <= last for page in pages)


def status(memory: Memory) -> Schedule:
    tick(memory)
    task, enabled = _task(memory), memory.settings.dream_enabled
    upcoming = clock.parse(task.get("nextRunAt"), UTC) if enabled else None
    return Schedule(
        enabled=enabled,
        cron=memory.settings.dream_cron,
        time_zone=str(memory.zone),
        next=clock.local(upcoming, memory.zone).isoformat(timespec="seconds") if upcoming else None,
        pending=len(_queued(memory)),
        runs=_runs(task),
    )


def switch(memory: Memory, enabled: bool, cron: str | None = None, time_zone: str | None = None) -> Schedule:
    changes = {"dreamEnabled": enabled, "dreamCron": cron, "dreamTimeZone": time_zone}
    with files.write_lock():
        memory = replace(
            memory,
            settings=settings.store(
                {key: value for key, value in changes.items() if value is not None}, memory.settings.environ
            ),
        )
        if memory.settings.dream_enabled != enabled:
            memory.notify(f"{settings.variable('dreamEnabled')} is set, and overrides this switch. Unset it.")
        return status(memory)


def tick(memory: Memory) -> None:
    """Queue a run that is due or was missed, once however many servers ask, and follow changed settings."""
    if _is_current(memory, _task(memory)):
        return
    with files.write_lock():
        task = _task(memory)
        if _is_current(memory, task):
            return
        if _is_overdue(memory, task):
            enqueue(memory, "timer")
            task = _with_run(task, "skipped", f"queued; was due {task['nextRunAt']}")
        _save(memory, task)


def enqueue(memory: Memory, reason: str) -> None:
    with files.write_lock():
        if not _queued(memory):
            now = clock.stamp(clock.now())
            run_id = f"{now.replace(':', '-').replace('.', '-')}-{secrets.token_hex(2)}"
            request = {"id": run_id, "createdAt": now, "reason": reason, "material": "Call memory_dream."}
            files.replace(metadata(memory, f"dream-queue/{run_id}.json"), files.json_file(request))


def record_run(memory: Memory, detail: str, error: str | None = None) -> None:
    """Note how a dream ended. Only one that succeeded empties the queue."""
    with files.write_lock():
        tick(memory)
        _save(memory, _with_run(_task(memory), "error" if error else "ok", error or detail) | {"lastError": error})
        for request in [] if error else _queued(memory):
            files.remove(request)


def next_run(cron: str, after: int, zone: tzinfo) -> int:
    """Cron runs on the wall clock: a repeated time counts once, and a skipped one happens an hour later."""
    from croniter import croniter  # every hook asks this module whether a dream is due, and few need more

    times = croniter(cron, clock.local(after, zone).replace(tzinfo=None, fold=0))
    while (moment := clock.to_ms(times.get_next(datetime).replace(tzinfo=zone))) <= after:
        pass
    return moment


def metadata(memory: Memory, name: str) -> Path:
    return files.confine(memory.workspace, memory.workspace / "metadata" / name)


def _last_finished(memory: Memory) -> int:
    by_mark = files.read_object(metadata(memory, PROGRESS_FILE)).get("finished")
    times = [clock.parse(by_mark.get(mark), UTC) for mark in memory.marks] if isinstance(by_mark, dict) else []
    return max(filter(None, times), default=0)


def _task(memory: Memory) -> Json:
    return files.read_object(memory.workspace / "metadata" / "dream-task.json")


def _queued(memory: Memory) -> list[Path]:
    return files.matching(memory.workspace / "metadata/dream-queue", "*.json")


def _runs(task: Json) -> list[Json]:
    runs = task.get("runs")
    return [run for run in runs if isinstance(run, dict)][-_RUNS_KEPT:] if isinstance(runs, list) else []


def _is_overdue(memory: Memory, task: Json) -> bool:
    due = clock.parse(task.get("nextRunAt"), UTC)
    return memory.settings.dream_enabled and due is not None and due <= clock.now()


def _is_current(memory: Memory, task: Json) -> bool:
    """Whether the record agrees with the settings, and its next run still lies ahead."""
    if not memory.settings.dream_enabled:
        return not task.get("enabled")
    agrees = all(task.get(key) == value for key, value in _settings_part(memory).items())
    return agrees and (clock.parse(task.get("nextRunAt"), UTC) or 0) > clock.now()


def _settings_part(memory: Memory) -> Json:
    chosen = memory.settings
    return {"enabled": chosen.dream_enabled, "cron": chosen.dream_cron, "timeZone": chosen.dream_time_zone or None}


def _with_run(task: Json, outcome: str, detail: str) -> Json:
    now = clock.stamp(clock.now())
    runs = [*_runs(task), {"at": now, "status": outcome, "detail": detail}][-_RUNS_KEPT:]
    return task | {"lastRunAt": now, "lastStatus": outcome, "runs": runs}


def _save(memory: Memory, task: Json) -> None:
    now, enabled = clock.stamp(clock.now()), memory.settings.dream_enabled
    new: Json = {"id": "dream", "createdAt": now, "lastRunAt": None, "lastStatus": None, "lastError": None, "runs": []}
    state = {
        "updatedAt": now,
        "pausedAt": None if enabled else task.get("pausedAt") or now,
        "nextRunAt": clock.stamp(next_run(memory.settings.dream_cron, clock.now(), memory.zone)) if enabled else None,
    }
    files.replace(metadata(memory, "dream-task.json"), files.json_file(new | task | _settings_part(memory) | state))
