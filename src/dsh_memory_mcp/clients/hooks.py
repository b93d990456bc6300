"""What happens at each moment of a conversation. Whatever goes wrong, the client goes on."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from dsh_memory_mcp.base import files, log, projects
from dsh_memory_mcp.base.errors import Failure
from dsh_memory_mcp.clients import events, known, transcripts
from dsh_memory_mcp.clients.events import Event, Moment
from dsh_memory_mcp.dialog import injected, session
from dsh_memory_mcp.dialog.turns import Turn
from dsh_memory_mcp.dream import schedule
from dsh_memory_mcp.memory import Caller, Memory, brief, capture, reminders
from dsh_memory_mcp.memory.session_state import SessionState
from dsh_memory_mcp.provider import triggers

_NOT_READY = "The user's standing rules could not be read in time. Call recall without a query to get them."
_LAST_TURNS = 50


@dataclass
class Outcome:
    """Filled in before any write, so that a held lock cannot keep the answer back."""

    stdout: str = ""
    stderr: str = ""


def run(read_input: Callable[[], bytes], installed_for: str | None, caller: Caller, deadline: float) -> Outcome:
    """Work that outlasts the deadline ends with the process. Every write is safe to kill, and the next hook goes on."""
    outcome = Outcome()

    def work() -> None:
        try:
            event = events.parse(files.parse_object(read_input()), installed_for, caller)
            if event and not _has_own_hook(event, installed_for):
                _Hook(event, _open(event, caller), outcome).handle()
        except Exception as error:
            log.error("a hook failed", error)
            reason = error if isinstance(error, Failure) else f"{type(error).__name__}; see {log.path()}"
            outcome.stderr = f"The memory hook gave up, and the client goes on without it: {reason}"

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    worker.join(deadline)
    if worker.is_alive():
        log.info("a hook ran out of time")
    return replace(outcome)


def _has_own_hook(event: Event, installed_for: str | None) -> bool:
    borrowed = installed_for == "claude-code" and event.client != installed_for
    own_file = known.client(event.client).hooks_file if borrowed else None
    return bool(own_file and known.HOOK_COMMAND.search((files.read(own_file) or b"").decode(errors="replace")))


def _open(event: Event, caller: Caller) -> Memory:
    memory = Memory.open(replace(caller, client=f"{event.client} hook", folder=None)).with_keywords_only()
    return memory.within(projects.once_at(event.project_folder))


@dataclass(frozen=True)
class _Hook:
    event: Event
    memory: Memory
    outcome: Outcome

    def handle(self) -> None:
        moment = self.event.moment
        if moment is Moment.START:
            self._start()
        elif moment is Moment.PROMPT:
            self._prompt()
        else:
            said, dialog = self._capture(self.event.prompt, self.event.reply)
            if moment is Moment.TURN_END:
                triggers.turn_ended(self.memory, self.event.session, said, dialog)
            elif moment is Moment.COMPACTION:
                triggers.context_changed(self.memory, self.event.session, dialog)
        self.outcome.stderr = "\n".join(self.memory.notices)

    def _start(self) -> None:
        self._say(_NOT_READY)
        pending = schedule.ANNOUNCEMENT if schedule.is_due(self.memory) else ""
        self._say(_NOT_READY, pending)
        rules = brief.build(self.memory, reserve=len(injected.wrap("")))
        doubt = capture.doubt_about_settings(self.memory)
        self._say(rules.text, pending, f"Tell the user that no dialog is captured, because {doubt}." if doubt else "")
        # After compaction the agent no longer has what it heard; after a resumption it does.
        kept = self._heard if self.event.source == "resume" else set()
        self._state.update(heard=sorted(kept | {rule.fact.id for rule in rules.rules}))
        if self.event.source == "resume":
            dialog = None if self._refused else session.path_of(self.event.session)
            triggers.context_changed(self.memory, self.event.session, dialog)

    def _prompt(self) -> None:
        prompt = self.event.prompt
        request = triggers.prompt_arrived(self.memory, self.event.session, prompt)
        self._say(request)
        try:
            reminder = reminders.for_prompt(self.memory, prompt, self._heard)
            self._say(reminder.text, request)
            if reminder.rules:
                self._state.update(heard=sorted(self._heard | {each.fact.id for each in reminder.rules}))
        finally:
            if request:
                triggers.agent_was_asked(self.event.session)
            # These clients never show the prompt again.
            if self.event.client != "gemini" and (self.event.client == "vscode" or not self.event.transcript):
                self._capture(prompt, "", catch_up=False)

    def _capture(self, prompt: str, reply: str, catch_up: bool = True) -> tuple[list[Turn], str | None]:
        """The newest turns and their dialog file. A transcript may lag, so the input's own words follow it."""
        event, memory = self.event, self.memory
        said = [Turn("user", prompt), Turn("assistant", injected.strip(reply))]
        path = event.transcript if catch_up and event.transcript and event.transcript.is_file() else None
        if self._refused:
            if path and not capture.doubt_about_settings(memory):  # turning capture on must not fetch these later
                self._state.update(skip_to=path.stat().st_size)
            return said, None
        name, new = event.session, list[Turn]()
        if path:
            transcript = transcripts.Transcript(memory, path, session=name)
            for batch in transcript.follow(self._state.read().get("skip_to", 0)):
                new = (new + batch.turns)[-_LAST_TURNS:]
            name = transcript.bookmark.session or name
        captured = capture.Recorder(memory, name).record(said)
        return new + captured.turns, captured.path

    def _say(self, *parts: str) -> None:
        context = "\n".join(filter(None, parts))
        self.outcome.stdout = json.dumps(self.event.answer(files.printable(context))) if context else ""

    @property
    def _refused(self) -> bool:
        return bool(capture.refusal(self.memory, self.event.folder))

    @property
    def _heard(self) -> set[str]:
        return set(self._state.read().get("heard", ()))

    @cached_property
    def _state(self) -> SessionState:
        return SessionState(self.event.session)
