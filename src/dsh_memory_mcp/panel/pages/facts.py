"""Memory: the list of facts, one fact, and history."""

from itertools import groupby

from starlette.responses import Response

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.base.errors import NotFound
from dsh_memory_mcp.memory import browsing, edits, facts, search, versions
from dsh_memory_mcp.memory.versions import Change
from dsh_memory_mcp.panel.visit import PAGE_SIZE, Paged, Visit, action, page

_EDITABLE = ("entry", "cues", "domain", "scope", "entry_point", "references")


@page("/")
def listing(visit: Visit) -> Response:
    asked = visit.asked
    wanted = search.filter_of(
        visit.memory, since=asked("since"), until=asked("until"), type=asked("type"), domain=asked("domain"),
        layer=asked("layer"), missing_cues=bool(asked("missing_cues")), all_projects=visit.all_projects,
    )  # fmt: skip
    found, total = browsing.find_facts(visit.memory, asked("q"), wanted, PAGE_SIZE, visit.offset)
    by_day = groupby(found, lambda each: clock.day(each.fact.created_at, visit.memory.zone))
    days = [(day, list(items)) for day, items in by_day]
    return visit.render("facts.html", paged=Paged(found, total, visit.number("page")), days=days)


@page("/fact")
def one(visit: Visit) -> Response:
    memory = visit.memory
    fact_id = visit.asked("id") or "-"
    anywhere = search.filter_of(memory, id=fact_id, all_projects=True)
    editable = edits.current(memory, fact_id)
    stored = editable or next(iter(facts.find(memory, anywhere)[0]), None)
    changes = versions.changes(memory, fact_id, PAGE_SIZE, visit.all_projects)
    if not (stored or changes):
        raise NotFound(f"No fact has id {fact_id!r}, and history holds none. It may have been erased.")
    seen = edits.fingerprint(editable.fact) if editable else None
    return visit.render("fact.html", stored=stored, seen=seen, changes=restorable(changes))


@action("save", "/fact")
def save(visit: Visit) -> Response:
    changed = {name: text for name, text in visit.edits.items() if name in _EDITABLE}
    edits.update(visit.memory, visit.asked("id"), visit.sent("seen"), **changed)
    return visit.done(visit.say("Saved.") if changed else visit.say("Nothing was changed."))


@action("delete", "/fact")
def delete(visit: Visit) -> Response:
    edits.delete(visit.memory, visit.asked("id"), visit.sent("seen"))
    return visit.done(visit.say("Deleted. You can restore it below."))


@page("/history")
def history(visit: Visit) -> Response:
    # One more than the page holds tells whether there is a next.
    limit = visit.offset + PAGE_SIZE + 1
    changes = versions.changes(visit.memory, visit.asked("subject") or None, limit, visit.all_projects)
    return visit.render("history.html", paged=visit.paged(restorable(changes)))


@action("restore", "/fact", "/history")
def restore(visit: Visit) -> Response:
    edits.restore(visit.memory, visit.sent("version"), visit.sent("seen"), visit.all_projects)
    return visit.done(visit.say("Restored. What it replaced is in history."))


def restorable(changes: list[Change]) -> list[tuple[Change, str]]:
    """Each change with the fingerprint of the latest one to its fact or note."""
    latest = {change.version.subject: change for change in reversed(changes)}
    return [(change, edits.fingerprint(latest[change.version.subject])) for change in changes]
