"""Global: the facts that hold everywhere, and the ways to add to them."""

import base64
import secrets
from dataclasses import replace

from starlette.responses import Response

from dsh_memory_mcp.facts import exports
from dsh_memory_mcp.memory import facts, global_layer
from dsh_memory_mcp.panel.pages.collections import imported
from dsh_memory_mcp.panel.visit import PAGE_SIZE, Paged, Visit, action, page
from dsh_memory_mcp.provider import global_candidates
from dsh_memory_mcp.provider.global_candidates import Origin


@page("/global")
def listing(visit: Visit) -> Response:
    found, total = global_layer.listing(visit.memory, PAGE_SIZE, visit.offset)
    estimate = global_candidates.estimate(visit.memory) if visit.asked("estimate") else None
    return visit.render("global.html", paged=Paged(found, total, visit.number("page")), estimate=estimate)


@page("/global/export")
def export(visit: Visit) -> Response:
    data = global_layer.export(visit.memory)
    visit.keep_notices()
    headers = {"Content-Disposition": f'attachment; filename="{exports.GLOBAL_NAME}"'}
    return Response(data, headers=headers, media_type="application/json")


@action("add", "/global")
def add(visit: Visit) -> Response:
    fact = facts.draft(visit.memory, layer="global", type=visit.sent("type"), entry=visit.sent("entry"))
    added = global_layer.add(visit.memory, fact)
    return visit.done(visit.say("It was already stored.") if added.duplicate else visit.say("Saved."))


@action("import", "/global")
def import_export(visit: Visit) -> Response:
    return imported(visit, [global_layer.import_export(visit.memory, visit.upload("export"))])


@action("extract", "/global")
def extract(visit: Visit) -> Response:
    document = visit.upload("document")
    return _preview(visit, _from_document(visit, document), document)


@action("promote", "/global")
def promote(visit: Visit) -> Response:
    return _preview(visit, global_candidates.from_other_layers(visit.memory))


@action("confirm", "/global")
def confirm(visit: Visit) -> Response:
    document = base64.b64decode(visit.sent("source"))
    source = _from_document(visit, document) if document else global_candidates.from_other_layers(visit.memory)
    written = global_candidates.confirm(visit.memory, replace(source, name=visit.sent("staged")), staged_only=True)
    message = visit.say("Written: {wrote}. Already stored: {skipped}.", wrote=written.wrote, skipped=written.skipped)
    return visit.done(message, visit.url("/global"))


def _from_document(visit: Visit, document: bytes) -> Origin:
    return global_candidates.from_document(visit.memory, "the document", document)


def _preview(visit: Visit, source: Origin, document: bytes = b"") -> Response:
    """The page carries the document back, because confirming checks that the candidates are of that source."""
    staged = f"panel {secrets.token_hex(8)}"  # its own name, so that no later preview can change what it confirms
    offered = global_candidates.preview(visit.memory, replace(source, name=staged))
    return visit.render("candidates.html", offered=offered, staged=staged, source=base64.b64encode(document).decode())
