"""Earlier versions of facts and notes, one file each, in the owner-only folder."""

import hashlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Literal

from dsh_memory_mcp import clock, files, home

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Version:
    """What a fact or note was just before `action` changed it."""

    id: str
    at: int
    client: str
    action: str
    kind: Literal["fact", "note"]
    subject: str  # a fact's id, or a note's path in the workspace
    file: str
    text: str | None  # a fact's JSONL line or a note's whole text; None where there was none


def folder() -> Path:
    return home.private() / "history"


def keep(kind: Literal["fact", "note"], subject: str, file: Path, data: bytes | None, action: str, client: str) -> None:
    """Call before the change, so that no crash can lose the earlier version."""
    shelf = _shelf(subject)
    with files.write_lock():
        number = 1 + max((_number(path.stem) for path in shelf.glob("v-*.json")), default=0)
        text = None if data is None else data.decode()
        save(Version(f"v-{shelf.name}-{number}", clock.now(), client, action, kind, subject, str(file), text))


def save(version: Version) -> None:
    files.replace(_path(version), files.json_file({"formatVersion": FORMAT_VERSION, **asdict(version)}))


def versions(subject: str | None = None) -> list[Version]:
    """Newest first: of one fact or note, or of all."""
    paths = _shelf(subject).glob("v-*.json") if subject else folder().glob("*/v-*.json")
    found = [version for path in paths if (version := _read(path))]
    return sorted(found, key=lambda version: (version.at, _number(version.id)), reverse=True)


def find(version_id: str) -> Version | None:
    parts = version_id.split("-")
    if len(parts) != 3 or not all(part.isalnum() for part in parts):
        return None
    return _read(folder() / parts[1] / f"{version_id}.json")


def erase(version: Version) -> None:
    files.remove(_path(version))
    files.sweep(_shelf(version.subject))


def _shelf(subject: str) -> Path:
    return folder() / hashlib.sha256(subject.encode()).hexdigest()[:10]


def _path(version: Version) -> Path:
    return _shelf(version.subject) / f"{version.id}.json"


def _number(version_id: str) -> int:
    last = version_id.rpartition("-")[2]
    return int(last) if last.isdecimal() else 0


def _read(path: Path) -> Version | None:
    stored = files.read_object(path)
    names = [each.name for each in fields(Version)]
    return Version(**{name: stored[name] for name in names}) if stored.keys() >= set(names) else None
