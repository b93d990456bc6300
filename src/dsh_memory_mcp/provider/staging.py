"""What a command has shown and a later one may carry out. It quotes memory, so every erasure empties it."""

from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.base.files import Json


def keep(job: str, subject: str, content: Json) -> None:
    files.replace(_path(job, subject), files.json_file(content))


def read(job: str, subject: str) -> Json:
    """Empty when nothing is staged."""
    return files.read_object(_path(job, subject))


def drop(job: str, subject: str) -> None:
    files.remove(_path(job, subject))


def _path(job: str, subject: str) -> Path:
    return home.drafts() / f"{job}-{files.digest(subject)}.json"
