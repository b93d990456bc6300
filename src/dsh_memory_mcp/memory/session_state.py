"""Small records about conversations under way: counts and ids, never memory text. They may be deleted."""

import os
import sys
import tempfile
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
        """A hook in a sandbox cannot write to the cache, so its changes lie in the temporary folder."""
        stand_in = _stand_in()
        return files.read_object(_folder() / self._name) | (
            files.read_object(stand_in / self._name) if _is_ours(stand_in) else {}
        )

    def update(self, **changes: object) -> None:
        """Never fails, and never waits for the writers' lock."""
        known = self.read()
        if all(known.get(key) == value for key, value in changes.items()):
            return
        with suppress(StorageFailure, OSError):
            try:
                self._write(files.make_private(home.cache()) / _folder().name, changes)
            except (StorageFailure, OSError):
                _stand_in().mkdir(mode=0o700, exist_ok=True)
                if _is_ours(_stand_in()):
                    self._write(_stand_in(), changes)
            else:
                if _is_ours(_stand_in()):
                    (_stand_in() / self._name).unlink(missing_ok=True)

    def _write(self, folder: Path, changes: Json) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        with files.lock(folder / "lock", timeout=2):
            if not (folder / self._name).exists():
                _drop_old(folder)
            files.put(folder / self._name, files.json_line(self.read() | changes))

    @property
    def _name(self) -> str:
        return f"{files.digest(self.session, 24)}.json"


def _folder() -> Path:
    return home.cache() / "sessions"


def _stand_in() -> Path:
    return Path(tempfile.gettempdir()) / f"dsh-memory-sessions-{files.digest(str(home.cache()))}"


def _is_ours(folder: Path) -> bool:
    """Anyone can create a name in the temporary folder."""
    with suppress(OSError):
        return folder.is_dir() if sys.platform == "win32" else folder.lstat().st_uid == os.getuid()
    return False


def _drop_old(folder: Path) -> None:
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
