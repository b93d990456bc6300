"""A local server that speaks the chat-completions format, with the faults of the real ones.

Import `provider_fixture` into a test module to get `provider`: the running server, with the settings pointing at it.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dsh_memory_mcp.provider import client

KEY = "made-up-key-7391"
USAGE = {
    "prompt_tokens": 1000,
    "prompt_cache_hit_tokens": 600,
    "prompt_cache_miss_tokens": 400,
    "completion_tokens": 50,
    "total_tokens": 1050,
}


@dataclass
class Reply:
    """`content` is the model's text, or an object to send as JSON. `body` replaces the whole response."""

    content: object = ""
    status: int = 200
    finish: str = "stop"
    blank_lines: int = 0
    endless: bool = False  # only ever sends blank lines, as for a request that stays queued
    body: bytes | None = None
    headers: dict = field(default_factory=dict)
    usage: dict | None = field(default_factory=USAGE.copy)

    def encode(self, model):
        if self.body is not None:
            return self.body
        if self.status != 200:
            return json.dumps({"error": {"message": self.content, "type": "unknown_error", "code": None}}).encode()
        text = self.content if isinstance(self.content, str) else json.dumps(self.content, ensure_ascii=False)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": self.finish}
        completion = {"id": "1", "object": "chat.completion", "model": model, "choices": [choice], "usage": self.usage}
        return json.dumps(completion).encode()


# What no job may take for an answer.
FAULTS = {
    "402": Reply("Insufficient Balance", status=402),
    "429": Reply("Rate limit reached", status=429),
    "503": Reply("Server overloaded", status=503),
    "blank content": Reply("   \n", blank_lines=2),
    "cut-off JSON": Reply('{"facts": [{"entry": "Use p'),
    "out of tokens": Reply('{"ids": [], "facts": [], "findings": [], "notes": [], "candidates": []}', finish="length"),
    "another shape": Reply({}),
    "keep-alive and nothing else": Reply(body=b"", blank_lines=3),
}
every_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def task(self):
        return self.body["messages"][0]["content"]

    @property
    def data(self):
        return json.loads(self.body["messages"][1]["content"])

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class FakeProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.closing = threading.Event()
        self._replies = [Reply("The test scripted no reply.", status=400)]
        self._lock = threading.Lock()

    def answer(self, *replies):
        """One for each request, and the last for all that follow: content, a `Reply`, or a function of the request."""
        self._replies = list(replies)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(Request(self.path, dict(self.headers), body))
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"\n" * reply.blank_lines)
            while reply.endless and not self.server.closing.wait(0.05):
                self.wfile.write(b"\n")
            self.wfile.write(reply.encode(body["model"]))

    def log_message(self, *_):
        pass


@pytest.fixture(name="provider")
def provider_fixture(home, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)
    with FakeProvider() as server:
        # In the environment, so that no change to the stored settings can lead to DeepSeek's own address.
        monkeypatch.setenv("DSH_MEMORY_BASE_URL", server.url)
        home.report("config", "set", "provider", "deepseek-official")
        home.report("config", "set", "apiKey", KEY)
        yield server
