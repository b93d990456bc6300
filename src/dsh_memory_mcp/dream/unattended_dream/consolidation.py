"""Turn a dream's material into notes. Each owner's material has a call of its own, so projects cannot mix."""

import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dream.material import Source
from dsh_memory_mcp.memory import Memory, notes, tidiness
from dsh_memory_mcp.notes import note
from dsh_memory_mcp.notes.note import KINDS, Note
from dsh_memory_mcp.provider import client, tasks
from dsh_memory_mcp.provider.wire import Question, one_of

_FOLDERS = ("personal", "procedure", "wiki")
_RELATED_SHOWN = 5
_SHOWN_OF_A_NOTE = 3000
_MARKS = {"notable": ("blue: ", "标蓝："), "user-declared": ("purple: ", "标紫："), "conflict": ("red: ", "标红：")}
_EXAMPLE = {
    "title": "<topic>", "description": "<one line>", "text": "<Markdown>", "folder": "wiki", "amends": "",
    "sources": ["<path>"], "kind": "normal", "reason": "",
}  # fmt: skip


class _Draft(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    title: str
    description: str | None = None
    text: str
    folder: Annotated[str, one_of(*_FOLDERS)] = "wiki"
    amends: str | None = None
    sources: list[str] = []
    kind: Annotated[str, one_of(*KINDS)] = "normal"
    reason: str | None = None


class _Drafts(BaseModel):
    notes: list[_Draft]


@dataclass(frozen=True)
class _Share:
    """One owner's part of the material. `memory` is opened on that owner: a project, or none."""

    memory: Memory
    sources: list[Source]
    related: list[Note]


def write_notes(memory: Memory, material: list[Source]) -> list[str]:
    """Nothing is written unless every call succeeds, so that trying again repeats nothing."""
    owners = dict.fromkeys([memory.project, None])
    shares = [_share(replace(memory, project=owner), material) for owner in owners]
    answers = [(share, client.ask(memory, "extract", _question(share))) for share in shares if share.sources]
    written = []
    for share, draft in ((share, draft) for share, answer in answers for draft in answer.notes):
        try:
            written.append(_write(share, draft))
        except Invalid as error:
            memory.notify(f"One of the model's notes was left out. {error}")
    return written


def _share(memory: Memory, material: list[Source]) -> _Share:
    sources = [source for source in material if bool(source.project) == bool(memory.project)]
    found = (_own_note(memory, path) for path in tidiness.related_notes(memory, [each.text for each in sources]))
    return _Share(memory, sources, list(filter(None, found))[:_RELATED_SHOWN])


def _question(share: _Share) -> Question[_Drafts]:
    data = {
        "notes": [{"path": each.path, "text": _ends(each.body)} for each in share.related],
        "material": [{"path": each.path, "date": each.date, "text": each.text} for each in share.sources],
    }
    return Question(
        f"{tasks.DREAM}\n{tasks.language(share.memory.settings)}",
        data,
        _Drafts,
        {"notes": [_EXAMPLE]},
        usable=lambda answer: not answer.notes or any(each.text.strip() for each in answer.notes),
    )


def _write(share: _Share, draft: _Draft) -> str:
    """An existing note is only added to: no one is there to see what a rewrite would lose."""
    memory = share.memory
    if not draft.text.strip():
        raise Invalid("It is blank.")
    with files.write_lock():
        path, old = _place(share, draft)
        # A new note has nothing to be in conflict with.
        kind = draft.kind if draft.kind in KINDS and (old or draft.kind != "conflict") else "normal"
        if not (old and draft.text.strip() in old.body.replace("\r\n", "\n")):
            notes.write(
                memory,
                path,
                _body(share, draft, kind),
                name=None if old else _one_line(draft.title),
                description=None if old else _one_line(draft.description),
                kind=kind if KINDS.index(kind) > KINDS.index(old.kind if old else "normal") else None,
                mode="append",
                layer="project" if memory.project else "user",
            )
    return path


def _place(share: _Share, draft: _Draft) -> tuple[str, Note | None]:
    """The model gives a title, never a path. A name that another owner's note has taken gets a number."""
    memory = share.memory
    if draft.amends in {each.path for each in share.related} and (old := _own_note(memory, str(draft.amends))):
        return old.path, old
    folder = f"digest/{draft.folder if draft.folder in _FOLDERS else 'wiki'}"
    slug = "-".join(re.findall(r"[^\W_]+", memory.masked(draft.title).casefold()))[:60].strip("-") or "note"
    taken = {each.name.casefold(): each.name for each in (memory.workspace / folder).glob("*")}
    for number in count(1):
        name = f"{slug}.md" if number == 1 else f"{slug}-{number}.md"
        if name not in taken:
            break
        if old := _own_note(memory, f"{folder}/{taken[name]}"):
            return old.path, old
    return f"{folder}/{name}", None


def _own_note(memory: Memory, path: str) -> Note | None:
    """The note, if exactly those who see this owner's material see it."""
    try:
        found = note.parse(path, files.read(files.confine(memory.workspace, memory.workspace / path)) or b"")
    except Invalid:
        return None
    hidden = found.private or found.superseded or found.generated or found.problem
    return found if found.project in (memory.marks or {None}) and found.body.strip() and not hidden else None


def _body(share: _Share, draft: _Draft, kind: str) -> str:
    chinese = share.memory.settings.chinese
    paths = [source.path for source in share.sources]
    cited = [path for path in paths if path in draft.sources] or paths
    # Text that opened with a header could change whose note this is.
    text = re.sub(r"\A[\s\ufeff]*(?=---)", "\\\\", draft.text.strip())
    parts = [text, ("来源：" if chinese else "Sources: ") + ", ".join(f"[[{path}]]" for path in cited)]
    if kind in _MARKS:
        parts.append(f"> {_MARKS[kind][chinese]}{_one_line(draft.reason) or kind}")
    return "\n\n".join(parts)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())[:300]


def _ends(body: str) -> str:
    """A note's opening says what it is about, and its end holds the latest amendments."""
    half = _SHOWN_OF_A_NOTE // 2
    return body if len(body) <= _SHOWN_OF_A_NOTE else f"{body[:half]}\n[…]\n{body[-half:]}"
