"""`dsh-memory-mcp`: start the server."""

import anyio
import click

from dsh_memory_mcp import __version__, home
from dsh_memory_mcp.cli.console import failing_cleanly
from dsh_memory_mcp.server.app import MemoryServer
from dsh_memory_mcp.server.callers import Callers


@click.command()
@click.option("--transport", type=click.Choice(["stdio"]), default="stdio", show_default=True)
@click.option("--project", type=click.Path(), help="The project of calls that name none.")
@click.version_option(__version__)
def serve(transport: str, project: str | None) -> None:
    """Serve long-term memory to an MCP client."""
    with failing_cleanly():
        root = home.project_of(project) if project else None
    anyio.run(MemoryServer(Callers(root)).serve_stdio)
