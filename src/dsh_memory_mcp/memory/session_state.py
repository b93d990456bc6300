"""Small records about conversations under way: counts and ids, never memory text. They may be deleted."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.base.errors import StorageFailure
from dsh_memory_mcp.base.files import Json

_KEPT_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class SessionState:
    session: str

    def read(self) -> Json:
        return files.read_object(self._path)

    def update(self, **changes: object) -> None:
        if any(self.read().get(key) != value for key, value in changes.items()):
            with suppress(StorageFailure), files.write_lock():  # the cache may vanish; that must fail no capture
                if not self._path.exists():
                    _drop_old(self._path.parent)
                files.replace(self._path, files.json_line(self.read() | changes), durable=False)

    @property
    def _path(self) -> Path:
        return home.cache() / "sessions" / f"{files.digest(self.session, 24)}.json"


def _drop_old(folder: Path) -> None:
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
