"""Tell clients when a resource changes, whoever changed it."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

import anyio
from anyio import to_thread
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ResourcesListChanged, ResourceUpdated

from dsh_memory_mcp.errors import Failure
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.server import resources

_POLL_SECONDS = 1
_MAX_LISTENERS = 500


@dataclass
class _Listener:
    """A client of the legacy era. Modern ones listen on the bus."""

    session: ServerSession
    uris: set[str] = field(default_factory=set)


class Changes:
    """Polls the files, but only of projects whose resources a client has shown interest in."""

    def __init__(self) -> None:
        self.bus = InMemorySubscriptionBus()
        self._seen: dict[Path | None, dict[str, str]] = {}
        self._listeners: dict[int, _Listener] = {}

    async def watch(self, memory: Memory) -> None:
        if memory.project not in self._seen:
            self._seen[memory.project] = await to_thread.run_sync(resources.signatures, memory)

    def subscriptions(self, session: ServerSession) -> set[str]:
        """The URIs that a legacy client follows. Asking also signs it up for changes to the list."""
        if len(self._listeners) > _MAX_LISTENERS:
            del self._listeners[next(iter(self._listeners))]
        # A session object lasts one request; the handshake's parameters last as long as the connection.
        return self._listeners.setdefault(id(session.client_params), _Listener(session)).uris

    async def run(self) -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            for project, before in list(self._seen.items()):
                try:
                    now = await to_thread.run_sync(_signatures, project)
                except Failure:  # the project is gone
                    del self._seen[project]
                    continue
                self._seen[project] = now
                await self._announce({uri for uri, _ in before.items() ^ now.items()}, before.keys() != now.keys())

    async def _announce(self, updated: set[str], list_changed: bool) -> None:
        for uri in sorted(updated):
            await self.bus.publish(ResourceUpdated(uri=uri))
        if list_changed:
            await self.bus.publish(ResourcesListChanged())
        for listener in list(self._listeners.values()):
            with anyio.move_on_after(_POLL_SECONDS):  # one client that has stopped reading must not hold up the others
                for uri in [uri for uri in listener.uris if quote(unquote(uri), safe=":/") in updated]:
                    await listener.session.send_resource_updated(uri)
                if list_changed:
                    await listener.session.send_resource_list_changed()


def _signatures(project: Path | None) -> dict[str, str]:
    return resources.signatures(Memory.open(project, "server"))
