"""Writing and reading notes."""

import json
from dataclasses import dataclass
from itertools import accumulate

from dsh_memory_mcp.base import clock, files, masking
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound, choose
from dsh_memory_mcp.memory import reading
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import day_pages, header, links, note, workspace
from dsh_memory_mcp.search import lookup
from dsh_memory_mcp.search.view import Filter

MODES = ("append", "replace")
_LINKS_SHOWN = 30
_LINKS_BUDGET = 2000  # characters of a reply, for each direction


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
    day = day_pages.day_of(path)
    is_new_text = not (memory.workspace / path).exists() or bool(day and mode == "append")
    marked = for_project or (is_new_text and (_is_own_page(memory, path) or _cites_project(memory, content)))
    if day and marked:
        path = _own_page(memory, day, version if mode == "replace" else None)
    outdated = _superseded_note(memory, supersedes, path) if supersedes else None
    old = files.read(memory.workspace / path)
    if old is None and masking.mask(path)[1]:
        raise Invalid("The path seems to hold a secret; nothing was written. Name the note after its topic.")
    known = (old or b"").decode(errors="replace")
    values = {
        "name": name and memory.masked(files.printable(name), known),
        "description": description and memory.masked(files.printable(description), known),
        "updated": clock.day(clock.now(), memory.zone),
        "kind": kind and choose("kind", kind, note.KINDS),
        "visibility": private is not None and ("private" if private else "shared"),
        "supersedes": outdated and outdated.path,
    }
    given = {key: value for key, value in values.items() if value}
    content = memory.masked(files.printable(content), known)
    with files.write_lock():
        before = _ours_to_change(memory, path)
        if marked and before is None:
            given |= memory.require_project().stamp

        def check(new: bytes) -> None:
            _refuse_to_hide(before, note.parse(path, new), outdated, appending=mode == "append")

        if mode == "append":
            data = memory.note_store.append(path, content, given, check)
        else:
            data = memory.note_store.replace(path, content, given, version, check)
        if outdated:
            memory.note_store.set_values(outdated.path, {"status": "superseded"}, "supersede")
    memory.index.expire()
    if day and marked:
        memory.notify(f"Every project sees daily/{day}.md, so the text went to this project's own page, {path}.")
    if before and before.project and _claimed_project(content) not in (None, before.values["project"]):
        memory.notify("The `project` in the content's header was ignored: the note keeps its mark.")
    _tell_of_surprises(memory, note.parse(path, data), is_new=before is None, for_project=for_project)
    return Written(path, note.version(data))


def read(
    memory: Memory,
    name: str,
    start: int | None = None,
    end: int | None = None,
    budget: int = reading.BUDGET,
    offset: int = 0,
) -> Reading:
    """Lines of a note or dialog file, named by its path or as a wikilink names it."""
    path = locate(memory, name)
    lines = reading.read_lines(memory, memory.workspace / path, start or 1, end, budget, offset)
    if lines.cut_at is None and lines.end < min(end or lines.total, lines.total):
        memory.notify(f"This is lines {lines.start}-{lines.end} of {lines.total}. Read on with start={lines.end + 1}.")

    reader = memory.reader(Filter(superseded=True), workspace=True)
    outgoing = list(dict.fromkeys(link.path or link.target for link in reader.links_from(path)))
    incoming = list(dict.fromkeys(link.source for link in reader.links_to(path)))
    shown, shown_back = _first_links(outgoing), _first_links(incoming)
    if (shown, shown_back) != (outgoing, incoming):
        memory.notify(
            f"{len(shown)} of {len(outgoing)} links and {len(shown_back)} of {len(incoming)} backlinks are shown. "
            "The text holds every link, and memory_search follows backlinks."
        )
    return Reading(path, lines.text, lines.version, lines.start, lines.end, lines.total, shown, shown_back)


def locate(memory: Memory, name: str) -> str:
    """A path opens any note; a bare name, only one that this project sees."""
    target = links.target(name)
    path = workspace.find(memory.workspace, name) or workspace.find(memory.workspace, target)
    path = path or memory.reader(Filter(superseded=True), workspace=True).resolve([target])[target]
    if path is None:
        raise NotFound(f"No note or dialog file is called {name!r:.200}. memory_search returns the paths that exist.")
    return path


def listing(memory: Memory, wanted: Filter | None = None, *, facts: bool = False) -> list[lookup.File]:
    """Notes, then fact files if asked for, then dialog files."""
    return memory.reader(wanted, workspace=True, facts=facts).files()


