"""Conversations as clients hold them: a transcript on disk, and the hooks that they run."""

import json
import uuid

from dsh_memory_mcp.base import clock
from tests.support import jsonl

PATIENT = ("--deadline", "600")  # no test depends on the machine's speed


def hook(home, client, **payload):
    """Run the hook, and return the context that it gives the agent."""
    result = home.cli("hook", *filter(None, [client]), *PATIENT, stdin=json.dumps(payload))
    assert result.exit_code == 0
    assert "gave up" not in result.stderr, result.stderr
    answer = json.loads(result.stdout or "{}")
    return answer.get("additional_context") or answer.get("hookSpecificOutput", {}).get("additionalContext", "")


def dialog(home):
    """Every captured turn, file by file."""
    paths = sorted((home.notes / "session" / "dialog").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def said(home):
    return [turn["text"] for turn in dialog(home)]


class ClaudeCode:
    client = "claude-code"

    def __init__(self, home, project=None, session=None):
        self.home, self.cwd, self.session = home, project or home.project, session or str(uuid.uuid4())
        self.transcript = self._transcript()
        self.transcript.parent.mkdir(parents=True, exist_ok=True)

    def fire(self, event, **fields):
        common = {"session_id": self.session, "cwd": str(self.cwd), "transcript_path": str(self.transcript)}
        return hook(self.home, self.client, hook_event_name=event, **common | fields)

    def start(self, source="startup"):
        return self.fire("SessionStart", source=source)

    def ask(self, prompt):
        context = self.fire("UserPromptSubmit", prompt=prompt)
        self.log("user", prompt)
        return context

    def turn(self, prompt, reply="Done."):
        """The transcript lags, as it does in real use: it gets the reply after the hook has run."""
        context = self.ask(prompt)
        self.fire("Stop", last_assistant_message=reply)
        self.log("assistant", reply)
        return context

    def log(self, role, content, **fields):
        content = [{"type": "text", "text": content}] if role == "assistant" and isinstance(content, str) else content
        place = {"uuid": str(uuid.uuid4()), "sessionId": self.session, "cwd": str(self.cwd)}
        self.write({"type": role, "message": {"role": role, "content": content}} | place | fields)

    def write(self, row):
        with self.transcript.open("ab") as file:
            file.write(jsonl([{"timestamp": clock.stamp(clock.now())} | row]).encode())

    def _transcript(self):
        return self.home.path / ".claude" / "projects" / self.cwd.name / f"{self.session}.jsonl"


class Codex(ClaudeCode):
    client = "codex"

    def __init__(self, home, project=None, session=None, **meta):
        super().__init__(home, project, session)
        self.write({"type": "session_meta", "payload": {"id": self.session, "cwd": str(self.cwd)} | meta})

    def log(self, role, content):
        repeated = {"type": "message", "role": role, "content": [{"type": "input_text", "text": f"context {content}"}]}
        self.write({"type": "response_item", "payload": repeated})
        kind, block = ("UserMessage", "text") if role == "user" else ("AgentMessage", "Text")
        item = {"type": kind, "content": [{"type": block, "text": content}]}
        self.write({"type": "event_msg", "payload": {"type": "item_completed", "item": item}})

    def _transcript(self):
        return self.home.path / ".codex" / "sessions" / "2026" / "03" / "02" / f"rollout-{self.session}.jsonl"
