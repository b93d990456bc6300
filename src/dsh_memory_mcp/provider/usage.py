"""`usage.jsonl`: the tokens of every model call, and their sums by day, hour, job and model."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Failure, Invalid, Problem
from dsh_memory_mcp.base.settings import Settings
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import pricing

MAX_DAYS = 3650


@dataclass
class Spent:
    calls: int = 0
    inputTokens: int = 0  # without cache hits
    outputTokens: int = 0
    cacheReadTokens: int = 0
    costYuan: float | None = 0  # of the calls that have a price; None if no call has
    unpricedCalls: int = 0


@dataclass(frozen=True)
class Usage:
    total: Spent
    days: dict[str, Spent]  # every day of the period, oldest first
    labels: dict[str, Spent]
    models: dict[str, Spent]
    costError: str | None


class _BilledCall(BaseModel):
    ts: int = Field(ge=0, lt=10**14)
    label: Literal["recall", "extract", "review"]
    inputTokens: int = Field(ge=0, lt=10**12)
    outputTokens: int = Field(ge=0, lt=10**12)
    cacheReadTokens: int = Field(0, ge=0, lt=10**12)
    model: str = ""


def path() -> Path:
    return folders.user().path / "usage.jsonl"


def model_for(settings: Settings, label: str) -> str:
    return settings.review_model if label == "review" else settings.model


def record(memory: Memory, label: str, model: str, *, fresh: int, output: int, cached: int) -> None:
    row = {"ts": clock.now(), "label": label, "inputTokens": fresh, "outputTokens": output, "cacheReadTokens": cached}
    try:
        files.drop_torn_row(path())
        files.append(path(), files.json_line(row | {"model": model}))
    except Failure as error:  # the answer is paid for, so it is still used
        memory.notify(f"A model call is missing from the usage log. {error}")


def report(memory: Memory, days: int = 14) -> Usage:
    """That many calendar days, today included."""
    if not 1 <= days <= MAX_DAYS:
        raise Invalid(f"days must be from 1 to {MAX_DAYS}.")
    today = clock.local(clock.now(), memory.zone).date()
    by_day = {(today - timedelta(days=back)).isoformat(): Spent() for back in reversed(range(days))}
    calls = [call for call in _calls(memory) if clock.day(call.ts, memory.zone) in by_day]
    table, error = _prices()
    return Usage(
        total=_sum(calls, table),
        days=by_day | _sums(calls, table, lambda call: clock.day(call.ts, memory.zone)),
        labels=_sums(calls, table, lambda call: call.label),
        models=_sums(calls, table, lambda call: call.model),
        costError=error,
    )


def hours(memory: Memory, day: str) -> dict[str, Spent]:
    """One day, given as YYYY-MM-DD, by its hours "00" to "23"."""
    calls = [call for call in _calls(memory) if clock.day(call.ts, memory.zone) == day]
    by_hour = _sums(calls, _prices()[0], lambda call: f"{clock.local(call.ts, memory.zone):%H}")
    return {f"{hour:02}": Spent() for hour in range(24)} | by_hour


def _calls(memory: Memory) -> list[_BilledCall]:
    calls, problems = [], []
    for number, line in enumerate((files.read(path()) or b"").splitlines(), 1):
        try:
            call = _BilledCall.model_validate(files.parse_object(line))
        except (Invalid, ValidationError):
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                problems.append(Problem(str(path()), number, "line skipped: not a usage row"))
            continue
        call.model = call.model or model_for(memory.settings, call.label)
        calls.append(call)
    memory.report(problems)
    return calls


def _prices() -> tuple[pricing.PriceTable | None, str | None]:
    try:
        return pricing.load(), None
    except Failure as error:
        return None, str(error)


def _sums(
    calls: list[_BilledCall], table: pricing.PriceTable | None, name_of: Callable[[_BilledCall], str]
) -> dict[str, Spent]:
    groups = defaultdict(list)
    for call in calls:
        groups[name_of(call)].append(call)
    return {name: _sum(group, table) for name, group in sorted(groups.items())}


def _sum(calls: list[_BilledCall], table: pricing.PriceTable | None) -> Spent:
    costs = (table and table.cost(c.model, c.ts, c.inputTokens, c.outputTokens, c.cacheReadTokens) for c in calls)
    priced = [cost for cost in costs if isinstance(cost, float)]
    return Spent(
        calls=len(calls),
        inputTokens=sum(call.inputTokens for call in calls),
        outputTokens=sum(call.outputTokens for call in calls),
        cacheReadTokens=sum(call.cacheReadTokens for call in calls),
        costYuan=round(sum(priced), 8) if priced or not calls else None,
        unpricedCalls=len(calls) - len(priced),
    )
