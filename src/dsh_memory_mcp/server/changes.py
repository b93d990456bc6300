"""Tell clients when a resource changes, whoever changed it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote

import anyio
from anyio import to_thread
from mcp.server.connection import Connection
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ResourcesListChanged, ResourceUpdated

from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.memory import Caller, Memory, Session
from dsh_memory_mcp.server import resources
from dsh_memory_mcp.server.callers import connection_of

_POLL_SECONDS = 1
_PATIENCE_SECONDS = 5


@dataclass
class _Subscriber:
    """A client of the legacy era. Modern ones listen on the bus."""

    session: ServerSession
    uris: set[str] = field(default_factory=set)

    async def tell(self, updated: set[str], list_changed: bool) -> None:
        for uri in [uri for uri in self.uris if quote(unquote(uri), safe=":/") in updated]:
            await self.session.send_resource_updated(uri)
        if list_changed:
            await self.session.send_resource_list_changed()


class Changes:
    """Polls the files, but only of projects whose resources a client has shown interest in."""

    def __init__(self) -> None:
        self.bus = InMemorySubscriptionBus()
        self._seen: dict[Path | None, tuple[Caller, dict[str, str]]] = {}
        self._listeners: dict[Connection, _Subscriber] = {}

    async def watch(self, memory: Memory) -> None:
        if (folder := memory.project.folder if memory.project else None) not in self._seen:
            self._seen[folder] = memory.caller, await to_thread.run_sync(resources.signatures, memory)

    def subscriptions(self, session: ServerSession) -> set[str]:
        """The URIs that a legacy client follows. Asking also signs it up for changes to the list."""
        connection = connection_of(session)
        if connection not in self._listeners:
            self._listeners[connection] = _Subscriber(session)
            connection.exit_stack.callback(self._listeners.pop, connection)
        return self._listeners[connection].uris

    async def run(self) -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            for project, (caller, before) in list(self._seen.items()):
                try:
                    now = await to_thread.run_sync(_signatures, caller)
                except Failure:  # the project is gone
                    del self._seen[project]
                    continue
                self._seen[project] = caller, now
                await self._announce({uri for uri, _ in before.items() ^ now.items()}, before.keys() != now.keys())

    async def _announce(self, updated: set[str], list_changed: bool) -> None:
        for uri in sorted(updated):
            await self.bus.publish(ResourceUpdated(uri=uri))
        if list_changed:
            await self.bus.publish(ResourcesListChanged())
        with anyio.move_on_after(_PATIENCE_SECONDS):  # a client that has stopped reading must not hold up the others
            async with anyio.create_task_group() as tasks:
                for listener in self._listeners.values() if updated else ():
                    tasks.start_soon(listener.tell, updated, list_changed)


def _signatures(caller: Caller) -> dict[str, str]:
    """In a session of its own, which hears the notices that no client would."""
    return resources.signatures(Memory.open(replace(caller, session=Session())))
