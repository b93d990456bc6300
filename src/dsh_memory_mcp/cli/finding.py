"""Commands that store and change a fact, and find things again."""

import textwrap
from typing import Any

import click

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.cli.console import Command, Report, reports
from dsh_memory_mcp.facts.record import DOMAINS, LAYERS, TYPES
from dsh_memory_mcp.memory import Memory, brief, edits, facts, search
from dsh_memory_mcp.memory.currency import Served
from dsh_memory_mcp.provider import team
from dsh_memory_mcp.search.view import StoredFact

_TYPE = click.Choice(TYPES, case_sensitive=False)


def fact_fields(command: Command) -> Command:
    options = [
        click.option("--cues", help="When it will be needed, in other words; separate phrases with ';'."),
        click.option("--domain", help=f"One of: {', '.join(DOMAINS)}."),
        click.option("--scope", help="The module that it affects."),
        click.option("--entry-point", metavar="PATH"),
        click.option("--references", metavar="PATH"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _period(command: Command) -> Command:
    since = click.option("--since", metavar="DATE", help="YYYY-MM-DD, or a phrase such as 'last week'.")
    return since(click.option("--until", metavar="DATE", help="The last day that counts.")(command))


@click.command()
@click.argument("entry")
@click.option("--type", type=_TYPE, default="rules", show_default=True, help="A preference, or a pitfall.")
@click.option(
    "--layer",
    type=click.Choice(["user", "project"], case_sensitive=False),
    required=True,
    help="Project facts get committed.",
)
@fact_fields
@reports
def remember(memory: Memory, entry: str, type: str, layer: str, **fields: str | None) -> Report:
    """Store a rule or a lesson."""
    done = facts.remember(memory, facts.draft(memory, type=type, layer=layer, entry=entry, **fields))
    lines = [f"{'Already stored' if done.duplicate else 'Stored'} as {done.fact.id} in {done.file}"]
    lines += [f"Similar: {fact_line(memory, each)}" for each in done.similar]
    if done.similar:
        outdated = done.similar[0].fact.id if len(done.similar) == 1 else "ID"
        lines.append(f"If this replaces a similar fact, delete that one: lmemory delete {outdated}")
    data = {"id": done.fact.id, "duplicate": done.duplicate, "entry": done.fact.entry, "file": done.file}
    return Report(data | {"similar": [fact_data(each) for each in done.similar]}, "\n".join(lines))


@click.command()
@click.argument("fact_id", metavar="ID")
@click.argument("entry", required=False)
@fact_fields
@reports
def update(memory: Memory, fact_id: str, **fields: str | None) -> Report:
    """Change a fact's text or other fields. The earlier version stays in history."""
    if all(value is None for value in fields.values()):
        raise click.UsageError("Give the new text, or an option such as --cues; nothing changed.")
    stored = edits.update(memory, fact_id, None, **fields)
    undo = f"To undo its last change: lmemory restore {stored.fact.id}"
    return Report(fact_data(stored), f"{fact_line(memory, stored)}\n{undo}")


@click.command()
@click.argument("fact_id", metavar="ID")
@reports
def delete(memory: Memory, fact_id: str) -> Report:
    """Delete a fact. It stays in history."""
    fact = edits.delete(memory, fact_id)
    text = f"Deleted {fact.id}: {fact.entry}\nTo undo this: lmemory restore {fact.id}"
    return Report({"deleted": True, "id": fact.id}, text)


@click.command()
@click.argument("question", nargs=-1)
@click.option("--limit", type=click.IntRange(min=1), help="Default: recallTopK.")
@click.option("--type", type=_TYPE)
@click.option("--layer", type=click.Choice(LAYERS, case_sensitive=False))
@click.option("--domain")
@click.option("--scope")
@_period
@reports
def query(memory: Memory, question: tuple[str, ...], limit: int | None, **filters: Any) -> Report:
    """Find facts. Without a question, show the standing rules."""
    wanted = search.filter_of(memory, **filters)
    if not question:
        standing = brief.build(memory, wanted)
        return Report(
            {"entries": [fact_data(rule) for rule in standing.rules]}, standing.text or "No rules are stored yet."
        )
    found = search.recall(memory, " ".join(question), wanted, limit, team.ranker(memory))
    text = "\n".join(fact_line(memory, each) for each in found)
    return Report({"entries": [fact_data(each) for each in found]}, text or "No fact fits.")


@click.command("search")
@click.argument("question", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=5, show_default=True)
@_period
@click.option("--all-projects", is_flag=True, help="Also other projects' facts, notes and dialog.")
@click.option("--include-superseded", "superseded", is_flag=True, help="Also notes that others have replaced.")
@click.option("--include-private", "private", is_flag=True, help="Also notes marked private.")
@click.option("--explain", is_flag=True, help="Show what each signal adds to a hit.")
@reports
def search_all(memory: Memory, question: tuple[str, ...], limit: int, explain: bool, **filters: Any) -> Report:
    """Search facts, notes and dialog."""
    hits = search.search(memory, " ".join(question), search.filter_of(memory, **filters), limit)
    blocks = []
    for number, hit in enumerate(hits, 1):
        about = [f"{number}. {hit.path}:{hit.start}-{hit.end} (score {hit.score:.2f})", hit.date, hit.title, hit.id]
        lines = [" · ".join(filter(None, [*about, hit.via and f"via {hit.via}"])), textwrap.indent(hit.text, "   ")]
        if explain:
            lines.append("   why: " + ", ".join(f"{name} {value:+.2f}" for name, value in hit.signals.items()))
        blocks.append("\n".join(lines))
    data = [
        {key: value for key, value in vars(hit).items() if value is not None and (explain or key != "signals")}
        for hit in hits
    ]
    return Report({"hits": data}, "\n\n".join(blocks) or "No relevant memory found.")


def fact_line(memory: Memory, stored: StoredFact) -> str:
    fact = stored.fact
    return f"{fact.id}  {clock.day(fact.created_at, memory.zone)}  {fact.layer} {fact.type}  {fact.entry}"


def fact_data(stored: StoredFact | Served) -> Json:
    return stored.fact.to_row() | {"file": stored.file} | ({"score": stored.score} if stored.score else {})