def _first_links(paths: list[str]) -> list[str]:
    used = accumulate(len(json.dumps(path, ensure_ascii=False)) + 2 for path in paths[:_LINKS_SHOWN])
    return paths[: sum(size <= _LINKS_BUDGET for size in used)]


def _is_own_page(memory: Memory, path: str) -> bool:
    """Capture adds this project's excerpts to that page, whoever created it."""
    return bool(memory.mark) and path == day_pages.path_of(path.split("/")[1], memory.mark)


def _own_page(memory: Memory, day: str, version: str | None) -> str:
    shared = day_pages.path_of(day, None)
    own = day_pages.path_of(day, memory.require_project().id)
    if version == note.version(files.read(memory.workspace / shared) or b""):
        raise Invalid(
            f"Every project sees {shared}, so a project's text cannot replace it; nothing was written. "
            f"Leave out `project` to edit that page, or write to {own}."
        )
    return workspace.writable(memory.workspace, own)


def _superseded_note(memory: Memory, name: str, by: str) -> note.Note:
    path = locate(memory, name)
    if path == by or not workspace.is_note(path) or not (found := _ours_to_change(memory, path)):
        raise Invalid(f"supersedes must name another note, not {path}; nothing was written.")
    return found


def _ours_to_change(memory: Memory, path: str) -> note.Note | None:
    """The note as it is, if there is one. Refuses another project's, without quoting it."""
    if (data := files.read(memory.workspace / path)) is None:
        return None
    try:
        found = note.parse(path, data)
    except Failure as error:
        raise Invalid(f"Nothing was written, because {path} is {error}.") from None
    if memory.mark and not memory.sees(found.project):
        raise Invalid(
            f"{path} belongs to another project; nothing was written. "
            f"Choose another note, or pass project={found.project} to change this one as that project."
        )
    return found


def _refuse_to_hide(before: note.Note | None, after: note.Note, outdated: note.Note | None, appending: bool) -> None:
    """Judged by the note as it would be, since the arguments and the content's header both have a say."""
    if before and before.project not in (None, after.project):
        raise Invalid(f"The content's header would undo the project of {after.path}; nothing was written. Drop it.")
    if after.project and day_pages.day_of(after.path) and not (before and before.project):
        raise Invalid(
            f"{after.path} is for every project; nothing was written. "
            "Take `project` out of the content's header, and pass it as an argument."
        )
    if before and appending and _is_narrower(after, before):
        raise Invalid(
            f"That would hide all that {after.path} already holds; nothing was written. "
            "Put the private or project text into a new note."
        )
    if outdated and _is_narrower(after, outdated):
        raise Invalid(
            f"{outdated.path} is more widely visible than this note, and others would be left with neither; "
            "nothing was written. Leave out supersedes, or write a note that is just as visible."
        )


def _is_narrower(one: note.Note, other: note.Note) -> bool:
    return one.project not in (None, other.project) or (one.private and not other.private)


def _claimed_project(content: str) -> str | None:
    head, _, _ = header.split(content.removeprefix("\ufeff"))
    return head.read()[0].get("project") if head else None


def _cites_project(memory: Memory, content: str) -> bool:
    """A note drawn from this project's dialog or pages is this project's too."""
    targets = links.targets(content)[:100]
    if not (memory.project and targets):
        return False
    reader = memory.reader(workspace=True)
    cited = filter(None, reader.resolve(targets).values())
    return any(not path.startswith("digest/") and reader.project_of(path) for path in cited)


def _tell_of_surprises(memory: Memory, written: note.Note, is_new: bool, for_project: bool) -> None:
    if written.problem:
        memory.notify(f"{written.path}: {written.problem}")
    if is_new and (twins := workspace.twins(memory.workspace, written.path)):
        memory.notify(f"{', '.join(twins)} has nearly the same name. If it is the same topic, merge the two.")
    if is_new and written.project and not for_project:
        memory.notify(f"The note is marked as belonging to {written.project}, so other projects will not see it.")
    if not memory.sees(written.project):
        memory.notify(f"The note belongs to {written.project}, so searches in this project will not find it.")
    if written.superseded:
        memory.notify(
            "The note is superseded, so searches leave it out. "
            "To bring it back, write it with `status: active` in the content's header."
        )
    if for_project and not written.project:
        memory.notify("The note already existed without a project, and every project still sees it.")
