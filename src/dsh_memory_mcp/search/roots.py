"""The folders that the index follows, and what is in them now."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Failure, Problem
from dsh_memory_mcp.facts.folders import Folder
from dsh_memory_mcp.notes import workspace

WORKSPACE = "workspace"


@dataclass
class Listing:
    stats: dict[str, os.stat_result] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Root:
    """A folder of facts with its layer, or the workspace."""

    path: Path
    layer: str = WORKSPACE
    rules_only: bool = False

    @classmethod
    def of(cls, folder: Folder) -> "Root":
        return cls(folder.path, folder.layer, folder.rules_only)

    @property
    def folder(self) -> Folder:
        return Folder(self.path, self.layer)

    def shown(self, path: str) -> str:
        """Notes and dialog go by their path in the workspace, fact files by their full path."""
        return path if self.layer == WORKSPACE else os.path.join(self.path, path)  # noqa: PTH118

    def scan(self) -> Listing:
        listing = Listing()
        try:
            entries = (
                workspace.walk(self.path) if self.layer == WORKSPACE else [(e.name, e) for e in self.folder.entries()]
            )
        except Failure as error:
            return Listing(problems=[Problem(str(self.path), 1, f"folder skipped: {error}")])
        for path, entry in entries:
            try:
                reason = self._add(listing, path, entry)
            except FileNotFoundError:
                continue
            except OSError as error:
                reason = error.strerror
            if reason:
                listing.problems.append(Problem(files.printable(self.shown(path)), 1, f"skipped: {reason}"))
        _drop_hard_links(listing.stats)
        return listing

    def _add(self, listing: Listing, path: str, entry: os.DirEntry[str] | OSError) -> str | None:
        """List one entry, or say why not."""
        if isinstance(entry, OSError):
            return entry.strerror
        if entry.is_symlink():
            inside = Path(os.path.realpath(entry)).is_relative_to(os.path.realpath(self.path))
            return None if inside else "a symlink that leads out of the store"
        if not path.isascii() and files.printable(path) != path:
            return "its name is not UTF-8"
        if entry.is_file():
            listing.stats[path] = entry.stat()
        return None


def _drop_hard_links(stats: dict[str, os.stat_result]) -> None:
    """Keep one name for each physical file."""
    seen = set()
    for path in sorted(path for path, stat in stats.items() if stat.st_nlink > 1):
        identity = stats[path].st_dev, stats[path].st_ino
        if identity in seen:
            del stats[path]
        seen.add(identity)
