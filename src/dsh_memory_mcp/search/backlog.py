"""Index a large backlog in child processes: they use other cores, and keep no thread of the server from running."""

import sys
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from dsh_memory_mcp import sources
from dsh_memory_mcp.search import children
from dsh_memory_mcp.search.database import Database
from dsh_memory_mcp.search.indexer import Indexer
from dsh_memory_mcp.sources.source import Source

_SECONDS_IN_BACKGROUND = 20  # then other sources have their turn
_ITEMS_AT_ONCE_IN_A_HURRY = 5000
_MORE_REMAINS = 75


def take_a_turn(store: Database, source: Source, zone: tzinfo) -> bool:
    """On one core, for a while. Returns whether more remains."""
    return _run(store, source, zone, (0, 0), lambda _: None) == _MORE_REMAINS


def clear(store: Database, source: Source, zone: tzinfo, on_done: Callable[[int], None]) -> None:
    """On every core. `on_done` hears how many more files are indexed. What a child leaves undone stays stale."""
    cores = children.cores()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda share: _run(store, source, zone, (share, cores), on_done), range(cores)))


def _run(store: Database, source: Source, zone: tzinfo, share: tuple[int, int], on_done: Callable[[int], None]) -> int:
    arguments = (str(store.path), sources.recipe_of(source), str(zone), *map(str, share))
    with suppress(OSError), children.start("backlog", *arguments) as child:
        assert child.stdout
        for line in child.stdout:
            on_done(int(line))
        return child.wait()
    return 1


def _index(store: Database, source: Source, zone: tzinfo, share: int, shares: int) -> Iterator[int]:
    while True:
        indexer = Indexer(store, source, zone, _ITEMS_AT_ONCE_IN_A_HURRY) if shares else Indexer(store, source, zone)
        stale = indexer.stale(source.scan(indexer.listing))
        yield from indexer.read([path for path in stale if zlib.crc32(path.encode()) % (shares or 1) == share])
        if not indexer.was_overtaken:
            return


def _main(path: str, recipe: str, zone_name: str, share: str, shares: str) -> int:
    from tzlocal import get_localzone  # slow to import

    zone = get_localzone() if str(get_localzone()) == zone_name else ZoneInfo(zone_name)
    store, deadline = Database(Path(path)), time.monotonic() + _SECONDS_IN_BACKGROUND
    for done in _index(store, sources.from_recipe(recipe), zone, int(share), int(shares)):
        print(done, flush=True)
        if not int(shares) and time.monotonic() > deadline:
            return _MORE_REMAINS
    return 0


if __name__ == "__main__":
    children.end_with_parent()
    sys.exit(_main(*sys.argv[1:]))
