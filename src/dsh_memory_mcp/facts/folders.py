"""Discovery: the folders that hold facts, and the files in them."""

import os
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.base.errors import Invalid

SUFFIX = ".remember.jsonl"
NAME = "lmemory"
LEGACY_NAME = "memory"


@dataclass(frozen=True)
class Folder:
    path: Path
    layer: str

    @property
    def project(self) -> Path | None:
        return self.path.parent.parent if self.layer == "project" else None

    def confined(self) -> Path:
        """A cloned repository may hold any symlink, so a project's folder must really lie inside it."""
        return files.confine(self.project, self.path) if self.project else self.path

    def fact_files(self) -> list[Path]:
        """Regular files only, sorted by name."""
        return [Path(entry.path) for entry in self.entries() if entry.is_file(follow_symlinks=False)]

    def entries(self) -> list[os.DirEntry[str]]:
        """Everything in the folder that is named like a fact file."""
        with files.reporting("list", self.path):
            if not self.path.is_dir():
                return []
            with os.scandir(self.confined()) as listing:
                return sorted((entry for entry in listing if entry.name.endswith(SUFFIX)), key=lambda entry: entry.name)


def user() -> Folder:
    return Folder(home.dsh() / NAME, "user")


def shared() -> Folder:
    """The global layer."""
    return Folder(home.dsh() / NAME / "global", "global")


def of_project(project: Path) -> Folder:
    folder = Folder(project / ".dsh" / NAME, "project")
    if os.path.realpath(folder.path) == os.path.realpath(user().path):
        raise Invalid(f"{project} holds DSH_HOME, so it has no facts of its own; nothing was written. Use layer user.")
    return folder


def visible(project: Path | None) -> list[Folder]:
    """Every folder that a project reads, in the plugin's order: user, project, then global."""
    parents = [(home.agents(), "user"), (home.dsh(), "user")]
    if project:
        parents += [(project / ".agents", "project"), (project / ".dsh", "project")]
    folders = [Folder(parent / name, layer) for parent, layer in parents for name in (LEGACY_NAME, NAME)]
    return distinct([*folders, shared()])


def holding(file: Path) -> Folder:
    """The folder of a fact file, from its path alone."""
    return next((folder for folder in visible(None) if folder.path == file.parent), Folder(file.parent, "project"))


def distinct(folders: list[Folder]) -> list[Folder]:
    """Without those that are another name for an earlier one."""
    by_real_path: dict[str, Folder] = {}
    for folder in folders:
        by_real_path.setdefault(os.path.realpath(folder.path), folder)
    return list(by_real_path.values())
