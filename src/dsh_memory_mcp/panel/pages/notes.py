"""Notes: the list, and one note or dialog."""

import posixpath

from starlette.responses import Response

from dsh_memory_mcp.memory import browsing
from dsh_memory_mcp.notes import workspace
from dsh_memory_mcp.panel import markdown
from dsh_memory_mcp.panel.visit import Visit, page


@page("/notes")
def listing(visit: Visit) -> Response:
    source, kind = visit.asked("source") or "note", visit.asked("kind")
    found = browsing.find_files(visit.memory, visit.asked("q"), browsing.owners(visit.all_projects))
    shown = [(file, about) for file, about in found if file.source == source and kind in ("", file.kind)]
    return visit.render("notes.html", paged=visit.paged(shown), source=source)


@page("/note")
def one(visit: Visit) -> Response:
    wanted = browsing.owners(visit.all_projects)
    opened = browsing.open_file(visit.memory, visit.asked("path"), visit.number("start"), wanted)

    def address_of(target: str) -> str | None:
        path = opened.links.get(target)
        if target not in opened.links and workspace.is_note(target):  # an ordinary Markdown link
            path = posixpath.normpath(posixpath.join(posixpath.dirname(opened.file.path), target))
        return visit.url("/note", path=path) if path else None

    body = markdown.render(opened.body, address_of) if opened.file.source == "note" else ""
    return visit.render("note.html", opened=opened, body=body)
