"""The SQLite file behind the index. It is a cache: whatever goes wrong with it, it is made again."""

import secrets
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from dsh_memory_mcp.base import files, log
from dsh_memory_mcp.base.errors import StorageFailure

T = TypeVar("T")
Connection = sqlite3.Connection
Row = sqlite3.Row

# Part of the file's name. Raise it when the schema, the tokens or the items of a file change.
VERSION = 2

_SCHEMA = """
BEGIN IMMEDIATE;
-- `epoch` changes whenever what a process remembers about this file stops being true.
CREATE TABLE IF NOT EXISTS totals (epoch INTEGER, items INTEGER, tokens INTEGER);
INSERT INTO totals SELECT random(), 0, 0 WHERE NOT EXISTS (SELECT 1 FROM totals);

CREATE TABLE IF NOT EXISTS roots (id INTEGER PRIMARY KEY, path TEXT, layer TEXT, UNIQUE (path, layer));

CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, root INTEGER, path TEXT, stem TEXT,
    signature TEXT, size INTEGER, digest TEXT, lines INTEGER, problems TEXT,
    source TEXT, name TEXT, description TEXT, kind TEXT, at INTEGER,
    project TEXT, private INTEGER, superseded INTEGER,
    UNIQUE (root, path)
);
CREATE INDEX IF NOT EXISTS files_by_stem ON files (stem);
CREATE INDEX IF NOT EXISTS files_with_problems ON files (root) WHERE problems IS NOT NULL;

CREATE TABLE IF NOT EXISTS items (
    id INTEGER PRIMARY KEY, file INTEGER, position INTEGER, root INTEGER,
    source TEXT, start INTEGER, end INTEGER, at INTEGER, project TEXT, private INTEGER, superseded INTEGER,
    key INTEGER, meaning INTEGER, length INTEGER, title TEXT,
    fact_id TEXT, type TEXT, domain TEXT, layer TEXT, scope TEXT, entry_point TEXT, refs TEXT, cues TEXT,
    tokens TEXT, text TEXT
);
CREATE INDEX IF NOT EXISTS items_in_order ON items (file, position);
CREATE INDEX IF NOT EXISTS items_by_time ON items (at);
CREATE INDEX IF NOT EXISTS items_by_key ON items (key) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS items_by_meaning ON items (meaning) WHERE meaning IS NOT NULL;
CREATE INDEX IF NOT EXISTS items_by_fact ON items (fact_id) WHERE fact_id IS NOT NULL;

CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    tokens, content = items, content_rowid = id, tokenize = "ascii tokenchars '+#'"
);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (words, row);

CREATE TABLE IF NOT EXISTS links (file INTEGER, line INTEGER, target TEXT, stem TEXT);
CREATE INDEX IF NOT EXISTS links_from ON links (file);
CREATE INDEX IF NOT EXISTS links_to ON links (stem);

-- Vectors belong to texts, not to items, so they outlive edits and moves.
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, meaning INTEGER UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS waiting (meaning INTEGER PRIMARY KEY, at INTEGER, passages TEXT);
CREATE INDEX IF NOT EXISTS waiting_by_time ON waiting (at);
"""
_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_PERM")
_ATTEMPTS = 4


class _Replaced(sqlite3.DatabaseError):
    """The file is not the one on which the work began."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        # SQLite makes a second thread sleep and poll; a lock hands over at once.
        self._lock = threading.RLock()

    def run(self, work: Callable[[Connection], T]) -> T:
        """Do `work` on a fresh connection, as one transaction unless it commits. It may be run again after damage."""
        with self._lock:
            for attempts_left in reversed(range(_ATTEMPTS)):
                inode = self._create()
                try:
                    return self._attempt(work, inode)
                except sqlite3.DatabaseError as error:
                    if not attempts_left or getattr(error, "sqlite_errorname", "") in _NOT_DAMAGE:
                        log.error("the index failed", error)
                        raise StorageFailure(
                            f"Could not use the index {self.path}: {error}. Your memory files are unharmed. "
                            "Check free space, or wait for `lmemory index` to finish, then try again."
                        ) from error
                    if not isinstance(error, _Replaced) and self._inode() == inode:  # else it is already made anew
                        log.info("the index was damaged, and is made again")
                        self.discard()
        raise AssertionError("the last attempt returns or raises")

    def is_damaged(self) -> bool:
        """Check every page, where `run` notices only damage in those that it reads."""
        self._create()
        try:
            with self._lock, closing(self._connect()) as db:
                db.execute("INSERT INTO words (words, rank) VALUES ('integrity-check', 1)")
                return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok")
        except sqlite3.DatabaseError as error:
            return getattr(error, "sqlite_errorname", "") not in _NOT_DAMAGE

    def discard_if_damaged(self) -> None:
        """For a caller that must not act on a wrong answer."""
        if self.is_damaged():
            self.discard()

    def discard(self) -> None:
        with self._lock, files.reporting("remove", self.path):
            for path in (self.path, self.path.with_name(f"{self.path.name}-journal")):
                path.unlink(missing_ok=True)

    def _attempt(self, work: Callable[[Connection], T], inode: int | None) -> T:
        with closing(self._connect()) as db:
            serial = _serial(db)
            try:
                with db:
                    result = work(db)
            except (TypeError, ValueError, LookupError, AttributeError) as error:
                if self._inode() != inode or self.is_damaged():  # SQLite hands out some damaged rows without a word
                    raise sqlite3.DatabaseError("a row is damaged") from error
                raise
            # A file that was emptied or deleted meanwhile can give a wrong answer and no error.
            db.execute("PRAGMA shrink_memory")  # or the serial would come from SQLite's cache
            if (self._inode(), _serial(db)) != (inode, serial):
                raise _Replaced("it keeps being replaced")
            return result

    def _inode(self) -> int | None:
        with suppress(OSError):
            return self.path.stat().st_ino
        return None

    def _create(self) -> int | None:
        with files.reporting("create", self.path):
            if not self.path.exists():
                files.make_private(self.path.parent)
                self.path.touch(0o600)
        return self._inode()

    def _connect(self) -> Connection:
        # No write-ahead log: it keeps erased text, and cutting its memory-mapped file short kills the process.
        db = sqlite3.connect(self.path, timeout=120, isolation_level=None)
        try:
            db.row_factory = Row
            db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
            if not _serial(db):
                db.executescript(_SCHEMA)
                if not _serial(db):
                    db.execute(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")
                db.commit()
        except sqlite3.DatabaseError:
            db.close()
            raise
        return db


def _serial(db: Connection) -> int:
    """Drawn when the file is made, and 0 until then."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def epoch(db: Connection) -> int:
    return int(db.execute("SELECT epoch FROM totals").fetchone()[0])
