"""Review: run one, and apply its fixes."""

from starlette.responses import Response

from dsh_memory_mcp.panel.visit import Visit, action, page
from dsh_memory_mcp.provider import review


@page("/review")
def findings(visit: Visit) -> Response:
    return visit.render("review.html", paged=visit.paged(list(review.latest(visit.memory).items())))


@action("review", "/review")
def run(visit: Visit) -> Response:
    only = visit.sent("only")
    done = review.run(visit.memory, only or None, use_model=bool(visit.sent("use_model")))
    message = visit.say("Facts reviewed: {facts}. Findings: {found}.", facts=done.facts, found=len(done.findings))
    return visit.done(message, visit.url("/review", only=only))


@action("apply", "/review")
def apply(visit: Visit) -> Response:
    number = visit.sent("number")
    review.apply(visit.memory, int(number) if number.isdecimal() else 0, visit.sent("key"))
    return visit.done(visit.say("The fix is applied. History can undo it."))
