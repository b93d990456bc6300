"""Hear of changes in large folders, so that a question need not look at every file. It is only ever a short cut."""

import os
import time
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

_HEARD: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]
_REMEMBERED = 1000  # after more changes a scan is no slower


class Watch(events.FileSystemEventHandler):
    """Raises OSError where the system has no watch to give."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._inode = folder, folder.stat().st_ino
        self._real = os.path.realpath(folder)
        self._changed: dict[str, float] = {}
        self._observer = Observer()
        self._observer.schedule(self, self._real, recursive=True, event_filter=_HEARD)
        self._observer.start()
        self._complete_since = time.monotonic()

    @property
    def is_alive(self) -> bool:
        """False once another folder has taken this one's place."""
        with suppress(OSError):
            is_heard = self._observer.is_alive() and all(each.is_alive() for each in self._observer.emitters)
            return is_heard and self._folder.stat().st_ino == self._inode
        return False

    def since(self, moment: float) -> set[str] | None:
        """The relative paths that have changed, a folder's with a `/` at its end. None if that is not known."""
        changed = self._changed.copy()
        if moment <= self._complete_since or not self.is_alive:
            return None
        return {path for path, at in changed.items() if at >= moment}

    def note(self, path: str) -> None:
        if len(self._changed) >= _REMEMBERED:
            self._complete_since, self._changed = time.monotonic(), {}
        self._changed[path] = time.monotonic()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            relative = os.path.relpath(os.fsdecode(path), self._real).replace(os.sep, "/")
            if not relative.startswith(".git/"):
                # Windows cannot tell whether what was deleted was a folder.
                is_folder = event.is_directory or (os.name == "nt" and event.event_type == events.EVENT_TYPE_DELETED)
                self.note(relative + "/" * is_folder)

    def stop(self) -> None:
        self._observer.stop()
