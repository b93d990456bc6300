"""When memory was written: by day, and over the last hours."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.memory import facts, notes
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes.note import KINDS
from dsh_memory_mcp.search.view import Filter

_HOUR = 3_600_000


@dataclass
class Day:
    facts: int = 0
    kinds: Counter[str] = field(default_factory=Counter)  # of its notes

    @property
    def kind(self) -> str:
        """The strongest. Facts have no kind, so a day of facts alone is normal."""
        return max(self.kinds, key=KINDS.index, default=KINDS[0])


@dataclass(frozen=True)
class Recent:
    hours: dict[int, Counter[str]]  # by the hour's start, oldest first: facts of each type
    topics: Counter[tuple[str, str]]  # by type and domain


def days(memory: Memory, count: int, wanted: Filter) -> dict[str, Day]:
    """Those of the last `count` days, at least, on which something was written."""
    since = clock.now() - (count + 1) * clock.DAY
    found: defaultdict[str, Day] = defaultdict(Day)
    for stored in facts.find(memory, replace(wanted, since=since))[0]:
        found[clock.day(stored.fact.created_at, memory.zone)].facts += 1
    for file in notes.listing(memory, wanted):
        if file.source == "note" and file.kind and file.at and file.at >= since:
            found[clock.day(file.at, memory.zone)].kinds[file.kind] += 1
    return dict(found)


def recent(memory: Memory, wanted: Filter) -> Recent:
    """The facts of this hour and the 23 before it."""
    this_hour = clock.to_ms(clock.local(clock.now(), memory.zone).replace(minute=0, second=0, microsecond=0))
    first = this_hour - 23 * _HOUR
    found = Recent({first + hour * _HOUR: Counter() for hour in range(24)}, Counter())
    for stored in facts.find(memory, replace(wanted, since=first, until=this_hour + _HOUR))[0]:
        fact = stored.fact
        found.hours[fact.created_at - (fact.created_at - first) % _HOUR][fact.type] += 1
        found.topics[fact.type, fact.domain] += 1
    return found
