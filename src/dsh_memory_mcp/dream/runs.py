"""The dream: hand an agent what is new, and count the run only when it says that it has finished."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.dream import material, rules, schedule
from dsh_memory_mcp.dream.material import UNMARKED, Source
from dsh_memory_mcp.memory import Memory, facts, tidiness
from dsh_memory_mcp.notes import day_pages
from dsh_memory_mcp.provider import packing
from dsh_memory_mcp.search.view import Filter

FORMAT_VERSION = 1
_OFFERS_KEPT = 10
_MAX_DAYS = 3650


@dataclass(frozen=True)
class Dream:
    done: bool
    material: list[Source]
    more: bool  # another dream would get more material
    related: list[str]  # digest notes on the same topics
    duplicates: list[str]  # pairs of notes, or of facts, that may repeat or contradict each other
    conflicts: list[str]  # notes of that kind
    dangling: list[str]
    without_cues: list[str]
    rules: str


def begin(memory: Memory, days: int | None = None) -> Dream:
    """`days` limits the material to that many calendar days, today included."""
    new = material.gather(memory, _progress(memory)["seen"], 0 if days is None else _start_of(days, memory))
    with files.write_lock():
        progress = _progress(memory)
        others = [offer for offer in progress["offers"] if not _is_ours(memory, offer)]
        offer = {"project": memory.mark, "pid": os.getpid(), "at": clock.now(), "shown": new.shown}
        _save(memory, progress | {"offers": [*others, offer][-_OFFERS_KEPT:]})
    if new.more:
        memory.notify("More material is waiting. Finish this dream, then start another.")
    if not new.sources:
        memory.notify("Nothing is new since the last finished dream.")
    uncued, _ = facts.find(memory, Filter(missing_cues=True), limit=20)
    return Dream(
        done=False,
        material=new.sources,
        more=new.more,
        related=packing.within(1200, tidiness.related_notes(memory, [source.text for source in new.sources])),
        duplicates=packing.within(2000, tidiness.alike_notes(memory) + tidiness.alike_facts(memory)),
        conflicts=packing.within(600, tidiness.conflict_notes(memory)),
        dangling=packing.within(
            1200, [f"{link.source}: [[{link.target}]]" for link in tidiness.dangling_links(memory)[:20]]
        ),
        without_cues=packing.within(
            2000, [f"{each.fact.id}: {each.fact.entry[:200]}" for each in uncued if each.fact.layer != "global"]
        ),
        rules=rules.CHINESE if memory.settings.chinese else rules.ENGLISH,
    )


def finish(memory: Memory) -> Dream:
    """Mark as seen exactly what `begin` showed. Whatever was written since stays new."""
    with files.write_lock():
        progress = _progress(memory)
        # This process's own offer, else that of an earlier one: the server may have restarted in between.
        offers = [offer for offer in progress["offers"] if offer.get("project") == memory.mark]
        offer = max(reversed(offers), key=lambda each: _is_ours(memory, each), default=None)
        if offer is None:
            raise Invalid("No dream is under way; nothing changed. Call memory_dream without done first.")
        for owner, paths in offer["shown"].items():
            for path, digests in paths.items():
                seen = progress["seen"].setdefault(owner, {})
                seen[path] = list(dict.fromkeys(seen.get(path, []) + digests))
        progress["offers"].remove(offer)
        progress["finished"][memory.mark or UNMARKED] = clock.now()
        _save(memory, progress)
        schedule.record_run(memory, f"finished by {memory.client}")
    return Dream(True, [], False, [], [], [], [], [], "The dream is finished.")


def is_due(memory: Memory) -> bool:
    """A scheduled run is pending, or was done in another project, which could not see this one's dialog."""
    if schedule.is_pending(memory):
        return True
    if not (memory.settings.dream_enabled and memory.mark):
        return False
    runs = files.read_object(schedule.metadata(memory, "dream-task.json")).get("runs")
    runs = runs if isinstance(runs, list) else []
    queued = [run for run in runs if isinstance(run, dict) and run.get("status") == "skipped"]
    due = clock.parse(queued[-1].get("at"), memory.zone) if queued else None
    finished = _progress(memory)["finished"].get(memory.mark, 0)
    if due is None or finished >= due:
        return False
    pages = memory.workspace.glob(day_pages.path_of("*", memory.mark))
    return any(clock.day(finished, memory.zone) <= page.parent.name <= clock.day(due, memory.zone) for page in pages)


def _start_of(days: int, memory: Memory) -> int:
    first_day = clock.day(clock.now() - (min(max(days, 1), _MAX_DAYS) - 1) * clock.DAY, memory.zone)
    return clock.parse(first_day, memory.zone) or 0


def _is_ours(memory: Memory, offer: Json) -> bool:
    return (offer.get("project"), offer.get("pid")) == (memory.mark, os.getpid())


def _progress(memory: Memory) -> Json:
    stored = files.read_object(schedule.metadata(memory, "dream-progress.json"))
    blank: Json = {"formatVersion": FORMAT_VERSION, "seen": {}, "offers": [], "finished": {}}
    progress = blank | stored
    sound = {
        "seen": _is_seen(progress["seen"]),
        "offers": isinstance(progress["offers"], list) and all(map(_is_offer, progress["offers"])),
        "finished": _is_map(progress["finished"], _is_time),
    }
    for key in (key for key in sound if not sound[key]):
        memory.notify(f"`{key}` in dream-progress.json is damaged and starts afresh, so a dream may repeat material.")
        progress[key] = blank[key]
    return progress


def _is_offer(value: object) -> bool:
    return isinstance(value, dict) and _is_seen(value.get("shown")) and _is_time(value.get("at", 0))


def _is_seen(value: object) -> bool:
    return _is_map(value, lambda paths: _is_map(paths, _is_digests))


def _is_digests(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_time(value: object) -> bool:
    return isinstance(value, int) and value >= 0


def _is_map(value: object, is_sound: Callable[[object], bool]) -> bool:
    return isinstance(value, dict) and all(map(is_sound, value.values()))


def _save(memory: Memory, progress: Json) -> None:
    files.replace(schedule.metadata(memory, "dream-progress.json"), files.json_line(progress))
