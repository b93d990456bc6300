"""A user's home, and an agent that talks to the server through the SDK's own client."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner
from mcp import Client, StdioServerParameters, types

from dsh_memory_mcp.cli.commands import lmemory
from dsh_memory_mcp.server.app import MemoryServer
from dsh_memory_mcp.server.callers import Callers

SAMPLES = Path(__file__).parent / "samples"
TEAM = json.loads((Path(__file__).parent / "data" / "team-a.json").read_bytes())
FACT_FILE = "2026-08-14.lessons.remember.jsonl"


class Home:
    def __init__(self, path):
        self.path = path
        self.dsh = path / ".dsh"
        self.facts = self.dsh / "lmemory"
        self.notes = self.dsh / "memory"
        self.project = self.add_project("shop")

    def add_project(self, name):
        project = self.path / name
        project.mkdir(parents=True)
        git(project, "init", "-q", "-b", "main")
        return project

    def write(self, path, content):
        """A relative path lies in the workspace."""
        path = self.notes / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_rows(self, path, rows):
        return self.write(path, jsonl(rows))

    def write_facts(self, *rows):
        return self.write_rows(self.facts / FACT_FILE, rows)

    def copy_samples(self):
        """The stores that the two plugins wrote."""
        shutil.copytree(SAMPLES / "facts" / "home", self.path, dirs_exist_ok=True)
        shutil.copytree(SAMPLES / "facts" / "shop-api", self.project, dirs_exist_ok=True)
        shutil.copytree(SAMPLES / "notes", self.notes, dirs_exist_ok=True)

    def cli(self, *arguments, stdin=None):
        """Run `lmemory` in this process. The result has `exit_code`, `stdout` and `stderr`."""
        return CliRunner().invoke(lmemory, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    def report(self, *arguments):
        """The JSON of an `lmemory` command that must succeed."""
        result = self.cli(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def residents(self):
        """The process ids of the residents that live, whatever they say of themselves."""
        return [process.pid for process, command in processes_in(self.path).items() if "cli.resident" in command]

    def snapshot(self):
        """The bytes of every file but the server's own cache and private folder."""
        ours = (self.dsh / "cache", self.dsh / "memory-mcp")
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if not any(map(path.is_relative_to, ours))}

    def holding(self, text):
        """Every file under the home that holds the text."""
        return [path for path in self.path.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


class Agent:
    """A blocking MCP client. The server runs in this process, or with `stdio` as the installed command."""

    def __init__(self, *, stdio=False, project=None, name="test-agent", env=None, server=None, **options):
        if stdio:
            arguments = ["--project", str(project)] if project else []
            server = StdioServerParameters(command="dsh-memory-mcp", args=arguments, env=os.environ | (env or {}))
        info = types.Implementation(name=name, version="1")
        self._client = Client(server or MemoryServer(Callers(project)), client_info=info, **options)
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            self.client = stack.enter_context(self.portal.wrap_async_context_manager(self._client))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def request(self, method, /, *arguments, **options):
        """Any method of the SDK's client, such as `list_tools` or `read_resource`."""
        return self.portal.call(partial(getattr(self.client, method), *arguments, **options))

    def call(self, tool, /, **arguments):
        result = self.request("call_tool", tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def refusal(self, tool, /, **arguments):
        """The message of a call that must fail."""
        result = self.request("call_tool", tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text

    def remember(self, entry, **fields):
        return self.call("remember", **{"type": "lessons", "layer": "user", "entry": entry} | fields)

    def recall(self, query, **options):
        return [entry["entry"] for entry in self.call("recall", query=query, **options)["entries"]]

    def search(self, query, **options):
        return self.call("memory_search", query=query, **options)["hits"]

    def paths(self, query, **options):
        return [hit["path"] for hit in self.search(query, **options)]


def fact(entry, **fields):
    """A stored row, with an id derived from its text."""
    return {
        "id": "m-" + hashlib.sha1(entry.encode()).hexdigest()[:10],
        "schemaVersion": 2,
        "createdAt": 1786671066130,
        "type": "lessons",
        "domain": "CodeFacts",
        "scope": "general",
        "layer": "user",
        "entry": entry,
        "entryPoint": "-",
        "references": "-",
    } | fields


def turn(text, role="user", at="2026-03-05T09:00:00.000Z", **fields):
    return {"session_id": "s", "role": role, "at": at, "text": text} | fields


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def processes_in(folder):
    """The command lines of the other live processes whose home lies in the folder, by process."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.environ().get("HOME", "")).is_relative_to(folder):
                found[process] = " ".join(process.cmdline())
    return found


def eventually(condition, seconds=30):
    """Wait for something that happens in the background. The limit is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
