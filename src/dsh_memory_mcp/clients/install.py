"""Put the server and the hooks into clients' config files, take them out, or see whether they are there."""

import codecs
import difflib
import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from dsh_memory_mcp.base import clock, files, home
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound
from dsh_memory_mcp.clients import edits, known
from dsh_memory_mcp.clients.known import Client, Environ
from dsh_memory_mcp.memory import Memory, capture

Edit = Callable[[str], str]

# Where uvx and `pipx run` keep their environments, wherever the cache itself lies.
_THROWAWAY = re.compile(r"(?i)/(?:archive|environments)-v\d+/|/(?:\.?cache|pipx)/[0-9a-f]{15}/")
_BRIDGE = "@deepseek-ai/dsh-hooks-claude-code"
_WITHOUT_BRIDGE = (
    "This release of it runs no hooks, so rules and reminders will not arrive unasked. Update it, or run\n"
    f"  dsh plugin --profile web add {_BRIDGE} @deepseek-ai/dsh-hook-protocol\n"
    "and then install again."
)


@dataclass(frozen=True)
class ConfigChange:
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
    changes: list[ConfigChange]
    captures: str
    advice: str
    lacking: str  # what the client still needs, and how to get it


@dataclass(frozen=True)
class DeadEntry:
    """It starts a program that is no longer there. `lmemory install` mends it."""

    file: Path
    program: str


@dataclass(frozen=True)
class Connection:
    client: str
    title: str
    connected: bool  # it has our server, and no dead entry
    has_hooks: bool
    dead: list[DeadEntry]
    unreadable: list[Path]  # config files
    last_hook: str | None  # when its hook last ran


def chosen(memory: Memory, names: list[str], *, remove: bool = False) -> list[Client]:
    """The named clients, else those that have been used on this machine. Refuses before any file changes."""
    environ = memory.settings.environ
    if not remove and _THROWAWAY.search((program := known.program("dsh-memory-mcp", environ)).as_posix()):
        raise Invalid(
            f"{program} lies in the cache of uvx or `pipx run`, and vanishes when that is pruned; nothing changed. "
            "Install the package with `uv tool install` or `pipx install`, then run `lmemory install` from there."
        )
    if found := [known.client(name, environ) for name in names] or _in_use(environ):
        return found
    choices = ", ".join(each.name for each in known.everyone(environ))
    raise NotFound(f"No client was found in your home folder; nothing changed. Name one of: {choices}.")


def configure(memory: Memory, client: Client, *, remove: bool = False, dry_run: bool = False) -> Installed:
    environ = memory.settings.environ
    servers, hooks = _entries(client, environ)
    lacks_bridge = isinstance(servers, edits.HarnessPlugins) and not servers.bridge
    places: list[tuple[Path, edits.Entries]] = [(client.servers_file, servers)]
    if client.hooks_file and (remove or not lacks_bridge):
        places.append((client.hooks_file, hooks))
    earlier = {}
    with suppress(Failure):  # the edit will tell what is wrong with the file
        earlier = servers.variables(_text(client.servers_file))
    plan: dict[Path, list[Edit]] = {}
    for file, entries in places:
        edit = entries.remove if remove else partial(entries.add, launch=known.launch(client, environ, earlier))
        plan.setdefault(file, []).append(edit)
    captures = client.captures
    if not memory.settings.capture or capture.doubt_about_settings(memory):
        captures = f"nothing, because {capture.refusal(memory)}"
    return Installed(
        client=client.name,
        title=client.title,
        changes=[_apply(file, steps, dry_run) for file, steps in plan.items()],
        captures=captures,
        advice=client.advice,
        lacking=_WITHOUT_BRIDGE if lacks_bridge and not remove else "",
    )


def connections(memory: Memory) -> list[Connection]:
    """One for each client that has been used on this machine."""
    return [_connection(client, memory.settings.environ) for client in _in_use(memory.settings.environ)]


def is_behind(memory: Memory, name: str) -> bool:
    """Whether installing again would give a connected client other hooks, as after an upgrade."""
    client = known.client(name, memory.settings.environ)
    changes = configure(memory, client, dry_run=True).changes
    return any(each.file == client.hooks_file and each.outcome == "would change" for each in changes)


def layering_rule(memory: Memory, *, remove: bool = False, dry_run: bool = False) -> ConfigChange:
    project, block = memory.require_project().folder, edits.MARKDOWN_BLOCK
    edit = block.remove if remove else partial(block.put, content=edits.LAYERING_RULE)
    return _apply(files.confine(project, project / "AGENTS.md"), [edit], dry_run)


