"""Facts through the tools: the plugin's files, layers, discovery, old schemas and bad input."""

import json
import shutil
from datetime import UTC, datetime

import pytest
import time_machine

from dsh_memory_mcp.facts import record, store
from tests.support import FACT_FILE, SAMPLES, fact, jsonl


@pytest.fixture(autouse=True)
def zone_of_the_samples(monkeypatch):
    monkeypatch.setenv("DSH_MEMORY_DREAM_TIME_ZONE", "Asia/Shanghai")


def rows_in(*folders):
    paths = (path for folder in folders for path in sorted(folder.rglob("*.remember.jsonl")))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def listed(agent, *keys, **filters):
    return sorted(tuple(each[key] for key in keys) for each in agent.call("memory-find", **filters)["entries"])


def test_the_plugins_stores_open_whole_and_reading_changes_nothing(home, agent):
    home.copy_samples()
    shutil.copytree(SAMPLES / "facts" / "old-version" / "before", home.project / ".agents" / "lmemory")
    shutil.copytree(SAMPLES / "facts" / "newline-entry", home.dsh / "memory", dirs_exist_ok=True)
    before, rows = home.snapshot(), rows_in(home.path)

    assert listed(agent, "entry", "scope", "domain") == sorted((r["entry"], r["scope"], r["domain"]) for r in rows)
    for path in (path for path in before if path.is_relative_to(home.notes) and path.suffix in (".md", ".jsonl")):
        if ".remember" not in path.name:
            read = agent.call("memory_read", path=path.relative_to(home.notes).as_posix())
            assert read["text"].encode() == before[path]
    assert agent.call("recall")["entries"]
    assert agent.search("Rotterdam customs")
    for command in ("status", "stats", "history", "doctor"):
        home.cli(command)
    assert home.snapshot() == before


def test_written_facts_have_the_plugins_bytes_table_and_catalog(home, agent, monkeypatch):
    sample = SAMPLES / "facts" / "shop-api" / ".dsh" / "lmemory"
    project = home.path / "no-git"
    project.mkdir()

    for path in sorted(sample.glob("*.jsonl")):
        for row in map(json.loads, path.read_bytes().splitlines()):
            monkeypatch.setattr(record, "new_id", lambda row=row: row["id"])
            fields = {key: value for key, value in row.items() if key not in ("id", "schemaVersion", "createdAt")}
            with time_machine.travel(datetime.fromtimestamp(row["createdAt"] / 1000, UTC), tick=False):
                agent.call("remember", **fields, project=str(project))

    written = {path.name: path.read_bytes() for path in (project / ".dsh" / "lmemory").glob("[!.]*")}
    assert written == {path.name: path.read_bytes() for path in sample.iterdir() if "08-16" not in path.name}


def test_cues_are_the_last_key_and_survive_with_unknown_keys(home, agent):
    row = fact("old", origin={"by": "another tool"})
    untouched = '{ "type": "rules", "entry":"\\u8336", "id": "m-0000000001", "schemaVersion": 3, "createdAt": 1,'
    untouched += ' "domain": "Style", "scope": "x", "weight": 1.50 }\r\n'
    path = home.write(home.facts / FACT_FILE, jsonl([row]) + untouched)

    agent.call("memory-update", id=row["id"], entry="new", cues="later; 以后")

    updated = {"entry": "new", "updatedAt": json.loads(path.read_bytes().splitlines()[0])["updatedAt"]}
    changed = fact("old") | updated | {"origin": row["origin"], "cues": "later; 以后"}
    assert path.read_bytes().decode() == jsonl([changed]) + untouched


def test_an_emptied_file_stays_with_a_bare_table_and_catalog(home, agent):
    stored = agent.remember("short-lived")
    agent.call("memory-delete", id=stored["id"])

    bare = (SAMPLES / "facts/shop-api/.dsh/lmemory/2026-08-16.lessons.remember.md").read_bytes()
    assert [path.read_bytes() for path in sorted(home.facts.glob("*.remember.*"))] == [b"", bare]
    assert json.loads((home.facts / "catalog.json").read_bytes()) == {"version": 1, "entries": []}


def test_the_catalog_command_rebuilds_the_plugins_bytes(home):
    home.copy_samples()
    before = {path: data for path, data in home.snapshot().items() if path.is_relative_to(home.facts)}
    for path in [*home.facts.rglob("catalog.json"), *home.facts.rglob("*.md")]:
        path.unlink()

    home.report("catalog")

    assert {path: path.read_bytes() for path in before} == before


