"""The installed command, over stdio, in both protocol eras."""

import json
import subprocess
import sys

import pytest

from dsh_memory_mcp.memory import Caller, Memory
from tests.support import Agent


@pytest.mark.parametrize(("mode", "setting"), [("legacy", "on"), ("auto", "on"), ("legacy", "off"), ("auto", "off")])
def test_every_tool_and_resource_works_across_a_restart(home, resident, mode, setting):
    home.report("config", "set", "resident", setting)
    with Agent(stdio=True, mode=mode) as agent:
        rule = agent.remember("Ship only on Tuesdays.", type="rules", layer="project", cues="release day; 发版时间")
        lesson = agent.remember("Redis 的连接经常超时")
        doomed = agent.remember("The zebra cache is flaky.")
        agent.call("memory_write", path="digest/wiki/cache.md", content="We cache carts. See [[release]].")
        agent.call("memory_write", path="digest/procedure/release.md", content="Tag, then publish.", kind="notable")
        agent.call("memory_write", path="daily/2026-03-05.md", content="Moved carts to Valkey.")
        assert agent.call("memory_schedule", action="enable", cron="30 22 * * *")["next"]
    assert len(home.report("stop")["stopped"]) == (setting == "on")

    with Agent(stdio=True, mode=mode) as agent:
        assert agent.recall("发版时间") == ["Ship only on Tuesdays."]
        assert agent.recall("Redis连接超时怎么办") == ["Redis 的连接经常超时"]
        assert agent.call("memory-find")["total"] == 3
        assert agent.call("memory-update", id=rule["id"], entry="Ship only on Mondays.")["id"] == rule["id"]
        assert agent.call("memory-delete", id=lesson["id"])["removed"]
        assert agent.call("forget", entry="The zebra cache is flaky.")["ids"] == [doomed["id"]]
        assert agent.paths("publish")[0] == "digest/procedure/release.md"
        assert agent.call("memory_read", path="release")["backlinks"] == ["digest/wiki/cache.md"]
        assert agent.call("memory_dream")["material"][0]["text"] == "Moved carts to Valkey.\n"
        assert agent.call("memory_dream", done=True)["done"]
        assert agent.call("memory_schedule", action="status")["runs"][-1]["status"] == "ok"

        listed = agent.request("list_resources").resources
        texts = {each.uri: agent.request("read_resource", each.uri).contents[0].text for each in listed}
        assert len(texts) == 7
        assert "Ship only on Mondays." in texts["memory://brief"]
        assert json.loads(texts["memory://status"])["facts"] == 1
        assert texts["memory://notes/digest/wiki/cache.md"].endswith("See [[release]].\n")


def test_the_handshake_waits_for_no_index_model_or_heavy_library(home):
    """Speed itself is measured in benchmarks/; this holds its cause."""
    probe = "import sys, dsh_memory_mcp.cli.foreground; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "rjieba", "ctranslate2", "yaml", "croniter", "markdown_it", "jinja2"}.intersection(loaded)

    index = Memory.open(Caller("test")).index
    home.write("digest/a.md", "Waiting to be indexed")

    def while_the_index_is_locked(db):
        db.execute("BEGIN EXCLUSIVE")
        with Agent(stdio=True, mode="legacy") as agent:
            return agent.request("list_tools").tools

    assert index.store.run(while_the_index_is_locked)
