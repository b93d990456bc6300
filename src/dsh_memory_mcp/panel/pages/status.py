"""Status: the heatmap, activity, usage and the state of things; and one day."""

from datetime import date, timedelta

from starlette.responses import Response

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.dream import schedule
from dsh_memory_mcp.memory import activity, browsing, facts, indexing, search, status
from dsh_memory_mcp.panel.visit import PAGE_SIZE, Paged, Visit, action, page
from dsh_memory_mcp.provider import usage

_HEATMAP_WEEKS, _USAGE_WEEKS, _USAGE_DAYS = 26, 12, 14


@page("/status")
def overview(visit: Visit) -> Response:
    memory, wanted = visit.memory, browsing.owners(visit.all_projects)
    today = clock.local(clock.now(), memory.zone).date()
    return visit.render(
        "status.html",
        overview=status.overview(memory),
        stats=status.stats(memory, visit.all_projects),
        schedule=schedule.status(memory),
        weeks=_weeks(today, _HEATMAP_WEEKS),
        days=activity.days(memory, 7 * _HEATMAP_WEEKS, wanted),
        recent=activity.recent(memory, wanted),
        usage=usage.report(memory, _USAGE_DAYS),
        usage_weeks=_weeks(today, _USAGE_WEEKS),
        usage_days=usage.report(memory, 7 * _USAGE_WEEKS).days,
    )


@action("index", "/status")
def index(visit: Visit) -> Response:
    indexing.finish(visit.memory)
    return visit.done(visit.say("The index is up to date."))


@page("/day")
def day(visit: Visit) -> Response:
    memory, asked = visit.memory, visit.asked("date") or clock.day(clock.now(), visit.memory.zone)
    wanted = search.filter_of(memory, since=asked, until=asked, all_projects=visit.all_projects)
    name = clock.day(wanted.since or 0, memory.zone)
    found, total = facts.find(memory, wanted, PAGE_SIZE, visit.offset)
    return visit.render(
        "day.html",
        date=name,
        notes=browsing.notes_of_day(memory, name, browsing.owners(visit.all_projects)),
        paged=Paged(found, total, visit.number("page")),
        hours=usage.hours(memory, name),
    )


def _weeks(today: date, count: int) -> list[list[date]]:
    """Each from Monday. The last ends today."""
    first = today - timedelta(days=today.weekday(), weeks=count - 1)
    days = [first + timedelta(days=offset) for offset in range((today - first).days + 1)]
    return [days[start : start + 7] for start in range(0, len(days), 7)]
