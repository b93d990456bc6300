"""The index as the core uses it: always in step with the disk before it answers."""

import time
from collections.abc import Callable
from datetime import tzinfo
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.search import database
from dsh_memory_mcp.search.database import Connection, Database
from dsh_memory_mcp.search.indexer import Indexer, Progress
from dsh_memory_mcp.search.model.embedder import Embedder
from dsh_memory_mcp.search.roots import WORKSPACE, Root
from dsh_memory_mcp.search.view import Filter, View

if TYPE_CHECKING:
    from dsh_memory_mcp.search.vectors import Vectors

T = TypeVar("T")

# A workspace of more files is scanned at intervals. Facts never are: writes depend on what the index says of them.
_LARGE_WORKSPACE = 1000
_SCAN_INTERVAL_SECONDS = 1.5


@cache
def open_index(folder: Path, model: str) -> "Index":
    """One object for each process. Each model and schema has a file of its own, so that they never fight."""
    name = f"index-{database.VERSION}-{files.digest(model, 8)}.sqlite"
    return Index(Database(folder / name), _embedder(model))


@cache
def _embedder(model: str) -> Embedder:
    return Embedder(model)


class Index:
    def __init__(self, store: Database, embedder: Embedder) -> None:
        self.store = store
        self.embedder = embedder
        self._recent_scans: dict[tuple[int, Root, tzinfo], tuple[float, list[Problem]]] = {}

    @cached_property
    def vectors(self) -> "Vectors":
        from dsh_memory_mcp.search.vectors import Vectors  # NumPy is slow to import

        return Vectors(self.store, self.embedder)

    def ask(
        self,
        roots: list[Root],
        wanted: Filter,
        zone: tzinfo,
        question: Callable[[View], T],
        progress: Progress | None = None,
    ) -> T:
        def work(db: Connection) -> T:
            by_id = {_root_id(db, root): root for root in roots}
            skipped = [
                each
                for root_id, root in by_id.items()
                for each in self._sync(Indexer(db, root, root_id, zone), progress)
            ]
            db.execute("BEGIN")
            return question(View(db, by_id, wanted, skipped))

        return self.store.run(work)

    def expire(self) -> None:
        """Make the next answer scan the workspace, however large."""
        self._recent_scans = {}

    def waiting(self, at_most: int = -1) -> int:
        return self.store.run(lambda db: count_waiting(db, at_most))

    def purge(self, zone: tzinfo) -> None:
        """Leave no trace of text that the files no longer hold, in this index or any other."""

        def work(db: Connection) -> None:
            self.expire()
            for root_id, path, layer in db.execute("SELECT id, path, layer FROM roots").fetchall():
                self._sync(Indexer(db, Root(Path(path), layer), root_id, zone))
            # FTS5 keeps a deleted token until its segments merge.
            db.executescript("""
                BEGIN IMMEDIATE;
                DELETE FROM waiting WHERE NOT EXISTS (SELECT 1 FROM items i WHERE i.meaning = waiting.meaning);
                DELETE FROM vectors WHERE NOT EXISTS (SELECT 1 FROM items i WHERE i.meaning = vectors.meaning);
                UPDATE totals SET epoch = random();
                INSERT INTO words (words) VALUES ('optimize');
                COMMIT;
                VACUUM;
            """)

        self.store.run(work)
        for other in self.store.path.parent.glob("index-*.sqlite*"):
            if not other.name.startswith(self.store.path.name):
                files.remove(other)

    def _sync(self, indexer: Indexer, progress: Progress | None = None) -> list[Problem]:
        scans, key = self._recent_scans, (database.epoch(indexer.db), indexer.root, indexer.zone)
        started = time.monotonic()
        if key in scans and started - scans[key][0] < _SCAN_INTERVAL_SECONDS:
            return scans[key][1]
        listing = indexer.root.scan()
        indexer.sync(listing, progress)
        if indexer.root.layer == WORKSPACE and len(listing.stats) > _LARGE_WORKSPACE:
            scans[key] = started, listing.problems
        return listing.problems


def count_waiting(db: Connection, at_most: int = -1) -> int:
    """How many texts have no vector yet."""
    return int(db.execute("SELECT count(*) FROM (SELECT 1 FROM waiting LIMIT ?)", [at_most]).fetchone()[0])


def _root_id(db: Connection, root: Root) -> int:
    values = [files.printable(str(root.path)), root.layer]
    while not (row := db.execute("SELECT id FROM roots WHERE path = ? AND layer = ?", values).fetchone()):
        db.execute("INSERT OR IGNORE INTO roots (path, layer) VALUES (?, ?)", values)
    return int(row["id"])
