"""Put the server and the hooks into clients' config files, or take them out."""

import codecs
import difflib
import os
import secrets
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound
from dsh_memory_mcp.clients import edits, known, launch
from dsh_memory_mcp.clients.edits import Edit
from dsh_memory_mcp.clients.known import Client
from dsh_memory_mcp.memory import Memory, capture

_SERVER_EDITS = {
    ".json": (edits.add_json_server, edits.remove_json_server),
    ".toml": (edits.add_toml_server, edits.remove_toml_server),
    ".yml": (edits.add_dsh_plugins, edits.remove_dsh_plugins),
}


@dataclass(frozen=True)
class Change:
    file: Path
    outcome: str  # "changed", "unchanged", "would change" or "left alone"
    backup: Path | None = None
    diff: str = ""  # of a dry run
    problem: str = ""
    paste: str = ""  # what the user can add by hand


@dataclass(frozen=True)
class Installed:
    client: str
    title: str
    changes: list[Change]
    captures: str
    advice: str


def chosen(names: list[str], *, remove: bool = False) -> list[Client]:
    """The named clients, else those that have been used on this machine. Refuses before any file changes."""
    if not remove:
        launch.require_lasting()
    if names:
        return [known.client(name) for name in names]
    if found := [each for each in known.everyone() if each.folder.is_dir() or each.servers_file.exists()]:
        return found
    choices = ", ".join(each.name for each in known.everyone())
    raise NotFound(f"No client was found in your home folder; nothing changed. Name one of: {choices}.")


def configure(memory: Memory, client: Client, *, remove: bool = False, dry_run: bool = False) -> Installed:
    plan: dict[Path, list[Edit]] = {
        client.servers_file: [partial(_SERVER_EDITS[client.servers_file.suffix][remove], client)]
    }
    captures = client.captures
    if client.name == "dsh" and not remove and not edits.dsh_has_hooks(client):
        captures = "only what the agent passes to memory_capture; for hooks, update it and install again"
    elif client.hooks_file:
        plan.setdefault(client.hooks_file, []).append(
            partial(edits.remove_hooks if remove else edits.add_hooks, client)
        )
    if not memory.settings.capture or capture.doubt_about_settings(memory):
        captures = f"nothing, because {capture.refusal(memory)}"
    changes = [_apply(file, steps, dry_run) for file, steps in plan.items()]
    return Installed(client.name, client.title, changes, captures, client.advice)


def layering_rule(memory: Memory, *, remove: bool = False, dry_run: bool = False) -> Change:
    project = memory.require_project().folder
    edit = edits.remove_layering_rule if remove else edits.add_layering_rule
    return _apply(files.confine(project, project / "AGENTS.md"), [edit], dry_run)


def lacks_layering_rule(memory: Memory) -> bool:
    text = (memory.project and files.read(memory.project.folder / "AGENTS.md")) or b""
    return known.SERVER_NAME.encode() not in text


def _apply(file: Path, steps: list[Edit], dry_run: bool) -> Change:
    def edited(text: str) -> str:
        return reduce(lambda so_far, step: step(so_far), steps, text)

    def change(old: bytes | None) -> bytes:
        bom = codecs.BOM_UTF8 if (old or b"").startswith(codecs.BOM_UTF8) else b""
        return bom + edited(files.decode(old or b"")).encode()

    target = Path(os.path.realpath(file))  # a link into a dotfiles repository stays a link
    try:
        old = files.read(target)
        if (new := change(old)) == (old or b""):
            return Change(file, "unchanged")
        if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200):
            raise Invalid("read-only")
        if dry_run:
            return Change(file, "would change", diff=_diff(old or b"", new))
        backup = None if old is None else _back_up(file, old)
        files.edit(target, change)
    except NotFound:
        raise
    except Failure as error:
        problem = f"It is {error}." if isinstance(error, Invalid) else str(error)
        return Change(file, "left alone", problem=problem, paste=edited(""))
    return Change(file, "changed", backup)


def _back_up(file: Path, data: bytes) -> Path:
    """Into the owner-only folder: config files hold keys."""
    moment = clock.stamp(clock.now())[:19].replace(":", "")
    backup = home.private() / "backups" / f"{file.name.lstrip('.')}.{moment}-{secrets.token_hex(2)}.bak"
    files.replace(backup, data)
    return backup


def _diff(old: bytes, new: bytes) -> str:
    """Without the lines around a change, which may hold keys."""
    lines = difflib.unified_diff(files.decode(old).splitlines(), files.decode(new).splitlines(), n=0, lineterm="")
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))
