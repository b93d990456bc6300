"""A hook's input and output, whichever client sent it."""

import os
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.dialog import injected
from dsh_memory_mcp.memory import Caller


class Moment(Enum):
    START = auto()
    PROMPT = auto()
    TURN_END = auto()
    COMPACTION = auto()
    SESSION_END = auto()


_MOMENTS = {
    "sessionstart": Moment.START,
    "userpromptsubmit": Moment.PROMPT,
    "beforeagent": Moment.PROMPT,
    "beforesubmitprompt": Moment.PROMPT,
    "stop": Moment.TURN_END,
    "afteragent": Moment.TURN_END,
    "afteragentresponse": Moment.TURN_END,
    "precompact": Moment.COMPACTION,
    "precompress": Moment.COMPACTION,
    "sessionend": Moment.SESSION_END,
}
_SETS_PROJECT_DIR = ("claude-code", "dsh")


@dataclass(frozen=True)
class Event:
    client: str
    name: str
    moment: Moment
    session: str
    project_folder: str  # where the session began
    folder: str  # where it is now
    source: str
    prompt: str
    reply: str
    transcript: Path | None  # only one that we can read

    def answer(self, context: str) -> Json:
        """The JSON that puts `context` before the agent."""
        text = injected.wrap(context)
        if self.client == "cursor":
            return {"additional_context": text} | ({"continue": True} if self.moment is Moment.PROMPT else {})
        return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": text}}


def parse(data: Json, installed_for: str | None, caller: Caller) -> Event | None:
    """None for an event that is not ours to handle."""

    def text(*keys: str) -> str:
        return next((value for key in keys if isinstance(value := data.get(key), str) and value), "")

    name = text("hook_event_name", "hookEventName")
    if name.lower() not in _MOMENTS or text("agent_id"):  # a sub-agent's prompts are not the user's
        return None
    client = _sender(data, name, text("transcript_path")) or installed_for or "claude-code"
    roots = data.get("workspace_roots")
    folder = text("cwd") or (str(roots[0]) if isinstance(roots, list) and roots else "")
    if os.name == "nt" and folder[2:3] == ":":  # Cursor spells a drive as in a URL
        folder = folder.removeprefix("/")
    if not folder and client != "cursor":  # Cursor runs hooks in its own folder
        folder = str(caller.folder or "")
    began = caller.environ.get("CLAUDE_PROJECT_DIR") if client in _SETS_PROJECT_DIR else None
    transcript = text("transcript_path") if client in ("claude-code", "codex", "vscode") else ""
    return Event(
        client=client,
        name=name,
        moment=_MOMENTS[name.lower()],
        session=text("session_id", "sessionId", "conversation_id") or Path(transcript).stem or f"{client} {folder}",
        project_folder=began or folder,
        folder=folder,
        source=text("source"),
        prompt=injected.strip(text("prompt")),
        reply=text("last_assistant_message", "prompt_response", "text"),
        transcript=Path(transcript).expanduser() if transcript else None,
    )


def _sender(data: Json, name: str, transcript: str) -> str | None:
    """Cursor and VS Code also run the hooks of Claude Code, so the input counts for more than the command."""
    if "cursor_version" in data or "conversation_id" in data:
        return "cursor"
    if "hookEventName" in data or "copilot-chat" in transcript:
        return "vscode"
    return "gemini" if name in ("BeforeAgent", "AfterAgent", "PreCompress") else None
