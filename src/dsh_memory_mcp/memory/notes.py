"""Writing and reading notes."""

from dataclasses import dataclass

from dsh_memory_mcp import clock, files, masking
from dsh_memory_mcp.errors import Failure, Invalid, NotFound, choose
from dsh_memory_mcp.memory import reading
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import links, note, workspace
from dsh_memory_mcp.search import lookup
from dsh_memory_mcp.search.view import Filter, View

MODES = ("append", "replace")
_LINKS_SHOWN = 30


@dataclass(frozen=True)
class Written:
    path: str
    version: str


@dataclass(frozen=True)
class Reading:
    path: str
    text: str
    version: str
    start: int
    end: int
    lines: int  # in the whole file
    links: list[str]  # paths, or the target as written where it dangles
    backlinks: list[str]


def write(
    memory: Memory,
    path: str,
    content: str,
    *,
    name: str | None = None,
    description: str | None = None,
    kind: str | None = None,
    mode: str | None = None,
    version: str | None = None,
    supersedes: str | None = None,
    private: bool | None = None,
    for_project: bool = False,
) -> Written:
    if not content.strip():
        raise Invalid("content is blank; nothing was written. Give the note some text.")
    if len(content) + len(name or "") + len(description or "") > note.MAX_BYTES:
        raise Invalid("content is over the limit of 4 MiB; nothing was written. Split it into several notes.")
    path = workspace.writable(memory.workspace, path)
    mode = choose("mode", mode, MODES) if mode else "append" if path.startswith("daily/") else "replace"
    outdated = supersedes and _superseded_note(memory, supersedes, path)
    old = files.read(memory.workspace / path)
    if old is None and masking.mask(path)[1]:
        raise Invalid("The path seems to hold a secret; nothing was written. Name the note after its topic.")
    marked = old is None and (for_project or _cites_project(memory, content))
    known = (old or b"").decode(errors="replace")
    values = {
        "name": name and memory.masked(files.printable(name), known),
        "description": description and memory.masked(files.printable(description), known),
        "updated": clock.day(clock.now(), memory.zone),
        "kind": kind and choose("kind", kind, note.KINDS),
        "project": marked and str(memory.require_project()),
        "visibility": private is not None and ("private" if private else "shared"),
        "supersedes": outdated,
    }
    given = {key: value for key, value in values.items() if value}
    content = memory.masked(files.printable(content), known)
    with files.write_lock():
        if mode == "append":
            data = memory.note_store.append(path, content, given)
        else:
            data = memory.note_store.replace(path, content, given, version)
        if outdated:
            memory.note_store.set_values(outdated, {"status": "superseded"}, "supersede")
    memory.index.expire()
    _tell_of_surprises(memory, note.parse(path, data), is_new=old is None, for_project=for_project)
    return Written(path, note.version(data))


def read(
    memory: Memory, name: str, start: int | None = None, end: int | None = None, budget: int = reading.BUDGET
) -> Reading:
    """Lines of a note or dialog file, named by its path or as a wikilink names it."""
    path = locate(memory, name)
    lines = reading.read_lines(memory, memory.workspace / path, start or 1, end, budget)
    if lines.end < min(end or lines.total, lines.total):
        memory.notify(f"This is lines {lines.start}-{lines.end} of {lines.total}. Read on with start={lines.end + 1}.")

    def linked(view: View) -> list[list[str]]:
        outgoing = [link.path or link.target for link in lookup.links_from(view, path)]
        return [
            list(dict.fromkeys(paths)) for paths in (outgoing, [link.source for link in lookup.links_to(view, path)])
        ]

    outgoing, incoming = memory.ask(linked, Filter(superseded=True), workspace=True)
    if max(len(outgoing), len(incoming)) > _LINKS_SHOWN:
        memory.notify(f"It has {len(outgoing)} links and {len(incoming)} backlinks; {_LINKS_SHOWN} of each are shown.")
    return Reading(
        path,
        lines.text,
        lines.version,
        lines.start,
        lines.end,
        lines.total,
        outgoing[:_LINKS_SHOWN],
        incoming[:_LINKS_SHOWN],
    )


def locate(memory: Memory, name: str) -> str:
    """A path opens any note; a bare name, only one that this project sees."""
    target = links.target(name)
    path = workspace.find(memory.workspace, name) or workspace.find(memory.workspace, target)
    path = path or memory.ask(lambda view: lookup.resolve(view, target), Filter(superseded=True), workspace=True)
    if path is None:
        raise NotFound(f"No note or dialog file is called {name!r:.200}. memory_search returns the paths that exist.")
    return path


def listing(memory: Memory, wanted: Filter | None = None, *, facts: bool = False) -> list[lookup.File]:
    """Notes, then fact files if asked for, then dialog files."""
    return memory.ask(lookup.listed, wanted, workspace=True, facts=facts)


def _superseded_note(memory: Memory, name: str, by: str) -> str:
    path = locate(memory, name)
    if path == by or not workspace.is_note(path):
        raise Invalid(f"supersedes must name another note, not {path}; nothing was written.")
    try:
        note.parse(path, files.read(memory.workspace / path) or b"")
    except Failure as error:
        raise Invalid(f"Nothing was written, because {path} is {error}.") from None
    return path


def _cites_project(memory: Memory, content: str) -> bool:
    """A note drawn from this project's dialog or pages is this project's too."""
    targets = links.targets(content)[:100]
    if not (memory.project and targets):
        return False

    def cites(view: View) -> bool:
        cited = filter(None, (lookup.resolve(view, target) for target in targets))
        return any(not path.startswith("digest/") and lookup.project_of(view, path) for path in cited)

    return memory.ask(cites, workspace=True)


def _tell_of_surprises(memory: Memory, written: note.Note, is_new: bool, for_project: bool) -> None:
    if written.problem:
        memory.notify(f"{written.path}: {written.problem}")
    if is_new and (twins := workspace.twins(memory.workspace, written.path)):
        memory.notify(f"{', '.join(twins)} has nearly the same name. If it is the same topic, merge the two.")
    if is_new and written.project and not for_project:
        memory.notify(f"The note is marked as belonging to {written.project}, so other projects will not see it.")
    if written.project not in (None, memory.mark):
        memory.notify(f"The note belongs to {written.project}, so searches in this project will not find it.")
    if for_project and not written.project:
        memory.notify("The note already existed without a project, and every project still sees it.")