def test_old_rows_keep_their_ids_across_processes_and_upgrade_on_the_next_write(home, agent, connect):
    shutil.copytree(SAMPLES / "facts" / "old-version" / "before", home.facts)
    ids = listed(agent, "entry", "id")
    shutil.rmtree(home.dsh / "cache")
    assert listed(connect(stdio=True), "entry", "id") == ids

    for _, fact_id in ids:
        agent.call("memory-update", id=fact_id, cues="c")

    upgraded = rows_in(SAMPLES / "facts" / "old-version" / "after")
    assert jsonl(rows_in(home.facts)) == jsonl(row | {"id": dict(ids)[row["entry"]], "cues": "c"} for row in upgraded)


def test_two_equal_rows_without_ids_are_two_facts(home, agent):
    old = {"type": "lessons", "domain": "Style", "scope": "x", "entry": "twice"}
    home.write_facts(old, old)
    (first,), (second,) = listed(agent, "id")

    agent.call("memory-delete", id=first)

    assert listed(agent, "id") == [(second,)]


def test_every_folder_counts_and_decides_the_layer(home, agent):
    for root, layer in ((home.path, "user"), (home.project, "project")):
        for folder in (".agents/lmemory", ".agents/memory", ".dsh/lmemory", ".dsh/memory"):
            home.write_rows(root / folder / FACT_FILE, [fact(f"{layer} {folder}", layer="user")])
    home.write_rows(home.facts / "global" / FACT_FILE, [fact("global folder")])
    home.write_rows(home.facts / "2026-01-01.lessons.remember.jsonl", [fact("global row", layer="global")])
    home.write_rows(home.project / ".dsh/lmemory/x.remember.jsonl", [fact("project row", layer="global")])
    home.write(home.notes / FACT_FILE.replace("jsonl", "md"), "| quokka |")

    found = listed(agent, "layer", "entry")

    assert len(found) == 11
    assert all(entry.startswith(layer) for layer, entry in found)
    assert agent.search("quokka") == []


def test_the_homes_can_be_moved_and_blank_means_unset(home, agent, monkeypatch):
    monkeypatch.setenv("DSH_HOME", "~/elsewhere")
    monkeypatch.setenv("DSH_AGENTS_HOME", " ")
    home.write_rows(home.path / ".agents" / "lmemory" / FACT_FILE, [fact("shared")])

    assert agent.remember("moved")["jsonlPath"].startswith(str(home.path / "elsewhere" / "lmemory"))
    assert listed(agent, "entry") == [("moved",), ("shared",)]


def test_another_project_neither_sees_nor_changes_a_projects_facts(home, agent):
    other = str(home.add_project("blog"))
    stored = agent.remember("ours", layer="project")

    assert listed(agent, "entry", project=other) == []
    assert not agent.call("memory-delete", id=stored["id"], project=other)["removed"]
    assert agent.call("forget", entry="ours", project=other)["removed"] == 0
    assert listed(agent, "entry") == [("ours",)]


def test_a_repeat_writes_nothing_but_another_layer_may_hold_the_same_text(home, agent):
    first = agent.remember("Use tabs.", type="rules")
    before = home.snapshot()

    repeats = [agent.remember(agent.recall("tabs")[0], type="rules") for _ in range(30)]

    assert {(each["id"], each["duplicate"], each["jsonlPath"]) for each in repeats} == {(first["id"], True, "-")}
    assert home.snapshot() == before
    assert not agent.remember("Use tabs.", layer="project")["duplicate"]


def test_a_write_shows_at_once_in_a_folder_of_over_a_thousand_files(home, agent):
    for number in range(1001):
        home.write(home.facts / f"2026-01-01.p{number}.rules.remember.jsonl", "")

    stored = agent.remember("fresh")

    assert agent.remember("fresh")["duplicate"]
    assert agent.call("memory-delete", id=stored["id"])["removed"]
    assert agent.call("memory-find")["total"] == 0


@pytest.mark.parametrize("fields", [{"entry": "two\nlines"}, {"scope": "a|b"}, {"references": r"a\|b"}])
def test_a_fact_that_the_plugin_cannot_render_lies_apart(home, agent, fields):
    plain, turned = agent.remember("plain"), agent.remember("turned")

    agent.remember(**{"entry": "new", "layer": "user"} | fields)
    agent.call("memory-update", id=turned["id"], **fields)

    main, apart = sorted(home.facts.glob("*.jsonl"))
    assert [json.loads(line)["id"] for line in main.read_bytes().splitlines()] == [plain["id"]]
    assert ".verbatim." in apart.name
    assert [json.loads(line).items() >= fields.items() for line in apart.read_bytes().splitlines()] == [True, True]
    assert len(apart.with_suffix(".md").read_bytes().splitlines()) == 4


