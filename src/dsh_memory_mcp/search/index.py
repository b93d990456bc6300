"""The index as a whole: keeping it in step with its sources, now or in the background."""

import atexit
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from dsh_memory_mcp import sources
from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.search import backlog, database
from dsh_memory_mcp.search.database import Connection, Database
from dsh_memory_mcp.search.indexer import Indexer, Progress, root_of
from dsh_memory_mcp.search.model.embedder import Embedder
from dsh_memory_mcp.sources.source import Listing, Source

if TYPE_CHECKING:
    from dsh_memory_mcp.search.vectors import Vectors

# A source of more files is scanned at intervals, unless its stamp has changed.
_MANY_FILES = 1000
_SCAN_INTERVAL_SECONDS = 1.5
# In bytes to read. A larger backlog goes to child processes, and a question that does not wait reads only a sip of it.
_SMALL_BACKLOG = 2_000_000
_SIP = 50_000
_COST_OF_A_FILE = 500


@dataclass(frozen=True)
class Freshness:
    epoch: int
    problems: list[Problem]  # what the scans left out
    is_whole: bool


@dataclass(frozen=True)
class _Scan:
    """What this process last saw of a source."""

    source: Source
    zone: tzinfo
    epoch: int
    listing: Listing = field(repr=False)
    began: float
    revision: int  # at which the index held just this listing, or -1
    is_behind: bool


