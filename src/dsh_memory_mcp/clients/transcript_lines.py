"""One line of a client's transcript. The formats are unstable, so whatever is unknown says nothing."""

from dataclasses import dataclass
from typing import Any

from dsh_memory_mcp.base.files import Json

_CODEX_ROLES = {
    "user_message": "user",
    "agent_message": "assistant",
    "UserMessage": "user",
    "AgentMessage": "assistant",
}
_CODEX_REQUEST = "## My request for Codex:"  # its editor extension puts open tabs and selections before this
_CLAUDE_UNSAID = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")


@dataclass(frozen=True)
class Line:
    role: str = ""
    text: str = ""
    id: str = ""
    session: str = ""
    folder: str = ""
    by_subagent: bool = False  # the whole transcript is


def parse(row: Json) -> Line:
    kind = row.get("type")
    if kind in ("user", "assistant"):
        return _claude_code(row)
    if kind in ("session_meta", "turn_context", "event_msg"):
        return _codex(kind, _object(row, "payload"))
    if kind in ("user.message", "assistant.message"):  # VS Code
        return Line(kind.removesuffix(".message"), _text(_object(row, "data").get("content")), _string(row, "id"))
    return Line()


def _claude_code(row: Json) -> Line:
    message = _object(row, "message")
    content = message.get("content")
    from_tool = isinstance(content, list) and any(_type(block) == "tool_result" for block in content)
    from_host = message.get("model") == "<synthetic>" or _object(row, "origin").get("kind", "human") != "human"
    if from_tool or from_host or any(map(row.get, _CLAUDE_UNSAID)):
        return Line()
    return Line(row["type"], _text(content), _string(row, "uuid"), _string(row, "sessionId"), _string(row, "cwd"))


def _codex(kind: str, payload: Json) -> Line:
    if kind == "session_meta":
        by_subagent = "subagent" in _object(payload, "source")
        return Line(session=_string(payload, "id"), folder=_string(payload, "cwd"), by_subagent=by_subagent)
    if kind == "turn_context":
        return Line(folder=_string(payload, "cwd"))
    item = _object(payload, "item") if _type(payload) == "item_completed" else payload
    role = _CODEX_ROLES.get(_string(item, "type"), "")
    text = _text(item.get("message", item.get("content", item.get("text")))) if role else ""
    return Line(role, text.rpartition(_CODEX_REQUEST)[2] if role == "user" else text)


def _text(content: Any) -> str:
    if isinstance(content, list):
        blocks = (block for block in content if _type(block) in ("text", "input_text", "output_text"))
        return "\n".join(_string(block, "text") for block in blocks)
    return content if isinstance(content, str) else ""


def _type(block: Any) -> str:
    return _string(block, "type").lower() if isinstance(block, dict) else ""


def _object(row: Json, key: str) -> Json:
    value = row.get(key)
    return value if isinstance(value, dict) else {}


def _string(row: Json, key: str) -> str:
    value = row.get(key)
    return value if isinstance(value, str) else ""
