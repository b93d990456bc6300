"""Which items hold each term.

Items lie on shelves, each of one source and one project. A term's entries on a shelf are one blob, which NumPy adds up
without visiting a row for each match, and a question reads only the shelves that its caller may see.
"""

import struct
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dsh_memory_mcp.search.database import Connection

# An item's id, and what the term weighs in it. Entries are in the order of their ids.
ENTRY = struct.Struct("<IB")
FILE_NAME = "/"  # starts the term of a file's name, which no word does

_SHELF_ITEMS = 65_536  # adding to a blob rewrites it
# The weights only choose candidates, so BM25 with a fixed mean length is near enough.
_K1, _B, _TYPICAL_LENGTH = 0.8, 0.3, 20
_FULL_WEIGHT = 255


class Shelved(NamedTuple):
    id: int
    shelf: int
    length: int
    weights: dict[str, int]


def weights(words: list[str], paths: Iterable[str]) -> dict[str, int]:
    damping = _K1 * (1 - _B + _B * len(words) / _TYPICAL_LENGTH)
    found = {term: int(_FULL_WEIGHT * count / (count + damping)) for term, count in Counter(words).items()}
    return found | dict.fromkeys(map(name_term, paths), 0)


def name_term(path: str) -> str:
    return FILE_NAME + path.rpartition("/")[2].casefold()


def open_shelf(db: Connection, root: int, project: str | None) -> int:
    query = "SELECT id FROM shelves WHERE root = ? AND project IS ? AND items < ? ORDER BY id DESC"
    if row := db.execute(query, [root, project, _SHELF_ITEMS]).fetchone():
        return int(row[0])
    return db.execute("INSERT INTO shelves VALUES (NULL, ?, ?, 0, 0)", [root, project]).lastrowid or 0


def add(db: Connection, items: list[Shelved]) -> None:
    """Their ids are the highest so far, and ascend."""
    by_shelf: defaultdict[int, defaultdict[str, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
    for item in items:
        entries = by_shelf[item.shelf]
        for term, weight in item.weights.items():
            entries[term] += ENTRY.pack(item.id, weight)
    db.executemany(
        "INSERT INTO postings VALUES (?, ?, ?)"
        " ON CONFLICT (shelf, term) DO UPDATE SET entries = CAST(entries || excluded.entries AS BLOB)",
        ((shelf, term, entries[term]) for shelf, entries in by_shelf.items() for term in sorted(entries)),
    )
    _count(db, items, 1)


def remove(db: Connection, items: list[Shelved]) -> None:
    doomed: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for item in items:
        for term in item.weights:
            doomed[item.shelf, term].append(item.id)
    for place, ids in doomed.items():
        row, entries = db.execute("SELECT rowid, entries FROM postings WHERE shelf = ? AND term = ?", place).fetchone()
        if kept := _without(entries, ids):
            db.execute("UPDATE postings SET entries = ? WHERE rowid = ?", [kept, row])
        else:
            db.execute("DELETE FROM postings WHERE rowid = ?", [row])
    _count(db, items, -1)
    db.execute("DELETE FROM shelves WHERE items = 0")


def _without(entries: bytes, ids: list[int]) -> bytes:
    places, parts, start = range(0, len(entries), ENTRY.size), [], 0
    for item_id in sorted(ids):
        index = start // ENTRY.size
        if ENTRY.unpack_from(entries, places[index])[0] != item_id:  # mostly it is: a file's items lie together
            index = bisect_left(places, item_id, index, key=lambda place: ENTRY.unpack_from(entries, place)[0])
        parts.append(entries[start : places[index]])
        start = places[index] + ENTRY.size
    return b"".join([*parts, entries[start:]])


def _count(db: Connection, items: list[Shelved], sign: int) -> None:
    counts, lengths = Counter(item.shelf for item in items), Counter[int]()
    for item in items:
        lengths[item.shelf] += item.length
    db.executemany(
        "UPDATE shelves SET items = items + ?, tokens = tokens + ? WHERE id = ?",
        [(sign * count, sign * lengths[shelf], shelf) for shelf, count in counts.items()],
    )
