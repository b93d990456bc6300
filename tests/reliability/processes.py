"""A real server process that a test may cap or kill, spoken to in plain JSON-RPC."""

import json
import multiprocessing
import os
import queue
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import dsh_memory_mcp
from dsh_memory_mcp.cli.serve import serve

HANG_SECONDS = 180  # only there to end a failing run
_PRELOADED = ["dsh_memory_mcp.cli.serve", "dsh_memory_mcp.cli.foreground", "dsh_memory_mcp.search.ranking", "filelock"]


class Died(Exception):
    """The server ended before it answered."""


class Refused(Exception):
    """The server answered with an error."""


class Server:
    """`limits` are the system's own, as in `RLIMIT_FSIZE=4096`, which bind root too."""

    def __init__(self, project, env=None, *, forked=False, **limits):
        start = _fork if forked else _spawn
        self.process, self._stdin, self._stdout = start(str(project), os.environ | (env or {}), limits)
        self._lines = queue.Queue()
        self._requests = 0
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        client = {"name": "torture", "version": "1"}
        self.greeting = self.ask(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        )
        self.send({"method": "notifications/initialized"})
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait() if isinstance(self.process, subprocess.Popen) else self.process.join()
        with suppress(OSError):
            self._stdin.close()

    def call(self, tool, /, **arguments):
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return result["structuredContent"]

    def ask(self, method, params=None):
        self._requests += 1
        self.send({"id": self._requests, "method": method, "params": params or {}})
        return self.answer(self._requests)

    def answer(self, request_id):
        while True:
            try:
                line = self._lines.get(timeout=HANG_SECONDS)
            except queue.Empty:
                raise AssertionError(f"the server hangs in request {request_id}") from None
            if not line.endswith(b"\n"):
                raise Died
            message = json.loads(line.decode())
            assert message["jsonrpc"] == "2.0"
            if message.get("id") == request_id:
                if "error" in message:
                    raise Refused(message["error"]["message"])
                return message["result"]

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message, ensure_ascii=False).encode() + b"\n")

    def write(self, line):
        try:
            self._stdin.write(line)
            self._stdin.flush()
        except OSError:
            raise Died from None

    def _read(self):
        with self._stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")


def copy_program(folder):
    """A package that a test may replace. It runs where PYTHONPATH names the folder."""
    return shutil.copytree(Path(dsh_memory_mcp.__file__).parent, folder / "dsh_memory_mcp")


def _spawn(project, env, limits):
    command = [sys.executable, __file__, project, json.dumps(limits)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
    return process, process.stdin, process.stdout


def _fork(project, env, limits):
    """A copy of a process that has done the imports, so that a run's time goes into writing and not into starting."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    (their_input, stdin), (stdout, their_output) = context.Pipe(duplex=False), context.Pipe(duplex=False)
    process = context.Process(target=_serve_on, args=(their_input, their_output, project, env, limits), daemon=True)
    with their_input, their_output, stdin, stdout:
        process.start()
        return process, os.fdopen(os.dup(stdin.fileno()), "wb"), os.fdopen(os.dup(stdout.fileno()), "rb")


def _serve_on(stdin, stdout, project, env, limits):
    os.environ.clear()
    os.environ.update(env)
    os.dup2(stdin.fileno(), 0)
    os.dup2(stdout.fileno(), 1)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    _serve(project, limits)


def _serve(project, limits):
    for name, limit in limits.items():
        import resource  # POSIX only

        resource.setrlimit(getattr(resource, name), (limit, limit))
    serve(["--project", project])


if __name__ == "__main__":
    _serve(sys.argv[1], json.loads(sys.argv[2]))
