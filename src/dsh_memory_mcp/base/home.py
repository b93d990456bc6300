"""Where things live, and which project a folder belongs to."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from dsh_memory_mcp.base.errors import Invalid


def dsh() -> Path:
    return _from_environment("DSH_HOME", "~/.dsh")


def agents() -> Path:
    return _from_environment("DSH_AGENTS_HOME", "~/.agents")


def private() -> Path:
    """Settings, the key, the token, history, the log and the writers' lock."""
    return dsh() / "memory-mcp"


def cache() -> Path:
    """The index and its locks. Safe to delete at any moment."""
    return dsh() / "cache"


def drafts() -> Path:
    """Work in progress that may quote memory. Every erasure empties it."""
    return private() / "drafts"


def project_of(folder: str | Path) -> Path | None:
    """The repository that holds `folder`, else the folder itself. The home folder is no project."""
    if not os.path.isdir(os.path.expanduser(folder)):  # noqa: PTH111, PTH112 (these never raise)
        raise Invalid(f"The project {str(folder)!r:.200} is not a folder; nothing changed. Give its absolute path.")
    start = Path(folder).expanduser().resolve()
    user_home = Path.home().resolve()
    for candidate in (start, *start.parents):
        if candidate == user_home:
            break
        if (candidate / ".git").exists():
            return candidate
    return None if start in (user_home, start.parent) else start


def project_mark(value: object) -> str | None:
    """The project that a stored `project` key names. Vaults use that key for labels too, so only a path counts."""
    if not isinstance(value, str) or "\0" in value:
        return None
    path = os.path.expanduser(value.strip())  # noqa: PTH111
    if Path(path).is_absolute():
        return os.path.realpath(path)
    from_another_system = PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()
    return path if from_another_system else None


def _from_environment(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable, "").strip() or default).expanduser().absolute()
