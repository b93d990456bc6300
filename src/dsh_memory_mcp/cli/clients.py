"""Commands that connect clients, and bring in what they already know."""

from dataclasses import asdict
from pathlib import Path
from textwrap import indent

import click

from dsh_memory_mcp.cli.console import Report, counted, progress_bars, reports
from dsh_memory_mcp.clients import edits, importing, install
from dsh_memory_mcp.memory import Memory

_ABOUT_CAPTURE = """\
Dialog is saved on this machine, in {workspace}, without tool output and with secrets masked.
  Turn that off:      lmemory config set capture off
  For some projects:  lmemory config set captureExclude DIR,DIR
  Add past dialog:    lmemory import"""


@click.command("install")
@click.argument("clients", metavar="[CLIENT]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take our entries out again. Memory stays.")
@click.option("--agents-md", is_flag=True, help="Also put the layering rule into the project's AGENTS.md.")
@reports
def install_clients(memory: Memory, clients: tuple[str, ...], dry_run: bool, remove: bool, agents_md: bool) -> Report:
    """Connect clients: the server, and hooks where they have them.

    CLIENT is claude-code, claude-desktop, codex, cursor, vscode, gemini or dsh. Without one, all that are found.
    """
    chosen = install.chosen(list(clients), remove=remove)
    rule = [install.layering_rule(memory, remove=remove, dry_run=dry_run)] if agents_md else []
    results = [install.configure(memory, client, remove=remove, dry_run=dry_run) for client in chosen]
    parts = [_described(each, remove, dry_run) for each in results] + [_change(each) for each in rule]
    if not remove:
        parts.append(_ABOUT_CAPTURE.format(workspace=memory.workspace))
    if not (remove or agents_md) and install.lacks_layering_rule(memory):
        offer = "With --agents-md, this rule goes into the project's AGENTS.md:"
        parts.append(f"{offer}\n\n{indent(edits.LAYERING_RULE.rstrip(), '  ')}")
    changes = [change for each in results for change in each.changes] + rule
    data = {"clients": results, "agentsMd": rule[0] if rule else None}
    return Report(data, "\n\n".join(parts), failed=any(change.problem for change in changes))


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path), required=False)
@click.option("--again", is_flag=True, help="Read transcripts from their start. Erased dialog comes back.")
@reports
def import_history(memory: Memory, path: Path | None, again: bool) -> Report:
    """Import past transcripts of Claude Code and Codex, or a memory.jsonl.

    PATH is a file or a folder. Without it, the two clients' own folders are read.
    """
    with progress_bars() as progress:
        done = importing.run(memory, path and path.expanduser(), progress, again=again)
    turns = f"{counted(done.turns, 'new turn')} in {counted(done.sessions, 'session')}"
    lines = [f"Read {counted(done.files, 'file')}: {turns}, and {counted(done.notes, 'note')}."]
    if done.excluded:
        lines.append(f"{done.excluded} turns were left out, because captureExclude lists their folder.")
    if done.turns or done.notes:
        lines.append("Run `lmemory index` now, or the next search has to index them first.")
    return Report(asdict(done), "\n".join(lines), failed=bool(done.failed))


def _described(result: install.Installed, remove: bool, dry_run: bool) -> str:
    lines = [_change(change) for change in result.changes]
    if not remove:
        lines.append(f"Captured: {result.captures}.")
    if not remove and not dry_run and any(change.outcome == "changed" for change in result.changes):
        lines.append(result.advice)
    return f"{result.title}\n" + indent("\n".join(lines), "  ")


def _change(change: install.Change) -> str:
    details = [change.diff, f"backup: {change.backup}" if change.backup else ""]
    if change.problem:
        by_hand = f"add this by hand:\n{change.paste.rstrip()}" if change.paste else "remove our entries by hand."
        details.append(f"{change.problem} Mend that and run this again, or {by_hand}")
    return "\n".join([f"{change.outcome}: {change.file}", *(indent(each, "  ") for each in details if each)])
