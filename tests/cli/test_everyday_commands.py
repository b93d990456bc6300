import json

import pytest

from dsh_memory_mcp.cli.commands import lmemory
from tests.support import fact


def test_a_person_and_an_agent_share_one_memory(home, agent):
    stored = home.report("remember", "Use uv, not pip.", "--layer", "user", "--cues", "装依赖")
    assert agent.recall("装依赖") == ["Use uv, not pip."]
    assert stored["id"] in home.cli("query", "uv").stdout
    assert "Use uv, not pip." in home.cli("query").stdout
    assert home.report("search", "pip")["hits"] == agent.search("pip")


def test_status_and_stats_count_the_samples(home):
    home.copy_samples()
    status, stats = home.report("status"), home.report("stats")
    assert (status["facts"], status["notes"], status["dialogs"], status["workspace"]) == (11, 9, 3, str(home.notes))
    assert stats["facts"]["layers"] == {"project": 3, "user": 6, "global": 2}
    assert {day["date"]: day["kind"] for day in stats["days"]}["2026-12-09"] == "conflict"


def test_catalog_is_rebuilt_from_the_facts(home):
    home.write_facts(fact("Written by hand"))
    home.report("catalog")
    assert json.loads((home.facts / "catalog.json").read_bytes())["entries"][0]["entry"] == "Written by hand"


def test_config_get_prints_the_value_in_effect(home, monkeypatch):
    home.report("config", "set", "recallTopK", "3")
    assert home.cli("config", "get", "recallTopK").stdout == "3\n"
    monkeypatch.setenv("DSH_MEMORY_RECALL_TOP_K", "7")
    assert home.cli("config", "get", "recallTopK").stdout == "7\n"


def test_stored_text_cannot_steer_the_terminal(home):
    home.write_facts(fact("Beware \x1b]0;title\x07 of escapes"))
    assert "Beware ]0;title of escapes" in home.cli("query", "escapes").stdout


@pytest.mark.parametrize(
    "arguments",
    [("remember", "x"), ("config", "get", "colour"), ("query", "x", "--since", "soon"), ("help", "nothing")],
)
def test_a_failure_exits_non_zero_with_a_message(home, arguments):
    result = home.cli(*arguments)
    assert result.exit_code != 0
    assert "Error: " in result.stderr


def test_help_lists_and_explains_every_command(home):
    overview = home.cli("help").stdout
    for name in lmemory.list_commands(None):
        assert f"\n  {name} " in overview
        assert home.cli("help", name).stdout.startswith(f"Usage: lmemory {name}")


def test_a_decision_is_changed_or_deleted_by_its_id_and_each_can_be_undone(home):
    def rules():
        return [(each["entry"], each.get("cues")) for each in home.report("query")["entries"]]

    fact_id = home.report("remember", "Deploy on Monday.", "--layer", "project")["id"]
    undo = f"lmemory restore {fact_id}"

    assert undo in home.cli("update", fact_id, "Deploy on Friday.", "--cues", "release").stdout
    assert undo in home.cli("delete", fact_id).stdout
    assert rules() == []
    home.report("restore", fact_id)
    assert rules() == [("Deploy on Friday.", "release")]


def test_a_similar_fact_comes_with_the_next_step(home):
    old = home.report("remember", "Deploys happen on Monday.", "--layer", "user")["id"]
    assert f"lmemory delete {old}" in home.cli("remember", "Deploys happen on Friday.", "--layer", "user").stdout


@pytest.mark.parametrize("arguments", [("update", "m-0000000000", "x"), ("delete", "m-0000000000")])
def test_changing_an_unknown_fact_fails_and_says_where_ids_are(home, arguments):
    result = home.cli(*arguments)
    assert (result.exit_code, "lmemory query" in result.stderr) == (1, True)


def test_a_root_that_does_not_exist_is_named_when_set_and_by_the_doctor(home):
    vault = home.path / "vault"
    assert "no folder" in home.cli("config", "set", "root", vault).stderr
    assert f"{vault}:1: error" in home.cli("doctor").stdout
    vault.mkdir()
    assert home.cli("config", "set", "root", vault).stderr == ""
    assert home.report("doctor")["findings"] == []


def test_outside_a_terminal_a_bar_shows_and_the_result_has_its_own_line(home):
    home.write("digest/a.md", "text")
    result = home.cli("index")
    assert "%|" in result.stderr
    assert result.output.endswith("\nIndexed 0 facts, 1 note and 0 dialog files.\n")
