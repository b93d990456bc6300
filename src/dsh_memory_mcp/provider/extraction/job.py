"""One run of extraction over one conversation."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel

from dsh_memory_mcp import provider
from dsh_memory_mcp.base import files, home, projects
from dsh_memory_mcp.base.errors import Invalid, NotFound
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import Memory, facts, likeness, notes, search
from dsh_memory_mcp.notes import workspace
from dsh_memory_mcp.provider import ProviderFailure, client, tasks
from dsh_memory_mcp.provider.extraction import proposals, window
from dsh_memory_mcp.provider.extraction.window import Said, Window
from dsh_memory_mcp.provider.wire import Question, one_of

_MAX_FACTS = 20  # from one call
_RECALLED = 3
_QUEUE_SECONDS = 900
_VERDICTS = ("repeat", "change", "new")


@dataclass
class Extracted:
    dialog: str
    turns: int = 0
    stored: list[Fact] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)  # each with its entry and the reason
    failure: ProviderFailure | None = None  # of a call whose turns stay new


class _Verdict(BaseModel):
    verdict: Annotated[str, one_of(*_VERDICTS)]


def run(memory: Memory, dialog_path: str | None = None) -> Extracted:
    """Extract from a dialog file, by default the latest that this project sees."""
    provider.endpoint(memory.settings)
    result = Extracted(_dialog(memory, dialog_path))
    # One run at a time: the next then finds these turns read, and these facts stored.
    with files.lock(files.make_private(home.private()) / "extract.lock", _QUEUE_SECONDS):
        windows = [each for each in window.unread(memory, result.dialog) if _is_here(memory, each)]
        result.turns = len({said.digest for each in windows for said in each.turns})
        answers = client.ask_each(memory, "extract", [proposals.question(memory, each) for each in windows])
        for each, answer in zip(windows, answers, strict=True):
            try:
                if isinstance(answer, ProviderFailure):
                    raise answer
                # The turns say whose they are. Where the command was run has no say.
                owner = replace(memory, project=projects.marked(each.project) if each.project else None)
                for proposal in answer.facts[:_MAX_FACTS]:
                    _consider(owner, each, proposal, result)
                if len(answer.facts) > _MAX_FACTS:
                    memory.notify(f"The model offered {len(answer.facts)} facts at once; {_MAX_FACTS} were considered.")
                window.mark_read(result.dialog, each)
            except ProviderFailure as failure:
                result.failure = failure.leaving("The turns that it was to read stay new for the next run.")
    return result


def _dialog(memory: Memory, path: str | None) -> str:
    if path is None:
        dialogs = [file for file in notes.listing(memory) if file.source == "dialog"]
        if not dialogs:
            raise NotFound("No dialog has been captured here; nothing was sent. `lmemory install` sets up capture.")
        return max(dialogs, key=lambda file: (file.at or 0, file.path)).path
    found = workspace.find(memory.workspace, path)
    if not (found and workspace.is_dialog(found)):
        raise NotFound(f"{path!r:.200} is no dialog file; nothing was sent. Give a path under {workspace.DIALOG}.")
    return found


def _is_here(memory: Memory, turns: Window) -> bool:
    if turns.project and not projects.marked(turns.project).folder.is_dir():
        memory.notify(f"The turns of {turns.project} were left out, because that folder is gone.")
        return False
    return True


def _consider(memory: Memory, turns: Window, proposal: proposals.Proposal, result: Extracted) -> None:
    try:
        fact, source = proposals.draft(memory, turns, proposal)
        _require_news(memory, fact, source)
        done = facts.remember(memory, fact)
        if done.duplicate:
            raise Invalid(f"It repeats {done.fact.id}.")
        result.stored.append(done.fact)
    except Invalid as error:
        result.skipped.append({"entry": proposal.entry, "reason": str(error)})


def _require_news(memory: Memory, fact: Fact, source: Said) -> None:
    """Refuse an echo of memory. Wording settles the plain cases; only the model can tell a rewording from news."""
    # Recall also finds what an agent would have been given, and so may be repeating in its own words.
    found = likeness.similar(memory, fact) + search.recall(memory, fact.entry, limit=_RECALLED)
    alike = list(dict.fromkeys(each.fact for each in found))
    for other in alike:
        if _bare(other.entry) == _bare(fact.entry) or (source.role != "user" and likeness.worded_alike(fact, other)):
            raise Invalid(f"It repeats {other.id}.")
    verdict = _compare(memory, fact, alike) if alike else "new"
    ids = " or ".join(other.id for other in alike)
    if verdict == "repeat":
        raise Invalid(f"It repeats {ids}.")
    if verdict == "change":
        memory.notify(f"{fact.id} seems to replace {ids}. Nothing was deleted; `lmemory review` settles it.")


def _compare(memory: Memory, fact: Fact, alike: list[Fact]) -> str:
    question = Question(
        tasks.COMPARE,
        {"stored": [other.entry for other in alike], "new": fact.entry},
        _Verdict,
        {"verdict": "repeat"},
        usable=lambda answer: answer.verdict in _VERDICTS,
    )
    return client.ask(memory, "extract", question).verdict


def _bare(text: str) -> str:
    return re.sub(r"[\s.,;:!。，；：！]", "", text).casefold()
