"""Collections: the registered fact folders, and packs."""

from pathlib import Path

from starlette.responses import Response

from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.memory import collections
from dsh_memory_mcp.memory.global_layer import Imported
from dsh_memory_mcp.panel.visit import Visit, action, page

_SKIPPED_NAMED = 10


@page("/collections")
def listing(visit: Visit) -> Response:
    return _render(visit, None)


@action("add", "/collections")
def add(visit: Visit) -> Response:
    added = collections.add(visit.memory, visit.sent("folder"))
    return visit.done(visit.say("Added {path}.", path=added.root))


@action("forget", "/collections")
def forget(visit: Visit) -> Response:
    collections.forget(visit.memory, visit.sent("root"))
    # Without the chosen project, which may be the one that has just gone.
    return visit.done(visit.say("Forgotten. Its files are untouched."), visit.url("/collections", project=""))


@action("export", "/collections")
def export(visit: Visit) -> Response:
    pack = collections.export(visit.memory, roots=visit.sent("root").splitlines())
    return visit.done(visit.say("Exported to {path}.", path=pack.path))


@action("preview", "/collections")
def preview(visit: Visit) -> Response:
    return _render(visit, _import(visit, dry_run=True))


@action("import", "/collections")
def import_pack(visit: Visit) -> Response:
    results = [each.result for each in _import(visit, dry_run=False)]
    return imported(visit, results)


def imported(visit: Visit, results: list[Imported]) -> Response:
    skipped = [row for result in results for row in result.skipped]
    for row in skipped[:_SKIPPED_NAMED]:
        visit.memory.notify(f"{row['entry']:.80}: {row['reason']}")
    message = visit.say(
        "Imported: {imported}. Already stored: {duplicates}. Skipped: {skipped}.",
        imported=sum(result.imported for result in results),
        duplicates=sum(result.duplicates for result in results),
        skipped=len(skipped),
    )
    return visit.done(message)


def _render(visit: Visit, preview: list[collections.Unpacked] | None) -> Response:
    return visit.render("collections.html", collections=collections.listing(visit.memory), preview=preview)


def _import(visit: Visit, dry_run: bool) -> list[collections.Unpacked]:
    moves = [line.partition("=") for line in visit.sent("moved").splitlines() if line.strip()]
    if not all(new.strip() for _, _, new in moves):
        raise Invalid("Each moved project needs a line of the form OLD_PATH=NEW_PATH; nothing was imported.")
    moved = {old.strip(): new.strip() for old, _, new in moves}
    return collections.import_pack(visit.memory, Path(visit.sent("pack").strip()).expanduser(), moved, dry_run=dry_run)
