"""`lmemory import`."""

import shutil

from dsh_memory_mcp.clients import transcripts
from dsh_memory_mcp.clients.transcript_files import Log
from dsh_memory_mcp.clients.transcripts import Transcript
from dsh_memory_mcp.memory import Caller, Memory
from tests.clients.sessions import ClaudeCode, Codex, dialog, said, zstd

GRAPH = [
    {"type": "entity", "name": "Cart Service", "entityType": "service", "observations": ["Runs on port 8412"]},
    {"type": "entity", "name": "cart-service", "entityType": "repository", "observations": ["TOKEN=made-up-12345678"]},
    {"type": "entity", "name": "../🙂", "entityType": "mood", "observations": []},
    {"type": "relation", "from": "Cart Service", "to": "订单库", "relationType": "writes to"},
]


def test_both_clients_are_imported_once_with_their_dates_and_projects(home, connect):
    blog = home.add_project("blog")
    ClaudeCode(home).log("user", "Carts live in Valkey.", timestamp="2026-03-05T12:00:00Z")
    old = Codex(home, blog)
    old.write({"type": "event_msg", "payload": {"type": "user_message", "message": "Posts live in Valkey."}})
    Codex(home, blog, source={"subagent": "review"}).log("user", "A sub-agent on Valkey.")

    first = home.cli("import")
    assert "2 new turns in 2 sessions" in first.stdout
    assert "import" in first.stderr  # the progress bar
    before = home.snapshot()
    assert home.report("import")["turns"] == 0
    assert home.snapshot() == before

    assert [(hit["text"], hit["date"]) for hit in connect().search("Valkey")] == [
        ("Carts live in Valkey.", "2026-03-05")
    ]
    assert [hit["text"] for hit in connect(project=blog).search("Valkey")] == ["Posts live in Valkey."]


def test_an_interrupted_import_goes_on_where_it_stopped(home):
    session = ClaudeCode(home)
    expected = [f"Turn {number}." for number in range(6)]
    for text in expected:
        session.log("user", text)
        session.log("user", [{"type": "tool_result", "content": "x" * 500_000}])
    batches = Transcript(Memory.open(Caller("test")), Log(session.transcript)).follow()
    stored = len(next(batches).turns)
    batches.close()

    assert 0 < stored < 6
    assert home.report("import")["turns"] == 6 - stored
    assert said(home) == expected


def test_a_project_that_is_gone_does_not_leak_into_others(home, agent):
    gone = home.add_project("gone")
    ClaudeCode(home, gone).log("user", "The heron launch is secret.")
    gone.rename(home.path / "moved")

    home.report("import")

    assert dialog(home)[0]["project"] == str(gone)
    assert agent.search("heron") == []


def test_a_compressed_transcript_is_read_and_counts_as_its_original(home):
    session = Codex(home)
    session.log("user", "Before.")
    home.report("import")
    session.log("assistant", "After.")
    session.transcript.with_suffix(".jsonl.zst").write_bytes(zstd.compress(session.transcript.read_bytes()))
    session.transcript.unlink()

    home.report("import")

    assert said(home) == ["Before.", "After."]


def test_bad_and_huge_lines_are_passed_over_in_a_file_saved_on_windows(home, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_LINE", 1000)
    session = ClaudeCode(home)
    session.log("user", "One.")
    session.log("user", [{"type": "tool_result", "content": "x" * 5000}])
    session.log("user", "Two.")
    lines = session.transcript.read_bytes().splitlines()
    session.transcript.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:2], b"", b"{broken", lines[2]]))

    report = home.report("import", session.transcript)

    assert said(home) == ["One.", "Two."]
    assert report["notices"] == [f"{session.transcript}:1: 1 lines skipped: not JSON in UTF-8"]


def test_one_damaged_file_fails_the_command_but_not_the_others(home):
    session = Codex(home)
    session.log("user", "Sound.")
    shutil.copy(session.transcript, session.transcript.with_name("damaged.jsonl.zst"))

    result = home.cli("import")

    assert result.exit_code == 1
    assert "damaged.jsonl.zst" in result.stderr
    assert said(home) == ["Sound."]


def test_a_path_with_nothing_to_import_is_an_error(home):
    for arguments in ([], [home.path / "missing"], [home.write(home.path / "other.jsonl", '{"a": 1}\n')]):
        assert home.cli("import", *arguments).exit_code == 1


def test_the_reference_servers_graph_becomes_linked_notes(home, agent):
    report = home.report("import", home.write_rows(home.path / "memory.jsonl", GRAPH))

    assert report["notes"] == len(list(home.notes.glob("digest/wiki/graph/*.md"))) == 4
    service = agent.paths("port 8412")[0]
    (target,) = agent.call("memory_read", path=service)["links"]
    assert "# 订单库" in agent.call("memory_read", path=target)["text"]
    assert home.holding("made-up-12345678") == [home.path / "memory.jsonl"]


def test_a_second_import_of_the_graph_adds_only_what_is_new(home, agent):
    home.report("import", home.write_rows(home.path / "memory.jsonl", GRAPH))
    note = home.notes / agent.paths("port 8412")[0]
    note.write_bytes(note.read_bytes() + b"Added by hand.\n")
    assert home.report("import", home.path / "memory.jsonl")["notes"] == 0

    grown = GRAPH[0] | {"observations": ["Runs on port 8412", "Has two replicas"]}
    home.report("import", home.write_rows(home.path / "memory.jsonl", [grown, *GRAPH[1:]]))

    text = note.read_text("utf-8")
    assert [text.count(part) for part in ("8412", "Added by hand.", "two replicas")] == [1, 1, 1]
