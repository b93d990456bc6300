"""`lmemory`: the same memory, for people."""

import io
import sys
from importlib import import_module

import click

from dsh_memory_mcp import __version__

# Each command by the module that defines it. A module loads only when needed, because hooks must start fast.
_MODULES = {
    "finding": ("remember", "update", "delete", "query", "search"),
    "upkeep": ("status", "stats", "index", "catalog", "config"),
    "safety": ("history", "restore", "erase", "relocate", "doctor"),
    "clients": ("install", "import"),
    "hook": ("hook",),
    "model_jobs": ("dream", "review", "extract", "team", "usage", "pricing"),
    "sharing": ("global", "collections"),
    "ui": ("ui",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*(name for names in _MODULES.values() for name in names), "help"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _MODULES.items():
            if cmd_name in names:
                defined = vars(import_module(f"{__package__}.{module}")).values()
                return next(each for each in defined if isinstance(each, click.Command) and each.name == cmd_name)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def lmemory() -> None:
    """Long-term memory for coding agents: facts, notes and dialog, in plain files."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")  # a Windows code page cannot hold all of memory


@lmemory.command("help")
@click.argument("command", required=False)
@click.pass_context
def show_help(context: click.Context, command: str | None) -> None:
    """Show the commands, or one command's options."""
    root = context.find_root()
    chosen = lmemory.get_command(root, command) if command else None
    if command and not chosen:
        raise click.UsageError(
            f"There is no command {command!r}. Use one of: {', '.join(lmemory.list_commands(root))}."
        )
    click.echo((click.Context(chosen, root, command) if chosen else root).get_help())
