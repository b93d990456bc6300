"""A hook's input and output, whichever client sent it."""

import os
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.clients import transcript_files
from dsh_memory_mcp.clients.tool_calls import Call, Result, as_object
from dsh_memory_mcp.clients.transcript_lines import text_of
from dsh_memory_mcp.dialog import injected
from dsh_memory_mcp.memory import Caller


class Moment(Enum):
    START = auto()
    PROMPT = auto()
    TOOL = auto()  # before or after a call
    TURN_END = auto()
    COMPACTION = auto()
    SESSION_END = auto()


_NAMES = {
    Moment.START: "sessionstart",
    Moment.PROMPT: "userpromptsubmit beforeagent beforesubmitprompt",
    Moment.TOOL: "pretooluse posttooluse posttoolusefailure beforetool aftertool",
    Moment.TURN_END: "stop afteragent afteragentresponse",
    Moment.COMPACTION: "precompact precompress",
    Moment.SESSION_END: "sessionend",
}
_MOMENTS = {name: moment for moment, names in _NAMES.items() for name in names.split()}
_GEMINI_EVENTS = ("BeforeAgent", "AfterAgent", "PreCompress", "BeforeTool", "AfterTool")
_SETS_PROJECT_DIR = ("claude-code", "dsh")
_OUTPUT_KEYS = ("llmContent", "text_result_for_llm", "textResultForLlm", "output", "stdout", "stderr")


@dataclass(frozen=True)
class Event:
    client: str
    name: str
    moment: Moment
    session: str
    project_folder: str  # where the session began, if the client says
    folder: str  # where it is now
    source: str
    prompt: str  # what a person typed
    reply: str
    transcript: Path | None  # only one that we can read
    call: Call
    result: Result

    def answer(self, context: str) -> Json:
        """The JSON that puts `context` before the agent. It never decides on a tool call."""
        text = injected.wrap(context)
        if self.client == "cursor":
            return {"additional_context": text} | ({"continue": True} if self.moment is Moment.PROMPT else {})
        if self.client == "copilot":
            return {"additionalContext": text}
        return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": text}}


def parse(data: Json, installed_for: str | None, caller: Caller) -> Event | None:
    """None for an event that is not ours to handle."""

    def text(*keys: str) -> str:
        return next((value for key in keys if isinstance(value := data.get(key), str) and value), "")

    name = text("hook_event_name", "hookEventName")
    if name.lower() not in _MOMENTS or text("agent_id"):  # a sub-agent's prompts are not the user's
        return None
    session, transcript = text("session_id", "sessionId", "conversation_id"), text("transcript_path", "transcriptPath")
    copilot_log = transcript_files.copilot_sessions(caller.environ) / Path(session).name / "events.jsonl"
    is_copilot = "session-state" in Path(transcript).parts or bool(session and os.path.isdir(copilot_log.parent))  # noqa: PTH112
    client = "copilot" if is_copilot else _sender(data, name, transcript) or installed_for or "claude-code"
    transcript = transcript or (str(copilot_log) if is_copilot else "")
    roots = data.get("workspace_roots")
    root = _without_url_slash(str(roots[0])) if isinstance(roots, list) and roots else ""
    # Cursor runs hooks in its own folder.
    folder = _without_url_slash(text("cwd")) or root or ("" if client == "cursor" else str(caller.folder or ""))
    began = caller.environ.get("CLAUDE_PROJECT_DIR") if client in _SETS_PROJECT_DIR else root
    return Event(
        client=client,
        name=name,
        moment=_MOMENTS[name.lower()],
        session=session or Path(transcript).stem or f"{client} {folder}",
        project_folder=began or folder,
        folder=folder,
        source=text("source"),
        # Qwen Code also sends tool results as prompts.
        prompt=injected.strip(_sound(client, text("submitted_prompt" if client == "qwen" else "prompt"))),
        reply=_sound(client, text("last_assistant_message", "prompt_response", "text")),
        transcript=Path(transcript).expanduser() if transcript.endswith((".jsonl", ".zstd")) else None,
        call=Call.of("", text("tool_name", "toolName"), data.get("tool_input", data.get("toolArgs"))),
        result=_result(data, failed=name.lower() == "posttoolusefailure"),
    )


def _result(data: Json, failed: bool) -> Result:
    given = next((data[key] for key in ("tool_response", "tool_result", "tool_output") if key in data), "")
    fields = as_object(given)
    errors = (data.get("error"), data.get("error_message"), as_object(fields.get("error")).get("message"))
    parts = [*errors, *map(fields.get, _OUTPUT_KEYS), None if fields else given]
    output = "\n".join(filter(None, map(text_of, parts)))
    if data.get("is_interrupt"):
        return Result("", output, failed=False)
    if failed or any(map(fields.get, ("error", "exit_code", "exitCode"))):
        return Result("", output, failed=True)
    return Result.of("", output, None)


def _sound(client: str, text: str) -> str:
    """On Windows, Cursor's input passes through the ANSI code page, which only ASCII survives."""
    return "" if client == "cursor" and os.name == "nt" and ("??" in text or not text.isascii()) else text


def _without_url_slash(folder: str) -> str:
    """Cursor spells a drive as in a URL."""
    return folder.removeprefix("/") if os.name == "nt" and folder[2:3] == ":" else folder


def _sender(data: Json, name: str, transcript: str) -> str | None:
    """Cursor and VS Code also run the hooks of Claude Code, so the input counts for more than the command."""
    if "cursor_version" in data or "conversation_id" in data:
        return "cursor"
    if "hookEventName" in data or "copilot-chat" in transcript:
        return "vscode"
    return "gemini" if name in _GEMINI_EVENTS else None
