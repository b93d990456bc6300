"""The commands of `lmemory` as one group, which runs in the caller's process or in the resident."""

import io
from importlib import import_module

import click

from dsh_memory_mcp import __version__
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.cli import hook, main
from dsh_memory_mcp.cli.console import Terminal
from dsh_memory_mcp.memory import Caller


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*(name for names in main.MODULES.values() for name in names), "help"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in main.MODULES.items():
            if cmd_name in names:
                defined = vars(import_module(f"{__package__}.{module}")).values()
                return next(each for each in defined if isinstance(each, click.Command) and each.name == cmd_name)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def lmemory() -> None:
    """Long-term memory for coding agents: facts, notes and dialog, in plain files."""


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


class _NeverFailing(click.Command):
    """Exit code 2, which bad arguments would give, makes a client drop the user's prompt."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            click.echo(f"The memory hook did nothing: {error.format_message()} Run `lmemory install` again.", err=True)
            ctx.exit(0)


@click.command("hook", cls=_NeverFailing)
@click.argument("client", required=False)
@click.option("--env", type=(str, str), multiple=True, metavar="NAME VALUE", help="Set a variable such as DSH_HOME.")
@click.option(
    "--deadline",
    type=click.FloatRange(0, hook.MAX_DEADLINE_SECONDS),
    default=hook.DEADLINE_SECONDS,
    envvar=hook.DEADLINE_VARIABLE,
    show_default=True,
    help="Seconds after which the hook gives up.",
)
def run_hook(client: str | None, env: tuple[tuple[str, str], ...], deadline: float) -> None:
    """Answer a client's hook: JSON on stdin, JSON on stdout. Always exits with 0."""
    hook.answer(client, dict(env), deadline)


def run_for(arguments: list[str], caller: Caller) -> Json:
    """What an everyday command prints, and its exit code, for a caller in another process."""
    out, err, exit_code = io.StringIO(), io.StringIO(), 0
    try:
        if arguments[0] not in main.READING + main.WRITING:
            raise click.UsageError(f"{arguments[0]!r:.80} does not run in the resident; nothing changed.")
        lmemory.main(arguments, "lmemory", standalone_mode=False, obj=Terminal(caller, out, err))
    except click.ClickException as error:
        error.show(err)
        exit_code = error.exit_code
    except SystemExit:  # the report says that it failed
        exit_code = 1
    return {"stdout": out.getvalue(), "stderr": err.getvalue(), "exitCode": exit_code}