class OpenIndexes:
    """A process needs one of these. It opens each index once, and each model."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._indexes: dict[tuple[Path, str], Index] = {}
        self._models: dict[str, Embedder] = {}
        atexit.register(self.close)

    def get(self, folder: Path, model: str) -> "Index":
        with self._lock:
            if (folder, model) not in self._indexes:
                self._release_files()  # a process seldom goes back to an earlier index
                # Each model and schema has a file of its own, so that they never fight.
                store = Database(folder / f"index-{database.VERSION}-{files.digest(model, 8)}.sqlite")
                self._indexes[folder, model] = Index(store, self._models.setdefault(model, Embedder(model)))
            return self._indexes[folder, model]

    def close(self) -> None:
        self._release_files()
        for model in self._models.values():
            model.unload()

    def _release_files(self) -> None:
        for index in self._indexes.values():
            index.store.close()


class Index:
    def __init__(self, store: Database, embedder: Embedder) -> None:
        self.store = store
        self.embedder = embedder
        self._scans: dict[Source, _Scan] = {}
        self._expired_at = 0.0
        self._behind: dict[Source, tzinfo] = {}
        self._catching_up = Lock()

    @cached_property
    def vectors(self) -> "Vectors":
        from dsh_memory_mcp.search.vectors import Vectors  # NumPy is slow to import

        return Vectors(self.store, self.embedder)

    def refresh(self, wanted: list[Source], zone: tzinfo, *, wait: bool, progress: Progress | None = None) -> Freshness:
        """Index what has changed. Without `wait`, a large backlog is left to `catch_up`."""
        epoch, revisions = self.store.read(
            lambda db: (database.epoch(db), dict(db.execute("SELECT id, revision FROM roots").fetchall()))
        )
        scans = [self._refresh(each, zone, epoch, revisions.get(root_of(each), 0), wait, progress) for each in wanted]
        problems = [problem for scan in scans for problem in scan.listing.problems]
        return Freshness(epoch, list(dict.fromkeys(problems)), not any(scan.is_behind for scan in scans))

    def catch_up(self) -> bool:
        """Work off some of what questions have left behind. Returns whether more remains."""
        with self._catching_up:
            if first := next(iter(self._behind.copy().items()), None):
                source, zone = first
                more_remains = backlog.take_a_turn(self.store, source, zone)
                del self._behind[source]
                if more_remains:
                    self._behind[source] = zone
                else:  # this also does what a child could not
                    self._sync(source, zone, None)
                    self.expire()
            return bool(self._behind)

    def expire(self) -> None:
        """Make the next answer scan every source, however large."""
        self._expired_at = time.monotonic()

    def waiting(self, at_most: int = -1) -> int:
        """How many texts have no vector yet."""
        query = "SELECT count(*) FROM (SELECT 1 FROM waiting LIMIT ?)"
        return int(self.store.read(lambda db: db.execute(query, [at_most]).fetchone()[0]))

    def waiting_characters(self, at_most: int) -> int:
        """Of the first texts that wait."""
        query = "SELECT total(length(passages)) FROM (SELECT passages FROM waiting LIMIT ?)"
        return int(self.store.read(lambda db: db.execute(query, [at_most]).fetchone()[0]))

    def forget_lost(self, zone: tzinfo) -> None:
        """Drop the sources whose folders are gone, such as a removed worktree's."""
        for source in self._stored_sources():
            if not source.path.exists():
                Indexer(self.store, source, zone).drop_missing(Listing())
        empty = "DELETE FROM roots WHERE NOT EXISTS (SELECT 1 FROM files WHERE root = roots.id)"
        if self.store.write(lambda db: db.execute(empty).rowcount):
            self.store.write(_new_epoch)  # their revisions begin anew

    def purge(self, zone: tzinfo) -> None:
        """Leave no trace of text that the files no longer hold, in this index or any other."""
        self.store.write(_new_epoch)
        for source in self._stored_sources():
            self._sync(source, zone, None, only_known=True)
        self.forget_lost(zone)

        def compact(db: Connection) -> None:
            db.executescript("""
                BEGIN IMMEDIATE;
                DELETE FROM waiting WHERE NOT EXISTS (SELECT 1 FROM items i WHERE i.meaning = waiting.meaning);
                DELETE FROM vectors WHERE NOT EXISTS (SELECT 1 FROM items i WHERE i.meaning = vectors.meaning);
                UPDATE totals SET epoch = random();
                COMMIT;
                VACUUM;
            """)

        self.store.run(compact)
        for other in self.store.path.parent.glob("index-*.sqlite*"):
            if not (other.name.startswith(self.store.path.name) and self.store.is_shared):
                files.remove(other)

    def _stored_sources(self) -> list[Source]:
        return self.store.read(
            lambda db: [sources.from_recipe(row[0]) for row in db.execute("SELECT recipe FROM roots")]
        )

    def _refresh(
        self, source: Source, zone: tzinfo, epoch: int, revision: int, wait: bool, progress: Progress | None
    ) -> _Scan:
        began, last, listing = time.monotonic(), self._scans.get(source), None
        if last and (last.epoch, last.zone) == (epoch, zone):
            if self._is_recent(last, revision) and not (wait and last.is_behind):
                return last
            listing = source.scan(last.listing)
            if revision == last.revision and listing == last.listing:
                return self._keep(_Scan(source, zone, epoch, listing, began, revision, is_behind=False))
        may_leave = source.may_lag and not wait and self.store.is_shared
        scan = self._sip(source, zone, listing) if may_leave else None
        return self._keep(scan or self._sync(source, zone, listing, progress=progress))

    def _is_recent(self, scan: _Scan, revision: int) -> bool:
        return (
            len(scan.listing.files) > _MANY_FILES
            and scan.began > max(self._expired_at, time.monotonic() - _SCAN_INTERVAL_SECONDS)
            and (scan.is_behind or scan.revision in (revision, -1))
            and scan.listing.stamp == scan.source.stamp()
        )

    def _keep(self, scan: _Scan) -> _Scan:
        self._scans[scan.source] = scan
        return scan

    def _sip(self, source: Source, zone: tzinfo, listing: Listing | None) -> _Scan | None:
        """Index the edits and the newest files of a large backlog, and leave the rest. None if it is small."""
        began, indexer = time.monotonic(), Indexer(self.store, source, zone)
        listing = listing or source.scan(indexer.listing)
        costs = _costs(indexer, listing)
        if sum(costs.values()) <= _SMALL_BACKLOG:
            return None
        indexer.drop_missing(listing)
        small = [path for path, cost in costs.items() if cost <= _SIP]
        totals = accumulate(map(costs.__getitem__, small))
        next(indexer.read([path for path, total in zip(small, totals, strict=True) if total <= _SIP]), None)
        self._behind[source] = zone
        return _Scan(source, zone, indexer.epoch, listing, began, -1, is_behind=True)

    def _sync(
        self,
        source: Source,
        zone: tzinfo,
        listing: Listing | None,
        *,
        progress: Progress | None = None,
        only_known: bool = False,
    ) -> _Scan:
        may_delegate = self.store.is_shared and not only_known
        while True:
            began, indexer = time.monotonic(), Indexer(self.store, source, zone)
            listing = listing or source.scan(indexer.listing)
            indexer.drop_missing(listing)
            costs = {
                path: cost for path, cost in _costs(indexer, listing).items() if not only_known or path in indexer.known
            }
            count = _Count(progress, len(costs))
            if may_delegate and len(costs) > 1 and sum(costs.values()) > _SMALL_BACKLOG:
                with suppress(OSError):  # where no process can be started, all is done here
                    backlog.clear(self.store, source, zone, count.add)
                may_delegate, listing = False, None
                continue
            for batch in indexer.read(list(costs)):
                count.add(sum(bool(piece.signature) for piece in batch))
            if not indexer.was_overtaken:
                break
            listing = None
        is_whole = not indexer.stale(listing)
        if is_whole:
            indexer.seal(listing.stamp)
        return _Scan(source, zone, indexer.epoch, listing, began, indexer.revision if is_whole else -1, is_behind=False)


@dataclass
class _Count:
    progress: Progress | None
    total: int
    done: int = 0

    def add(self, files_done: int) -> None:
        self.done = min(self.done + files_done, self.total)
        if self.progress:
            self.progress("files", self.done, self.total)


def _costs(indexer: Indexer, listing: Listing) -> dict[str, int]:
    return {path: _COST_OF_A_FILE + indexer.unread_bytes(path, listing.files[path]) for path in indexer.stale(listing)}


def _new_epoch(db: Connection) -> None:
    db.execute("UPDATE totals SET epoch = random()")


OPEN_INDEXES = OpenIndexes()
