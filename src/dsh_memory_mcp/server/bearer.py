"""The bearer token that every request over the network must carry."""

import os
import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from dsh_memory_mcp.base import files, home, web
from dsh_memory_mcp.base.errors import Invalid

VARIABLE = "DSH_MEMORY_TOKEN"


@dataclass(frozen=True)
class RequireToken:
    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_authorized(Headers(scope=scope)):
            await self.app(scope, receive, send)
            return
        text = "The token is missing or wrong; nothing changed. Send the header 'Authorization: Bearer TOKEN'."
        await PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    def _is_authorized(self, headers: Headers) -> bool:
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and web.is_secret(offered.strip(), self.token)


def load() -> tuple[str, str]:
    """The token, and where it is kept. Without the variable, the first server makes one for all."""
    token, source = os.environ.get(VARIABLE, "").strip(), VARIABLE
    if not token:
        path = home.private() / "token"
        stored = files.edit(path, lambda old: old if old and old.strip() else f"{secrets.token_hex(32)}\n".encode())
        token, source = stored.decode("utf-8-sig", errors="replace").strip(), str(path)
    if not re.fullmatch("[!-~]+", token):
        raise Invalid(f"The token in {source} cannot be sent in a header. Use printable ASCII without spaces.")
    return token, source
