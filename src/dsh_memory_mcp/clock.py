"""Time as the files spell it: epoch milliseconds for facts, ISO timestamps for dialog."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

DAY = 86_400_000
_LATEST = 253_370_764_800_000  # the year 9999, past which datetime overflows
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")


def now() -> int:
    return to_ms(datetime.now(UTC))


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def local(ms: int, zone: tzinfo) -> datetime:
    # Not datetime.fromtimestamp: on Windows it fails for times near the epoch.
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)).astimezone(zone)


def day(ms: int, zone: tzinfo) -> str:
    return local(ms, zone).date().isoformat()


def stamp(ms: int) -> str:
    """As in `2026-12-07T01:12:04.318Z`."""
    return local(ms, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse(value: object, zone: tzinfo) -> int | None:
    """Read epoch milliseconds or a year-first date. A time without a zone is in `zone`."""
    if isinstance(value, str):
        value = value.strip()
        if date := _YEAR_FIRST.match(value):
            value = "{}-{:0>2}-{:0>2}".format(*date.groups()) + value[date.end() :]
        try:
            value = int(value) if len(value) > 8 and value.isdigit() else _parse_iso(value, zone)
        except (ValueError, OverflowError):
            return None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LATEST:
        return int(value)
    return None


def date_in(name: str, zone: tzinfo) -> int | None:
    """Midnight of the first date in a file's name or path."""
    date = _YEAR_FIRST.search(name)
    return parse(date[0], zone) if date else None


def _parse_iso(text: str, zone: tzinfo) -> int:
    moment = datetime.fromisoformat(text)
    return to_ms(moment.replace(tzinfo=moment.tzinfo or zone))
