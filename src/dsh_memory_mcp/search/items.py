"""What the index holds of a file: one item for each fact, chunk, excerpt or turn."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from pathlib import Path

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dialog import turns
from dsh_memory_mcp.facts import file as fact_file
from dsh_memory_mcp.facts.folders import Folder
from dsh_memory_mcp.facts.record import NO_PATH, Fact
from dsh_memory_mcp.notes import chunks, excerpts
from dsh_memory_mcp.notes.note import Note

MAX_PASSAGE = 4000  # more than a model reads
_MAX_CUES = 8


@dataclass(frozen=True)
class Item:
    source: str  # fact, note, excerpt or dialog
    start: int
    end: int
    at: int
    text: str
    words: str  # everything that keywords should find it by
    passages: tuple[str, ...] = ()  # what its vector is made from: the text, then any cues
    title: str = ""
    key: int | None = None  # equal for equal facts, and for a turn and its excerpt
    project: str | None = None
    fact: Fact | None = None
    links: list[str] = field(default_factory=list)


Flaw = tuple[int, str]  # a line's number, and what is wrong with it


def key_of(*texts: str) -> int:
    return int.from_bytes(hashlib.blake2b(files.json_line(texts), digest_size=8).digest(), signed=True)


def of_fact(fact: Fact, line: int = 0) -> Item:
    paths = [path for path in (fact.entry_point, fact.references) if path != NO_PATH]
    cues = [cue.strip() for cue in fact.cues.replace("；", ";").split(";") if cue.strip()]
    words = "\n".join([fact.entry, fact.cues, fact.scope, *paths])
    passages = (fact.entry[:MAX_PASSAGE], *cues[:_MAX_CUES])
    return Item("fact", line, line, fact.created_at, fact.entry, words, passages, key=key_of(fact.entry), fact=fact)


def of_fact_file(folder: Folder, path: Path, lines: Iterable[bytes], skip: int, zone: tzinfo) -> Iterator[Item | Flaw]:
    # Skipped lines are still parsed: the id of an old row depends on the rows before it.
    for number, line in islice(enumerate(fact_file.parse(folder, path, lines, zone), 1), skip, None):
        if line.fact:
            yield of_fact(line.fact, number)
        elif line.problem:
            yield number, line.problem


def of_dialog(path: Path, lines: Iterable[bytes], skip: int, zone: tzinfo) -> Iterator[Item | Flaw]:
    undated = clock.date_in(path.name, zone) or int(path.stat().st_mtime * 1000)
    for number, raw in islice(enumerate(lines, 1), skip, None):
        try:
            turn = turns.parse(raw, zone)
        except Invalid as error:
            yield number, f"line skipped: {error}"
            continue
        if turn:
            at, key = turn.at or undated, key_of(excerpts.gist(turn.text), "said")
            for text in chunks.slices(turn.text):
                passage = f"{turn.name}: {text}" if turn.name not in ("", turn.role) else text
                yield Item("dialog", number, number, at, text, passage, (passage,), turn.speaker, key, turn.project)


def of_note(note: Note, at: int) -> Iterator[Item | Flaw]:
    if note.problem:
        yield 1, note.problem
    written, captured = note.cut()
    if not written and (note.name or note.description) and not captured:
        written = [chunks.Chunk(1, note.first_line - 1, "", note.description or note.name)]
    place = note.path.rpartition(".")[0].removeprefix("digest/").removeprefix("daily/")
    name = note.name or (written[0].heading if written else "")
    labels = [name, note.values.get("tags", ""), note.values.get("aliases", ""), place]
    about = "\n".join(label[:300] for label in labels)
    for position, chunk in enumerate(written):
        first = position == 0
        # The description speaks of the whole note; on every chunk it would fill the results with one note.
        description = note.description[:1000] if first and not captured else ""
        context = [
            part[:300]
            for part in dict.fromkeys([name, note.values.get("aliases", ""), description, chunk.heading])
            if part and part not in chunk.text
        ]
        yield Item(
            "note", chunk.start, chunk.end, at, chunk.text,
            words="\n".join([about, description, chunk.heading, chunk.text]),
            passages=("\n".join([*context, chunk.text]),),
            title=chunk.heading or note.name[:200],
            project=note.project,
            links=[] if note.generated else chunk.links + (note.header_links if first else []),
        )  # fmt: skip
    for chunk in captured:
        said = chunk.text.partition("**: ")[2]
        key = key_of(excerpts.gist(said), "said")
        yield Item("excerpt", chunk.start, chunk.end, at, chunk.text, said, (), note.name[:200], key, note.project)
