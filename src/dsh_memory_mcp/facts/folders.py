"""Discovery: the folders that hold facts, and the files in them."""

import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from dsh_memory_mcp.base import files, git, home
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.base.projects import Project

SUFFIX = ".remember.jsonl"
NAME = "lmemory"
LEGACY_NAME = "memory"
_NAMES = (LEGACY_NAME, NAME)


@dataclass(frozen=True)
class Folder:
    path: Path
    layer: str
    rules_only: bool = field(default=False, compare=False)  # of a repository in which the open one is nested

    @property
    def project(self) -> Path | None:
        return self.path.parent.parent if self.layer == "project" else None

    @property
    def checkout(self) -> Path | None:
        """The git repository that may share these files. People keep their home, or just their facts, in one too."""
        above = [self.project] if self.project else [self.path, *self.path.parents]
        return next(filter(git.is_repository, above), None)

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


def visible(project: Project | None) -> list[Folder]:
    """Every folder that a project reads, in the plugin's order: user, project, then global."""
    own, enclosing = ((project.root, project.folder), tuple(project.enclosing)) if project else ((), ())
    return distinct(_spelled((home.agents(), home.dsh()), own, enclosing, shared()))


@lru_cache(maxsize=32)  # making a path costs more than asking the disk about it
def _spelled(homes: tuple[Path, ...], own: tuple[Path, ...], enclosing: tuple[Path, ...], last: Folder) -> list[Folder]:
    return [
        *(Folder(parent / name, "user") for parent in homes for name in _NAMES),
        *(folder for checkout in dict.fromkeys(own) for folder in inside(checkout)),
        *(replace(folder, rules_only=True) for outer in enclosing for folder in inside(outer)),
        last,
    ]


def inside(checkout: Path) -> list[Folder]:
    return [Folder(checkout / parent / name, "project") for parent in (".agents", ".dsh") for name in _NAMES]


def holding(file: Path) -> Folder:
    """The folder of a fact file, from its path alone."""
    return next((folder for folder in visible(None) if folder.path == file.parent), Folder(file.parent, "project"))


def distinct(folders: list[Folder]) -> list[Folder]:
    """Without those that are another name for an earlier one."""
    by_real_path: dict[str, Folder] = {}
    for folder, real in zip(folders, files.real_paths(each.path for each in folders), strict=True):
        by_real_path.setdefault(real, folder)
    return list(by_real_path.values())
