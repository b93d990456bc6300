"""The few things that we ask git. None of them changes a repository."""

import subprocess
from contextlib import suppress
from pathlib import Path


def is_repository(project: Path) -> bool:
    return (project / ".git").exists()


def head(project: Path) -> bytes:
    """The commit and branch that are checked out. Empty when git is missing or refuses."""
    return _ask(project, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")


def is_committed(path: Path) -> bool:
    return bool(_ask(path.parent, "ls-tree", "HEAD", "--", path.name))


def _ask(folder: Path, *arguments: str) -> bytes:
    command = ["git", "-C", str(folder), *arguments]
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False).stdout
    return b""
