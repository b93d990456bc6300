"""Which turns of a conversation extraction has not read yet."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.dialog import store as dialog_store
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import packing

_MIN_BYTES = 40  # not characters: a whole rule fits in a dozen Chinese ones
_MAX_TURN = 8000
# The brief and the hooks cite a fact by its id, so such a line is memory coming back.
_QUOTES_MEMORY = re.compile(rf"(?m)^.*\b{record.ID.pattern}\b.*$")


@dataclass(frozen=True)
class Said:
    role: str
    text: str
    digest: str


@dataclass(frozen=True)
class Window:
    """One call's worth of turns, all of one project."""

    fact_type: str
    project: str | None
    turns: list[Said]


def unread(memory: Memory, path: str) -> list[Window]:
    """Rules and lessons each keep their own progress, since either call may fail alone."""
    progress = files.read_object(_progress_file(path))
    read = {fact_type: set(progress.get(fact_type, [])) for fact_type in record.TYPES}
    new: defaultdict[tuple[str, str | None], list[Said]] = defaultdict(list)
    for _, turn in dialog_store.read(memory.workspace, path, memory.zone):
        if turn and turn.role in ("user", "assistant") and (text := _QUOTES_MEMORY.sub("", turn.text).strip()):
            said = Said(turn.role, _shortened(text), files.digest([turn.role, turn.at, turn.text]))
            for fact_type in record.TYPES:
                if said.digest not in read[fact_type]:
                    new[fact_type, turn.project].append(said)
    return [
        Window(fact_type, project, part)
        for (fact_type, project), turns in new.items()
        if sum(packing.size(f"{said.role}: {said.text}") for said in turns) >= _MIN_BYTES
        for part in packing.in_nodes(memory, turns, lambda said: packing.size(vars(said)))
    ]


def mark_read(path: str, window: Window) -> None:
    with files.write_lock():
        progress = files.read_object(_progress_file(path))
        progress[window.fact_type] = [*progress.get(window.fact_type, []), *(said.digest for said in window.turns)]
        files.replace(_progress_file(path), files.json_line(progress))


def _progress_file(path: str) -> Path:
    """Digests only, and not among the drafts: if an erasure reset it, the erased fact would be extracted again."""
    return home.private() / "extracted" / f"{files.digest(path)}.json"


def _shortened(text: str) -> str:
    """What matters in a long paste is mostly said before it or after it."""
    return text if len(text) <= _MAX_TURN else f"{text[: _MAX_TURN // 2]}\n[…]\n{text[-_MAX_TURN // 2 :]}"
