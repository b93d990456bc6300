"""Serve MCP over Streamable HTTP and SSE."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from anyio import to_thread
from mcp.server.runner import serve_dual_era_loop
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from dsh_memory_mcp.base import web
from dsh_memory_mcp.server.app import MemoryServer
from dsh_memory_mcp.server.bearer import RequireToken
from dsh_memory_mcp.server.lanes import Lanes

PATHS = {"http": ("/mcp", "/sse"), "sse": ("/sse",)}

_MESSAGES = "/messages/"
# A write that waits for the lock holds a thread. With the default 40, searches would queue behind such writes.
_THREADS = 256


def application(server: MemoryServer, transport: str, token: str, names: Iterable[str] = ()) -> ASGIApp:
    """The guards wrap the router, so that no route, present or future, lies outside them."""
    server.middleware.append(Lanes())
    sessions = StreamableHTTPSessionManager(server, max_request_body_size=web.MAX_BODY)
    events = _Events(server)
    routes: list[BaseRoute] = [Route("/sse", events, methods=["GET"]), Mount(_MESSAGES, events.sse.handle_post_message)]
    if "/mcp" in PATHS[transport]:
        routes.append(Route("/mcp", StreamableHTTPASGIApp(sessions)))

    @asynccontextmanager
    async def running(_: Starlette) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = _THREADS
        async with sessions.run():  # starts the server's upkeep too, once for both transports
            yield

    return web.SameSite(RequireToken(Starlette(routes=routes, lifespan=running), token), names)


class _Events:
    """One SSE connection after another. Not `Server.run`, which would start and stop the upkeep with each."""

    def __init__(self, server: MemoryServer) -> None:
        self._server = server
        self.sse = SseServerTransport(_MESSAGES, max_request_body_size=web.MAX_BODY)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.sse.connect_sse(scope, receive, send) as (incoming, outgoing):
            await serve_dual_era_loop(self._server, incoming, outgoing, lifespan_state=None)
