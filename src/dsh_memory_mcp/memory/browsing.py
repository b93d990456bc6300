"""Memory as its owner leafs through it: private and superseded notes too, and matches for half a word."""

from dataclasses import dataclass

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dialog import turns
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import facts, notes, reading, search
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import header, links, workspace
from dsh_memory_mcp.search.view import EVERYTHING, File, Filter, StoredFact

_RANKED = 100
_PART_CHARACTERS = 100_000
_LINKS_FOLLOWED = 1000


@dataclass(frozen=True)
class Opened:
    """One part of a note or dialog file. Most are a single part."""

    file: File
    lines: reading.Lines
    body: str  # of a note, without its header
    turns: list[turns.Turn]  # of a dialog
    links: dict[str, str | None]  # the path that each target means; None where it dangles
    backlinks: list[str]


def owners(all_projects: bool) -> Filter:
    return Filter(all_projects=all_projects, private=True, superseded=True)


def find_facts(memory: Memory, text: str, wanted: Filter, limit: int, offset: int) -> tuple[list[StoredFact], int]:
    """A page, and how many match in all: first what recall finds, then every other fact that holds the words."""
    if not text.strip():
        return facts.find(memory, wanted, limit, offset)
    words = text.casefold().split()
    holding = [each for each in facts.find(memory, wanted)[0] if _holds(each.fact, words)]
    found = {(each.file, each.line): each for each in (*search.recall(memory, text, wanted, _RANKED), *holding)}
    return list(found.values())[offset : offset + limit], len(found)


def find_files(memory: Memory, text: str, wanted: Filter) -> list[tuple[File, str]]:
    """Notes and dialog files with a line about each. Newest first, or with `text` best first."""
    listed = sorted(notes.listing(memory, wanted), key=lambda file: (file.at or 0, file.path), reverse=True)
    if not text.strip():
        return [(file, file.description) for file in listed]
    by_path, found = {file.path: file for file in listed}, dict[str, str]()
    for hit in search.search(memory, text, wanted, _RANKED):
        found.setdefault(hit.path, hit.text)
    for file in listed:
        if text.strip().casefold() in f"{file.path} {file.name}".casefold():
            found.setdefault(file.path, file.description)
    return [(by_path[path], excerpt) for path, excerpt in found.items() if path in by_path]


def notes_of_day(memory: Memory, day: str, wanted: Filter) -> list[File]:
    listed = notes.listing(memory, wanted)
    return [file for file in listed if file.source == "note" and clock.day(file.at or 0, memory.zone) == day]


def open_file(memory: Memory, name: str, start: int, wanted: Filter) -> Opened:
    path = notes.locate(memory, name, all_projects=True)
    lines = reading.read_lines(memory, memory.workspace / path, start, budget=_PART_CHARACTERS, all_projects=True)
    is_note = workspace.is_note(path)

    reader = memory.reader(wanted, workspace=True)
    everything = reader.where(EVERYTHING)  # a link to another project's note does not dangle
    unlisted = File(path, "note" if is_note else "dialog", "", "", None, None, None, False, lines.total)
    targets = links.targets(lines.text)[:_LINKS_FOLLOWED] if is_note else []
    here = {target: found for target, found in reader.resolve(targets, path).items() if found}
    return Opened(
        file=next((file for file in everything.files() if file.path == path), unlisted),
        lines=lines,
        body=header.split(lines.text)[1] if start == 1 else lines.text,
        turns=[] if is_note else _turns(memory, path, lines),
        links=everything.resolve(targets, path) | here,
        backlinks=list(dict.fromkeys(link.source for link in reader.links_to(path))),
    )


def _holds(fact: Fact, words: list[str]) -> bool:
    text = f"{fact.entry} {fact.cues} {fact.scope} {fact.domain} {fact.id}".casefold()
    return all(word in text for word in words)


def _turns(memory: Memory, path: str, lines: reading.Lines) -> list[turns.Turn]:
    found = []
    for number, line in enumerate(lines.text.split("\n"), lines.start):
        try:
            found.append(turns.parse(files.printable(line).encode(), memory.zone))
        except Invalid as error:
            memory.notify(f"{path}:{number}: line skipped: {error}")
    return [turn for turn in found if turn]
