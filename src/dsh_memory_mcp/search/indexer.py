"""Bring the index in step with one root's files."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from typing import BinaryIO

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.notes import links, note, workspace
from dsh_memory_mcp.search import items
from dsh_memory_mcp.search.database import Connection, Row
from dsh_memory_mcp.search.items import Flaw, Item
from dsh_memory_mcp.search.roots import WORKSPACE, Listing, Root
from dsh_memory_mcp.search.tokens import tokens

# Told what is being done, how much is done, and how much there is.
Progress = Callable[[str, int, int], None]

_COMMIT_EVERY_SECONDS = 0.5
_MAX_FLAWS = 100
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Indexer:
    db: Connection
    root: Root
    root_id: int
    zone: tzinfo

    def sync(self, listing: Listing, progress: Progress | None = None) -> None:
        known = dict(self.db.execute("SELECT path, signature FROM files WHERE root = ?", [self.root_id]).fetchall())
        zone = str(self.zone)
        stale = [path for path, stat in listing.stats.items() if known.get(path) != files.signature(stat) + zone]
        gone = known.keys() - listing.stats.keys()
        if gone:  # or newer than the listing, and indexed by another process
            gone -= self.root.scan().stats.keys()
        changed = [*gone, *sorted(stale)]
        for done, path in enumerate(changed, 1):
            if not self.db.in_transaction:
                self.db.execute("BEGIN IMMEDIATE")
                begun = time.monotonic()
            self._update(path, listed=path in listing.stats)
            if done == len(changed) or time.monotonic() - begun > _COMMIT_EVERY_SECONDS:
                self.db.commit()
            if progress:
                progress("files", done, len(changed))

    def _update(self, path: str, listed: bool) -> None:
        stored = self.db.execute("SELECT * FROM files WHERE root = ? AND path = ?", [self.root_id, path]).fetchone()
        try:
            if listed:
                with (self.root.path / path).open("rb") as file:
                    self._read(path, file, stored)
                return
        except FileNotFoundError:
            pass
        except OSError as error:  # unreadable is not deleted: keep what is known, and try again next time
            flaws = json.dumps([(1, f"could not be read: {error.strerror}")])
            self._set(self._file_id(path), signature="", digest="", problems=flaws)
            return
        if stored:
            self._clear(stored["id"])
            self.db.execute("DELETE FROM files WHERE id = ?", [stored["id"]])

    def _read(self, path: str, file: BinaryIO, stored: Row | None) -> None:
        stat = os.fstat(file.fileno())
        signature = files.signature(stat) + str(self.zone)
        if stored and stored["signature"] == signature:  # another process was quicker
            return
        file_id = self._file_id(path)
        by_lines = self.root.layer != WORKSPACE or workspace.is_dialog(path)
        same_zone = stored and stored["signature"].endswith(str(self.zone))
        grown = stored and by_lines and same_zone and _starts_with(file, stored["size"], stored["digest"])
        if stored and not grown:
            self._clear(file_id)
        skip, flaws = (stored["lines"], json.loads(stored["problems"] or "[]")) if stored and grown else (0, [])
        file.seek(0)
        lines = _Lines(file)
        if self.root.layer != WORKSPACE:
            found = items.of_fact_file(self.root.folder, self.root.path / path, lines, skip, self.zone)
        elif by_lines:
            found = items.of_dialog(self.root.path / path, lines, skip, self.zone)
        else:
            found = self._read_note(file_id, path, file, stat)
        self._insert(file_id, _without_flaws(found, flaws))
        self._set(
            file_id,
            signature=signature if _has_settled(stat) else f"unsettled{self.zone}",
            size=lines.size,
            digest=lines.digest.hexdigest() if lines.complete else "",
            lines=lines.count,
            problems=json.dumps(flaws) if flaws else None,
        )

    def _read_note(self, file_id: int, path: str, file: BinaryIO, stat: os.stat_result) -> Iterator[Item | Flaw]:
        try:
            parsed = note.parse(path, file.read(note.MAX_BYTES + 1))
        except Invalid as error:
            return iter([(1, f"skipped: {error}")])
        at = parsed.date(self.zone) or int(stat.st_mtime * 1000)
        self._set(
            file_id,
            name=parsed.name[:200],
            description=parsed.description[:500],
            kind=parsed.kind,
            at=at,
            project=parsed.project,
            private=parsed.private,
            superseded=parsed.superseded,
        )
        return items.of_note(parsed, at)

    def _file_id(self, path: str) -> int:
        source = "fact" if self.root.layer != WORKSPACE else "dialog" if workspace.is_dialog(path) else "note"
        self.db.execute(
            "INSERT OR IGNORE INTO files (root, path, stem, source, signature, name, description, private, superseded)"
            " VALUES (?, ?, ?, ?, '', '', '', 0, 0)",
            [self.root_id, path, links.stem(path), source],
        )
        return int(
            self.db.execute("SELECT id FROM files WHERE root = ? AND path = ?", [self.root_id, path]).fetchone()[0]
        )

    def _set(self, file_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.db.execute(f"UPDATE files SET {assignments} WHERE id = ?", [*columns.values(), file_id])

    def _insert(self, file_id: int, found: Iterator[Item]) -> None:
        marks = tuple(self.db.execute("SELECT private, superseded FROM files WHERE id = ?", [file_id]).fetchone())
        (first,) = self.db.execute(
            "SELECT coalesce(max(position) + 1, 0) FROM items WHERE file = ?", [file_id]
        ).fetchone()
        numbered = enumerate(found, first)
        while batch := list(islice(numbered, 1000)):
            rows = [(file_id, position, self.root_id, *marks, *_columns(item)) for position, item in batch]
            self.db.executemany(f"INSERT INTO items ({_COLUMNS}) VALUES ({', '.join('?' * len(rows[0]))})", rows)
            self.db.executemany(
                "INSERT OR IGNORE INTO waiting SELECT :meaning, :at, :passages"
                " WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE meaning = :meaning)",
                [_waiting(item) for _, item in batch if item.passages],
            )
            self.db.executemany(
                "INSERT INTO links VALUES (?, ?, ?, ?)",
                [(file_id, item.start, target, links.stem(target)) for _, item in batch for target in item.links],
            )
        added = "FROM items WHERE file = ? AND position >= ?"
        self.db.execute(f"INSERT INTO words (rowid, tokens) SELECT id, tokens {added}", [file_id, first])
        self._count(1, file_id, first)
        # A dialog is as recent as its last turn, and belongs to the project of its first.
        self.db.execute(
            "UPDATE files SET at = (SELECT at FROM items WHERE file = :id ORDER BY position DESC LIMIT 1),"
            " project = (SELECT project FROM items WHERE file = :id ORDER BY position LIMIT 1)"
            " WHERE id = :id AND source != 'note'",
            {"id": file_id},
        )

    def _clear(self, file_id: int) -> None:
        self._count(-1, file_id)
        self.db.execute(
            "INSERT INTO words (words, rowid, tokens) SELECT 'delete', id, tokens FROM items WHERE file = ?", [file_id]
        )
        self.db.execute("DELETE FROM items WHERE file = ?", [file_id])
        self.db.execute("DELETE FROM links WHERE file = ?", [file_id])

    def _count(self, sign: int, file_id: int, first: int = 0) -> None:
        query = "SELECT count(*), coalesce(sum(length), 0) FROM items WHERE file = ? AND position >= ?"
        count, length = self.db.execute(query, [file_id, first]).fetchone()
        self.db.execute("UPDATE totals SET items = items + ?, tokens = tokens + ?", [sign * count, sign * length])


class _Lines:
    """A file's lines, measured as they pass, so that the next read can tell whether the file only grew."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.digest = hashlib.sha256()
        self.size = self.count = 0
        self.complete = False

    def __iter__(self) -> Iterator[bytes]:
        for line in self._file:
            self.digest.update(line)
            self.size += len(line)
            self.count += 1
            self.complete = line.endswith(b"\n")
            yield line


