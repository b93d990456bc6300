"""The templates. Everything that they print is escaped."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from dsh_memory_mcp.base import clock, projects
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.memory import browsing, edits
from dsh_memory_mcp.memory.versions import Change
from dsh_memory_mcp.notes.note import KINDS

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Of a fact's row: its bookkeeping, empty pointers, and the unchanged fields other than its text.
_UNINTERESTING = re.compile(r"[-+](?:id|schemaVersion|createdAt|updatedAt): |[-+]\w+: -$| (?!entry: )\w+: ")


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dsh_memory_mcp.panel"),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        TYPES=record.TYPES, LAYERS=record.LAYERS, DOMAINS=record.DOMAINS, KINDS=KINDS, SOURCES=browsing.SOURCES
    )
    environment.filters.update(
        day=_time("%Y-%m-%d"),
        hour=_time("%H:%M"),
        moment=_time("%Y-%m-%d %H:%M"),
        number="{:,}".format,
        yuan=_yuan,
        diff_lines=_diff_lines,
        fingerprint=edits.fingerprint,
        project_name=projects.name_of,
        reword=pass_context(lambda context, message: context["visit"].reword(str(message))),
        title_of=pass_context(lambda context, file: browsing.title_of(context["visit"].memory, file)),
        month=lambda date: MONTHS[date.month - 1],
        tokens=lambda spent: spent.inputTokens + spent.outputTokens + spent.cacheReadTokens,
    )
    return environment


def _time(pattern: str) -> Callable[[Context, object], str]:
    @pass_context
    def spelled(context: Context, value: object) -> str:
        zone = context["visit"].plain_memory.zone
        moment = clock.parse(value, zone)
        return clock.local(moment, zone).strftime(pattern) if moment else "–"

    return spelled


def _diff_lines(change: Change) -> list[str]:
    lines = [line for line in change.diff.splitlines() if not line.startswith("@@")]
    return [line for line in lines if change.version.kind == "note" or not _UNINTERESTING.match(line)]


def _yuan(amount: float | None) -> str:
    """A call can cost a fraction of a fen, which must not read as free."""
    return "–" if amount is None else f"¥{amount:,.{4 if 0 < amount < 0.01 else 2}f}"
