"""Capture: what was said goes into its session's dialog file, and an excerpt into the day's page."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_memory_mcp.base import clock, files, git, home, masking, projects, settings
from dsh_memory_mcp.base.errors import Failure, Invalid
from dsh_memory_mcp.dialog import injected
from dsh_memory_mcp.dialog.session import SessionFile, path_of
from dsh_memory_mcp.dialog.turns import Turn
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.memory.session_state import SessionState
from dsh_memory_mcp.notes import day_pages

_CAPTURE_KEYS = ("capture", "captureExclude")


@dataclass(frozen=True)
class Captured:
    session: str
    path: str
    turns: list[Turn]  # those that were new


class Recorder:
    """Records one session, in as many batches as it takes."""

    def __init__(self, memory: Memory, session: str) -> None:
        self._memory = memory
        self._session = files.printable(session[:200])
        self._file = SessionFile(memory.workspace, self._session, memory.zone)

    def record(self, said: list[Turn]) -> Captured:
        turns = [turn for turn in map(self._cleaned, said) if turn.text]
        new = self._file.add(turns) if turns else []
        if new:
            self._add_excerpts(new)
            self._memory.index.expire()
        return Captured(self._session, self._file.path, new)

    def _cleaned(self, turn: Turn) -> Turn:
        text = self._memory.masked(injected.strip(files.printable(turn.text)))
        # Not every client's ids are unique by themselves.
        turn_id = turn.id and files.digest([turn.id, turn.role, text])
        if project := self._memory.project:
            turn = replace(turn, project=project.id, folder=str(project.root))
        return replace(turn, text=text, id=turn_id, session=self._session, at=turn.at or clock.now())

    def _add_excerpts(self, turns: list[Turn]) -> None:
        """Of the user's words and the final replies: what an agent says between its steps is left out."""
        pages: dict[str, list[day_pages.Excerpt]] = defaultdict(list)
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            if turn.role == "user" or following is None or following.role == "user":
                moment = clock.local(turn.at or 0, self._memory.zone)
                excerpt = day_pages.Excerpt(f"{moment:%H:%M}", turn.role, turn.text)
                pages[moment.date().isoformat()].append(excerpt)
        for day, excerpts in pages.items():
            try:
                day_pages.add(self._memory.workspace, day, self._memory.project, self._session, excerpts)
            except Failure as error:
                self._memory.notify(f"The turns are saved, but not their excerpts. {error}")


def exchange(memory: Memory, user: str, assistant: str, session: str | None = None) -> Captured:
    """Record a prompt and its reply. Without a session, a client's day in a project counts as one."""
    if not (user.strip() or assistant.strip()):
        raise Invalid("user and assistant are both blank; nothing was captured. Give what at least one of them said.")
    if reason := refusal(memory):
        raise Invalid(f"Nothing was captured, because {reason}.")
    if session and masking.mask(session)[1]:  # it becomes a file's name
        raise Invalid("session seems to hold a secret; nothing was captured. Name the session after its topic.")
    session = session or f"{files.digest([memory.client, memory.mark], 8)}-{clock.day(clock.now(), memory.zone)}"
    said = [Turn("user", user), Turn("assistant", assistant)]
    return Recorder(memory, session).record(said)


def dialog_paths(memory: Memory, session: str) -> set[str]:
    """The dialog files that hold a client's conversation, with those of the conversations that it was forked from."""
    return {path_of(session), *SessionState(session).read().get("dialogs", ())}


def refusal(memory: Memory, folder: str | None = None) -> str | None:
    """Why nothing may be captured in this project, or in a folder of it."""
    if not memory.settings.capture:
        return "capture is off; `lmemory config set capture on` turns it on"
    if doubt := doubt_about_settings(memory):
        return doubt
    if is_excluded(memory, folder):
        return "this folder is listed in the setting captureExclude"
    return None


def doubt_about_settings(memory: Memory) -> str | None:
    """A setting that could not be read may be the one that forbids capture."""
    for problem in memory.settings.problems:
        whole_file = problem.path == str(settings.own_file()) and problem.reason.startswith("settings ignored")
        if whole_file or any(f"{key} " in problem.reason for key in _CAPTURE_KEYS):
            return f"the settings may forbid it and cannot be read ({problem}); mend them"
    return None


def is_excluded(memory: Memory, folder: str | None = None) -> bool:
    """Whether the setting lists a folder above this one, or above any place that the project has had."""
    excluded = [home.absolute(each) or each for each in memory.settings.capture_exclude]
    places = {*(memory.project.places if memory.project else ()), *filter(None, [home.absolute(folder)])}
    # Without regard to case: on macOS and Windows both spellings name one folder.
    if any(Path(place.casefold()).is_relative_to(each.casefold()) for each in excluded for place in places):
        return True
    listed = (projects.at(each) for each in excluded if git.is_repository(Path(each)))
    return any(project and project.id in memory.marks for project in listed)