def _starts_with(file: BinaryIO, size: int | None, digest: str | None) -> bool:
    found = hashlib.sha256()
    while size and (block := file.read(min(size, _BLOCK))):
        found.update(block)
        size -= len(block)
    return found.hexdigest() == digest


def _has_settled(stat: os.stat_result) -> bool:
    """A file can change again within one tick of its clock and keep its signature. FAT ticks every 2 s."""
    tick = 2e9 if stat.st_mtime_ns % 1_000_000_000 == 0 else 1e7
    return not 0 <= time.time_ns() - stat.st_mtime_ns < tick


def _without_flaws(found: Iterable[Item | Flaw], flaws: list[Flaw]) -> Iterator[Item]:
    for each in found:
        if isinstance(each, Item):
            yield each
        elif len(flaws) < _MAX_FLAWS:
            flaws.append(each)


_COLUMNS = (
    "file, position, root, private, superseded, source, start, end, at, project, key, meaning, length, title,"
    " tokens, text, fact_id, type, domain, layer, scope, entry_point, refs, cues"
)


def _columns(item: Item) -> tuple[object, ...]:
    words, f = tokens(item.words), item.fact
    meaning = items.key_of(*item.passages) if item.passages else None
    of_fact = (f.id, f.type, f.domain, f.layer, f.scope, f.entry_point, f.references, f.cues) if f else (None,) * 8
    place = (item.source, item.start, item.end, item.at, item.project)
    return (*place, item.key, meaning, len(words), item.title, " ".join(words), item.text, *of_fact)


def _waiting(item: Item) -> dict[str, object]:
    return {
        "meaning": items.key_of(*item.passages),
        "at": item.at,
        "passages": json.dumps(item.passages, ensure_ascii=False),
    }
