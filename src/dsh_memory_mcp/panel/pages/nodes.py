"""Nodes: the running processes and their model calls, and the recall team."""

from starlette.responses import Response

from dsh_memory_mcp.panel.visit import Visit, action, page
from dsh_memory_mcp.provider import nodes, team


@page("/nodes")
def listing(visit: Visit) -> Response:
    # Sizing the team reads every fact, which is too much for the page's refresh every few seconds.
    size = None if "x-refresh" in visit.request.headers else team.status(visit.memory)
    return visit.render("nodes.html", processes=nodes.listing(visit.memory), labels=nodes.LABELS, team=size)


@action("start", "/nodes")
def start(visit: Visit) -> Response:
    team.switch(visit.memory, True)
    return visit.done(visit.say("Saved."))


@action("stop", "/nodes")
def stop(visit: Visit) -> Response:
    team.switch(visit.memory, False)
    return visit.done(visit.say("Saved."))
