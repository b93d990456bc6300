"""The index follows the disk."""

import os
import random
import shutil

import pytest

from tests.support import TEAM, eventually, fact, git, jsonl, turn


def test_a_store_of_one_fact_finds_it(agent):
    agent.remember("The staging database is rebuilt nightly.")
    (found,) = agent.call("recall", query="staging")["entries"]
    assert 0.5 < found["score"] <= 1


def test_an_edit_that_keeps_size_and_time_shows_in_the_next_search(home, agent):
    note = home.write("digest/release.md", "We ship on Friday.")
    before = note.stat()
    assert [hit["text"] for hit in agent.search("ship")] == ["We ship on Friday."]

    note.write_text("We ship on Monday.")
    os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [hit["text"] for hit in agent.search("ship")] == ["We ship on Monday."]


def test_a_checked_out_branch_shows_with_its_own_line_numbers(home, agent):
    home.write("digest/gone.md", "The walrus plan.")
    home.write("digest/moved.md", "The pelican plan.")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"], ["checkout", "-qb", "other"]):
        git(home.notes, *arguments)
    git(home.notes, "rm", "-q", "digest/gone.md")
    home.write("digest/moved.md", "# Old\n\nNothing.\n\n# New\n\nThe pelican plan.")
    git(home.notes, "commit", "-qam", "two")
    git(home.notes, "checkout", "-q", "-")
    assert len(agent.search("plan")) == 2

    git(home.notes, "checkout", "-q", "other")
    assert [(hit["path"], hit["start"], hit["end"]) for hit in agent.search("plan")] == [("digest/moved.md", 5, 7)]


def test_editing_one_note_leaves_the_others_findable(home, agent):
    for number in range(30):
        home.write(f"digest/{number}.md", f"Ticket code{number}x")
    agent.search("ticket")
    home.write("digest/7.md", "Now about llamas")
    agent.call("memory_write", path="digest/new.md", content="About alpacas")
    assert [agent.paths(word)[0] for word in ("llamas", "code8x", "alpacas")] == [
        "digest/7.md",
        "digest/8.md",
        "digest/new.md",
    ]


def test_a_large_store_shows_its_own_writes_at_once_and_edits_soon(home, agent):
    for number in range(1100):
        home.write(f"digest/{number}.md", "filler")
    agent.search("filler")
    agent.call("memory_write", path="digest/ours.md", content="ocelot")
    assert agent.paths("ocelot") == ["digest/ours.md"]
    home.write("digest/5.md", "tapir")
    assert eventually(lambda: agent.paths("tapir")) == ["digest/5.md"]


def test_a_line_that_is_finished_later_is_read_whole(home, agent):
    line = jsonl([turn("The heron has landed")])
    dialog = home.write("session/dialog/a.jsonl", line[:30])
    assert agent.search("heron") == []
    dialog.write_text(line)
    reply = agent.call("memory_search", query="heron")
    assert len(reply["hits"]) == 1
    assert "notices" not in reply


@pytest.mark.parametrize("seed", [1, 2])
def test_the_incremental_index_equals_a_rebuilt_one(home, agent, seed):
    chance = random.Random(seed)
    texts = [each["text"] for each in TEAM["facts"]]
    for step in range(80):
        text, number = chance.choice(texts), chance.randrange(4)
        rows = {home.facts / f"2026-01-0{number + 1}.lessons.remember.jsonl": fact(f"{text} {step}")}
        rows[home.notes / f"session/dialog/{number}.jsonl"] = turn(text)
        path = chance.choice([*rows, home.notes / f"digest/{number}.md"])
        line = jsonl([rows[path]]) if path in rows else f"# Part {step}\n\n{text} [[{chance.randrange(4)}]]\n"
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        match chance.choice(["append", "append", "append", "insert", "drop a line", "delete"]):
            case "append":
                home.write(path, "".join([*lines, line]))
            case "insert":
                home.write(path, "".join([line, *lines]))
            case "drop a line":
                home.write(path, "".join(lines[1:]))
            case "delete":
                path.unlink(missing_ok=True)
        agent.search(text)

    def answers():
        return [agent.search(question["text"], limit=20) for question in TEAM["questions"][::3]], agent.call(
            "memory-find"
        )

    incremental = answers()
    shutil.rmtree(home.dsh / "cache")
    assert sum(map(len, incremental[0])) > 20
    assert answers() == incremental
