"""Who is calling, and about which project."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
from anyio import to_thread
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from dsh_memory_mcp.base import projects
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.memory import Caller, Memory, collections

Context = ServerRequestContext[Any]

# One process of DeepSeek Harness serves every session, so its working directory says nothing.
_SERVES_MANY_FOLDERS = re.compile(r"\bdsh\b|deepseek.?harness", re.IGNORECASE)
_ROOTS_TIMEOUT_SECONDS = 3


class RootsNeeded(Exception):
    """A modern client must be asked for its roots, and then sends the request again."""

    result = types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})


@dataclass(frozen=True)
class Callers:
    project: Path | None = None  # from --project
    remote: bool = False

    async def open(
        self,
        context: Context,
        project: str | None = None,
        answers: types.InputResponses | None = None,
        *,
        may_ask: bool = True,
    ) -> Memory:
        """The tool's `project`, else --project, else the client's hint, else the working directory."""
        info = context.session.client_params
        client = info.client_info.name[:80] if info else "unknown client"
        if self.remote:  # in a thread, because one slow disk must not hold up every client
            return await to_thread.run_sync(
                lambda: Memory.open(Caller(client, self._allowed(project) if project else self.project))
            )
        if project or self.project:
            return Memory.open(Caller(client, project or self.project))
        hint = _environment_hint() or await _first_root(context, answers, may_ask)
        return Memory.open(
            Caller(client, hint or (None if _SERVES_MANY_FOLDERS.search(client) else _working_directory()))
        )

    def local(self) -> Memory:
        """For work that no client asked for."""
        folder = self.project or (None if self.remote else _environment_hint() or _working_directory())
        return Memory.open(Caller("server", folder))

    def _allowed(self, project: str) -> Path:
        """A remote caller reaches only what the owner gave or registered, and learns nothing of other paths."""
        known = {*filter(None, [self.project]), *collections.project_folders()}
        # Before the disk is asked: `..` would tell which folders exist, and Windows logs in to any share it is given.
        path = Path(os.path.normpath(project))
        if path.anchor in {each.anchor for each in known}:
            with suppress(Invalid):
                if (found := projects.at(path)) and found.root in known:
                    return found.folder
        raise Invalid(
            f"{project!r:.200} is not a project of this server; nothing changed. "
            "Its owner can add one with --project or `lmemory collections add`."
        )


def _environment_hint() -> str | None:
    hints = (os.environ.get("CLAUDE_PROJECT_DIR", ""), os.environ.get("WORKSPACE_FOLDER_PATHS", "").split(",")[0])
    return next((hint for hint in hints if hint and Path(hint).is_dir()), None)


def _working_directory() -> Path | None:
    with suppress(FileNotFoundError):
        return Path.cwd()
    return None


async def _first_root(context: Context, answers: types.InputResponses | None, may_ask: bool) -> str | None:
    capabilities = context.session.client_capabilities
    if not capabilities or capabilities.roots is None:
        return None
    answer = (answers or {}).get("roots")
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        with anyio.move_on_after(_ROOTS_TIMEOUT_SECONDS), suppress(MCPError, ValueError):
            answer = await context.session.send_request(types.ListRootsRequest(), types.ListRootsResult)
    elif answers is None and may_ask:
        raise RootsNeeded
    roots = answer.roots if isinstance(answer, types.ListRootsResult) else []
    folders = (url2pathname(urlsplit(str(root.uri)).path) for root in roots)
    return next((folder for folder in folders if Path(folder).is_dir()), None)
