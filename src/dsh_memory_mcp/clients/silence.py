"""Clients that have stopped calling, and the two things to do about one: connect it again, or ignore it."""

from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Conflict, Invalid
from dsh_memory_mcp.clients import install
from dsh_memory_mcp.clients.install import Connection
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.memory.edits import Undo

_SILENT_DAYS = 7


@dataclass(frozen=True)
class Silence:
    connection: Connection
    cause: str  # "dead", "unreadable", "disconnected" or "silent"


def listing(memory: Memory) -> list[Silence]:
    ignored = files.read_object(_ignored_file())
    heeded = (each for each in install.connections(memory) if ignored.get(each.client) != _state(each))
    return [Silence(each, cause) for each in heeded if (cause := _cause(memory, each))]


def ignore(memory: Memory, client: str) -> Undo:
    """Until the client calls again, or its entries change."""
    _keep_ignored(client, next((_state(each) for each in install.connections(memory) if each.client == client), None))
    return lambda: _keep_ignored(client, None)


def connect(memory: Memory, client: str) -> tuple[install.Installed, Undo | None]:
    installed = install.configure(memory, install.chosen(memory, [client])[0])
    by_hand = f"`lmemory install {installed.client}` shows what to add by hand."
    refusals = [f"{each.file} was left alone. {each.problem} {by_hand}" for each in installed.changes if each.problem]
    written = {each: files.read(each.file) for each in installed.changes if each.outcome == "changed"}
    if refusals and not written:
        raise Invalid(refusals[0])
    for notice in filter(None, [*refusals, installed.lacking, installed.advice]):
        memory.notify(notice)

    def undo() -> None:
        if changed := [each.file for each, data in written.items() if files.read(each.file) != data]:
            raise Conflict(f"{changed[0]} has changed again since then; nothing was undone.")
        for each in written:
            _put_back(each.file.resolve(), each.backup)

    return installed, undo if written else None


def _cause(memory: Memory, connection: Connection) -> str | None:
    last_call = clock.parse(connection.last_hook, memory.zone)
    causes = {
        "dead": connection.dead,
        "unreadable": last_call and connection.unreadable,
        "disconnected": last_call and not (connection.connected and connection.has_hooks),
        "silent": last_call and clock.now() - last_call > _SILENT_DAYS * clock.DAY,
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def _put_back(file: Path, backup: Path | None) -> None:
    if backup:
        files.edit(file, lambda _: backup.read_bytes())
    else:
        files.remove(file)


def _state(connection: Connection) -> str:
    return files.digest(repr(connection))


def _keep_ignored(client: str, state: str | None) -> None:
    with files.write_lock():
        files.replace(_ignored_file(), files.json_file(files.read_object(_ignored_file()) | {client: state}))


def _ignored_file() -> Path:
    return home.private() / "ignored-clients.json"
