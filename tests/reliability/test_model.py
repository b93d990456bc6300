"""Tools, commands and edits by hand, in any order, against a model made of two dictionaries."""

import json
import shutil
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.support import FACT_FILE, fact, jsonl

TEXTS = st.sampled_from(["quokka tea", "订单 list", "wombat\nsecond line", r"numbat \| pipe", 'dingo "q" \u2028 🍵'])
LAYERS = st.sampled_from(["user", "project"])
NOTES = st.sampled_from(["digest/one.md", "digest/二.md"])
BAD_LINE = b'{"entry": \xff unreadable\n'


class Store(RuleBasedStateMachine):
    def __init__(self, home, agent):
        super().__init__()
        self.home, self.agent, self.serial = home, agent, count()
        self.folders = {"user": home.facts, "project": home.project / ".dsh" / "lmemory"}
        for folder in (*self.folders.values(), home.notes, home.dsh / "memory-mcp" / "history"):
            shutil.rmtree(folder, ignore_errors=True)
        self.facts = {}  # id: (layer, entry)
        self.notes = {}  # path: words
        self.undo = {}  # id or path: what `restore` must bring back
        self.bad_lines = 0

    def some_id(self, data):
        return data.draw(st.sampled_from(list(self.facts)))

    def change(self, table, key, value):
        if table.get(key) != value:
            self.undo[key] = table.get(key)
        table.pop(key, None)
        table.update({key: value} if value else {})

    def fact_files(self):
        return [path for folder in self.folders.values() for path in sorted(folder.glob("*.remember.jsonl"))]

    def add_by_hand(self, layer, line):
        path = self.folders[layer] / FACT_FILE
        old = path.read_bytes().rstrip(b"\n") + b"\n" if path.exists() else b""
        self.home.write(path, old + line)

    @rule(layer=LAYERS, entry=TEXTS)
    def remember(self, layer, entry):
        stored = self.agent.remember(entry, layer=layer)
        assert stored["duplicate"] == ((layer, entry) in self.facts.values()) == (stored["id"] in self.facts)
        self.facts[stored["id"]] = layer, entry

    @precondition(lambda self: self.facts)
    @rule(data=st.data(), entry=TEXTS)
    def update(self, data, entry):
        fact_id = self.some_id(data)
        self.agent.call("memory-update", id=fact_id, entry=entry)
        self.change(self.facts, fact_id, (self.facts[fact_id][0], entry))

    @precondition(lambda self: self.facts)
    @rule(data=st.data())
    def delete(self, data):
        fact_id = self.some_id(data)
        assert self.agent.call("memory-delete", id=fact_id)["removed"]
        self.change(self.facts, fact_id, None)

    @rule(entry=TEXTS)
    def forget(self, entry):
        doomed = {fact_id for fact_id, (_, text) in self.facts.items() if text == entry}
        ids = self.agent.call("forget", entry=entry)["ids"]
        assert doomed <= set(ids)
        self.facts = {fact_id: value for fact_id, value in self.facts.items() if fact_id not in doomed}
        self.undo = {key: value for key, value in self.undo.items() if key not in ids}
        assert self.home.holding(entry.split()[0]) == []

    @precondition(lambda self: self.undo)
    @rule(data=st.data())
    def restore(self, data):
        key = data.draw(st.sampled_from(list(self.undo)))
        self.home.report("restore", key)
        self.change(self.facts if key.startswith("m-") else self.notes, key, self.undo[key])

    @rule(path=NOTES, mode=st.sampled_from(["append", "replace"]))
    def write_note(self, path, mode):
        word, old = f"word{next(self.serial)}", self.notes.get(path)
        version = self.agent.call("memory_read", path=path)["version"] if old else None
        self.agent.call("memory_write", path=path, content=word, mode=mode, version=version, layer="user")
        if old and mode == "replace":
            self.change(self.notes, path, [word])
        else:
            self.notes[path] = [*(old or []), word]

    @precondition(lambda self: self.notes)
    @rule(data=st.data())
    def erase_note(self, data):
        path = data.draw(st.sampled_from(list(self.notes)))
        self.home.report("erase", path, "--confirm")
        del self.notes[path]
        self.undo.pop(path, None)

    @rule(path=NOTES)
    def type_a_note(self, path):
        self.notes[path] = [f"word{next(self.serial)}"]
        self.home.write(path, self.notes[path][0])

    @rule(layer=LAYERS, entry=TEXTS, ending=st.sampled_from(["\n", "\r\n", ""]))
    def type_a_fact(self, layer, entry, ending):
        row = fact(entry, id=f"m-{next(self.serial):010}", type="Lessons", createdAt="2026-08-14")
        self.add_by_hand(layer, (jsonl([row]).removesuffix("\n") + ending).encode())
        self.facts[row["id"]] = layer, entry

    @rule(layer=LAYERS)
    def type_a_bad_line(self, layer):
        self.add_by_hand(layer, BAD_LINE)
        self.bad_lines += 1

    @precondition(lambda self: self.facts)
    @rule(data=st.data())
    def cut_a_line(self, data):
        fact_id = self.some_id(data)
        for path in self.fact_files():
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(line for line in lines if fact_id.encode() not in line))
        del self.facts[fact_id]
        self.undo.pop(fact_id, None)

    @rule()
    def delete_the_cache(self):
        shutil.rmtree(self.home.dsh / "cache", ignore_errors=True)

    @invariant()
    def server_and_files_agree_with_the_model(self):
        listed = self.agent.call("memory-find")["entries"]
        assert sorted((each["id"], (each["layer"], each["entry"])) for each in listed) == sorted(self.facts.items())
        lines = [line for path in self.fact_files() for line in path.read_bytes().splitlines(keepends=True)]
        assert lines.count(BAD_LINE) == self.bad_lines
        assert sorted(json.loads(line)["id"] for line in lines if line.strip() and line != BAD_LINE) == sorted(
            self.facts
        )
        for path, words in self.notes.items():
            assert (self.home.notes / path).read_text("utf-8").split("---\n")[-1].split() == words
            assert self.agent.paths(words[-1])[0] == path


def test_any_sequence_of_calls_and_hand_edits_agrees_with_the_model(home, agent):
    run_state_machine_as_test(lambda: Store(home, agent), settings=settings(max_examples=20, stateful_step_count=25))