@pytest.mark.parametrize("layer", ["user", "project"])
def test_a_full_file_is_followed_by_another(agent, monkeypatch, layer):
    monkeypatch.setattr(store, "FULL_AT_BYTES", 300)

    assert len({agent.remember(f"fact {number}", layer=layer)["jsonlPath"] for number in range(4)}) == 2


def test_bad_lines_are_named_and_kept_and_a_new_row_starts_its_own_line(home, agent):
    path = home.facts / agent.remember("first")["jsonlPath"]
    joined = jsonl([fact("a"), fact("b")]).replace("\n", "", 1).encode()
    damaged = joined + b"\xff\xfe\n[1]\n" + jsonl([fact("c", domain="Nope"), fact("last")]).encode().rstrip()
    path.write_bytes(damaged)

    agent.remember("new")

    found = agent.call("memory-find")
    assert [each["entry"] for each in found["entries"]].count("last") == 1 == found["total"] - 1
    assert [notice.split(": ")[0] for notice in found["notices"]] == [f"{path}:{line}" for line in (1, 2, 3, 4)]
    assert path.read_bytes().startswith(damaged + b'\n{"id"')


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("remember", {"type": "rule"}, "rules, lessons"),
        ("remember", {"layer": "team"}, "project, user"),
        ("remember", {"layer": "global"}, "user or project"),
        ("remember", {"domain": "Misc"}, "OutputContract"),
        ("remember", {"entry": " \n"}, "blank"),
        ("remember", {"cues": "x" * 1001}, "1,000"),
        ("remember", {"project": "no/such/folder"}, "not a folder"),
        ("remember", {"layer": "project", "project": "~"}, "No project"),
        ("memory-update", {"id": "42", "entry": "x"}, "m-1a2b3c4d5e"),
        ("memory-update", {"id": "m-0000000000", "entry": "x"}, "No fact has id"),
        ("memory-update", {"id": fact("rule")["id"], "entry": ""}, "blank"),
        ("memory-update", {"id": fact("shared")["id"], "entry": "x"}, "global"),
        ("memory-delete", {"id": fact("shared")["id"]}, "global"),
        ("memory-delete", {"id": fact("rule")["id"]}, "confirm=true"),
        ("forget", {"entry": "rule"}, "confirm=true"),
        ("forget", {"entry": " "}, "blank"),
    ],
)
def test_bad_input_says_what_is_valid_and_changes_nothing(home, agent, tool, arguments, said):
    home.write_facts(fact("rule", type="rules"), fact("shared", layer="global"))
    before = home.snapshot()
    defaults = {"type": "rules", "layer": "user", "entry": "text"} if tool == "remember" else {}

    assert said in agent.refusal(tool, **defaults | arguments)
    assert home.snapshot() == before


@pytest.mark.parametrize("link", [".dsh", ".dsh/lmemory"])
def test_a_repositorys_symlink_cannot_lead_facts_out_of_it(home, agent, link):
    outside = home.path / "outside"
    for folder in (outside, outside / "lmemory"):
        home.write_rows(folder / FACT_FILE, [fact("private")])
    (home.project / link).parent.mkdir(exist_ok=True)
    (home.project / link).symlink_to(outside, target_is_directory=True)
    before = home.snapshot()

    assert "leads outside" in agent.refusal("remember", type="rules", layer="project", entry="x")
    assert agent.call("memory-find")["total"] == agent.call("forget", entry="private")["removed"] == 0
    assert home.snapshot() == before


def test_a_lesson_with_the_same_text_does_not_keep_a_rule_out(agent):
    stored = [agent.remember("Never push on Friday.", type=type) for type in ("lessons", "rules", "rules")]

    assert [each["duplicate"] for each in stored] == [False, False, True]
    assert "Never push on Friday." in agent.call("recall")["brief"]


def test_a_large_catalog_follows_each_change(home, agent):
    home.write_facts(*(rows := [fact(f"Fact number {number}.") for number in range(500)]))
    added = [agent.remember(entry)["id"] for entry in ("one", "two", "茶")]
    agent.call("memory-update", id=rows[7]["id"], entry="changed")
    agent.call("memory-delete", id=added[1])
    patched = (home.facts / "catalog.json").read_bytes()

    home.report("catalog")

    assert (home.facts / "catalog.json").read_bytes() == patched