def lacks_layering_rule(memory: Memory) -> bool:
    text = (memory.project and files.read(memory.project.folder / "AGENTS.md")) or b""
    return known.SERVER_NAME.encode() not in text


def _in_use(environ: Environ) -> list[Client]:
    return [each for each in known.everyone(environ) if each.folder.is_dir() or each.servers_file.exists()]


def _entries(client: Client, environ: Environ) -> tuple[edits.Servers, edits.Entries]:
    """For the client's file of servers, and for its file of hooks."""
    hooks = edits.OpenCodePlugin() if client.name == "opencode" else edits.Hooks(client)
    if client.name == "dsh":
        return edits.HarnessPlugins(client, _harness_bridge(client.folder, environ)), hooks
    return edits.CodexServers(client) if client.name == "codex" else edits.Servers(client), hooks


def _harness_bridge(profiles: Path, environ: Environ) -> str | None:
    """How a patch names the plugin that runs hooks. Early releases lack it, and do not start if it cannot be found."""
    program = shutil.which("dsh", path=environ.get("PATH"))
    folders = [profiles, *(Path(program).resolve().parents if program else ())]
    folders += [folder / "node_modules/@deepseek-ai/dsh" for folder in folders]
    installed = [folder for folder in folders if (folder / "node_modules/@deepseek-ai/dsh-mcp-client").exists()]
    # Its name finds it from every profile only if it is one of the harness's own dependencies.
    shipped = any(
        _BRIDGE.encode() in (files.read(each / "package.json") or b"") for each in folders if each.name == "dsh"
    )
    if shipped or not installed or (profiles / "node_modules" / _BRIDGE).exists():
        return _BRIDGE
    copies = (
        folder / "node_modules" / _BRIDGE / "lib/index.js" for folder in [*files.matching(profiles, "*"), *installed]
    )
    return next((copy.as_uri() for copy in copies if copy.exists()), None)


def _connection(client: Client, environ: Environ) -> Connection:
    unreadable = set[Path]()

    def programs(file: Path | None, entries: edits.Entries) -> list[tuple[Path, str]]:
        if file:
            try:
                return [(file, program) for program in entries.programs(_text(file))]
            except Failure:
                unreadable.add(file)
        return []

    servers, hooks = map(programs, (client.servers_file, client.hooks_file), _entries(client, environ))
    # A bare name is looked up on the client's PATH, which we cannot know.
    dead = [
        DeadEntry(file, program)
        for file, program in dict.fromkeys(servers + hooks)
        if Path(program).is_absolute() and not shutil.which(program)
    ]
    last_hook = None
    with suppress(OSError):
        last_hook = clock.stamp((home.cache() / "last-call" / client.name).stat().st_mtime_ns // 1_000_000)
    return Connection(
        client=client.name,
        title=client.title,
        connected=bool(servers) and not dead,
        has_hooks=bool(hooks),
        dead=dead,
        unreadable=sorted(unreadable),
        last_hook=last_hook,
    )


def _text(file: Path) -> str:
    return files.decode(files.read(file) or b"")


def _apply(file: Path, steps: list[Edit], dry_run: bool) -> ConfigChange:
    def edited(text: str) -> str:
        return reduce(lambda so_far, step: step(so_far), steps, text)

    def change(old: bytes | None) -> bytes:
        bom = codecs.BOM_UTF8 if (old or b"").startswith(codecs.BOM_UTF8) else b""
        return bom + edited(files.decode(old or b"")).encode()

    target = Path(os.path.realpath(file))  # a link into a dotfiles repository stays a link
    try:
        old = files.read(target)
        if (new := change(old)) == (old or b""):
            return ConfigChange(file, "unchanged")
        if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200):
            raise Invalid("read-only")
        if dry_run:
            return ConfigChange(file, "would change", diff=_diff(old or b"", new))
        backup = None if old is None else _back_up(file, old)
        files.edit(target, change)
        if not new and file.suffix == ".js":  # an empty plugin would still be loaded
            files.remove(file)
    except NotFound:
        raise
    except Failure as error:
        problem = f"It is {error}." if isinstance(error, Invalid) else str(error)
        return ConfigChange(file, "left alone", problem=problem, paste=edited(""))
    return ConfigChange(file, "changed", backup)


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
