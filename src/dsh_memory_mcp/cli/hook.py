"""`lmemory hook`: what a client runs at the moments of a conversation."""

import os
import sys
from pathlib import Path

import click

from dsh_memory_mcp.clients import hooks
from dsh_memory_mcp.memory import Caller


class _NeverFailing(click.Command):
    """Exit code 2, which bad arguments would give, makes a client drop the user's prompt."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            click.echo(f"The memory hook did nothing: {error.format_message()} Run `lmemory install` again.", err=True)
            ctx.exit(0)


@click.command(cls=_NeverFailing)
@click.argument("client", required=False)
@click.option("--env", type=(str, str), multiple=True, metavar="NAME VALUE", help="Set a variable such as DSH_HOME.")
@click.option(
    "--deadline",
    type=click.FloatRange(0, 3600),
    default=3,
    envvar="DSH_MEMORY_HOOK_DEADLINE",
    show_default=True,
    help="Seconds after which the hook gives up.",
)
def hook(client: str | None, env: tuple[tuple[str, str], ...], deadline: float) -> None:
    """Answer a client's hook: JSON on stdin, JSON on stdout. Always exits with 0."""
    os.environ.update({name: value for name, value in env if name.startswith("DSH_")})
    # Unbuffered: Python aborts at exit if a thread still waits inside the buffer.
    outcome = hooks.run(
        lambda: getattr(sys.stdin.buffer, "raw", sys.stdin.buffer).read(), client, Caller("hook", Path.cwd()), deadline
    )
    if outcome.stdout:
        click.echo(outcome.stdout)
    if outcome.stderr:
        click.echo(outcome.stderr, err=True)
