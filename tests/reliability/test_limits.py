"""The limits hold, and awkward input costs little. The system ends a server that passes its cap."""

import json

import pytest

from tests.reliability.processes import Refused, Server
from tests.support import eventually, jsonl, turn

MIB = 1024 * 1024
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}x]\n" for n in range(1, 30))


@pytest.fixture
def server(home):
    with Server(home.project, RLIMIT_CPU=90, RLIMIT_DATA=1024 * MIB) as server:
        yield server


def search_when_indexed(server, query):
    """Megabytes of new text are indexed in the background. Returns the last reply, and the notices of all."""
    replies = []

    def is_whole():
        replies.append(server.call("memory_search", query=query))
        return "still being indexed" not in str(replies[-1].get("notices"))

    eventually(is_whole, 120)
    return replies[-1], str([reply.get("notices") for reply in replies])


def test_each_limit_admits_its_size_and_names_itself_beyond(home, server):
    def remember(type):
        return lambda text: server.call("remember", type=type, layer="user", entry=text)

    for call, unit, size, named in [
        (remember("lessons"), "茶", 300, "300"),
        (remember("lessons"), "🍵", 150, "300"),
        (remember("rules"), "x", 4000, "4,000"),
        (lambda text: server.call("recall", query=text), "茶", 8000, "8,000"),
        (lambda text: server.call("memory_search", query=text), "(", 8000, "8,000"),
    ]:
        call(unit * size)
        before = home.snapshot()
        for beyond in (size + 1, MIB):
            with pytest.raises(Refused, match=named) as refusal:
                call(unit * beyond)
            assert len(str(refusal.value)) < 500
        assert home.snapshot() == before

    home.write("daily/full.md", "x" * (4 * MIB - 10))
    before = home.snapshot()
    for arguments, named in [
        ({"content": "x" * (4 * MIB + 1)}, "4 MiB"),
        ({"path": "daily/full.md", "content": "one line too many", "layer": "user"}, "4 MiB"),
        ({"content": "---\n" + "key: value\n#\n" * 20_000 + "---\nbody"}, "64 KiB"),
        ({"content": "body", "description": "x" + " " * 200_000 + "x"}, "64 KiB"),
    ]:
        with pytest.raises(Refused, match=named):
            server.call("memory_write", **{"path": "digest/a.md"} | arguments)
    assert home.snapshot() == before


def test_files_past_a_limit_are_named_and_hide_nothing_else(home, server):
    home.write("digest/huge.md", "quokka " * MIB)
    home.write("digest/aliases.md", f"---\n{ALIASES}---\nquokka one")
    home.write("digest/nested.md", "---\na: " + "[" * 60_000 + "\n---\nquokka two")
    home.write("digest/long-header.md", "---\n" + "key: value\n" * 10_000 + "---\nquokka three")
    home.write(home.facts / "2026-01-01.rules.remember.jsonl", "[" * MIB + "\n" + "9" * MIB + "\n")

    found, notices = search_when_indexed(server, "quokka")

    assert sorted(hit["text"] for hit in found["hits"]) == ["quokka one", "quokka three", "quokka two"]
    assert all(said in notices for said in ("4 MiB", "64 KiB", "jsonl:1", "jsonl:2"))


def test_a_note_of_awkward_text_at_the_limit_is_masked_indexed_and_read(home, server):
    units = ["token=$(", "key ", 'key="', "://a:", "-----BEGIN PRIVATE " + "KEY-----", "eyJ", "sk-", "curl ", "密码是"]
    units += [" ", "#\n", "\n", "[", "`", "```\n", "PASSWORD=abcdefgh "]
    share = (4 * MIB - 1000) // len(units)
    content = "\n".join(unit * (share // len(unit.encode())) for unit in units) + "\nquokka"

    server.call("memory_write", path="digest/a.md", content=content)
    replies = [search_when_indexed(server, "quokka")[0], server.call("memory_read", path="a")]

    assert "quokka" in replies[0]["hits"][0]["text"]
    assert "abcdefgh" not in (home.notes / "digest/a.md").read_text("utf-8")
    assert all(len(json.dumps(reply, ensure_ascii=False)) < 24_000 for reply in replies)


def test_a_dialog_may_be_larger_than_the_memory_that_reads_it(home):
    filler = jsonl([{"role": "assistant", "content": [{"type": "image", "data": "x" * MIB}]}]).encode()
    path = home.write("session/dialog/long.jsonl", b"")
    with path.open("ab") as file:
        file.writelines([filler] * 270 + [jsonl([turn("quokka")]).encode()])

    with Server(home.project, env={"OPENBLAS_NUM_THREADS": "1"}, RLIMIT_CPU=90, RLIMIT_DATA=256 * MIB) as server:
        (hit,) = search_when_indexed(server, "quokka")[0]["hits"]
        assert "quokka" in server.call("memory_read", path=hit["path"], start=hit["start"])["text"]
    path.unlink()
