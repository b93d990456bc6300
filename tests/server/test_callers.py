"""Which project a call is about."""

import pytest
from mcp import types

from dsh_memory_mcp.server.app import MemoryServer
from dsh_memory_mcp.server.callers import Callers, folder_of
from tests.clients.sessions import DeepSeekHarness, said
from tests.support import Agent, eventually, git


def project_of(agent, **arguments):
    return agent.call("memory-find", **arguments).get("project")


def offering(folder):
    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=folder.as_uri())])

    return {"list_roots_callback": list_roots}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_nearest_hint_wins(home, connect, monkeypatch, mode):
    root, hinted, given, named = (home.add_project(name) for name in ("根 root", "hinted", "given", "named"))
    (named / "src").mkdir()
    assert project_of(connect(mode=mode)) == str(home.project)
    assert project_of(connect(mode=mode, **offering(root))) == str(root)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(hinted))
    assert project_of(connect(mode=mode, **offering(root))) == str(hinted)
    assert project_of(connect(mode=mode, project=given)) == str(given)
    assert project_of(connect(mode=mode, project=given), project=str(named / "src")) == str(named)


def test_the_home_folder_is_no_project(home, connect, monkeypatch):
    monkeypatch.chdir(home.path)
    assert "`project`" in connect().refusal("remember", type="rules", layer="project", entry="x")


def test_a_window_stays_in_its_project_when_its_worktree_is_removed(home, connect, monkeypatch):
    git(home.project, "commit", "--allow-empty", "-m", "Begin")
    git(home.project, "worktree", "add", home.path / "side")
    monkeypatch.chdir(home.path / "side")
    window = connect()
    window.search("anything")
    monkeypatch.chdir(home.path)
    git(home.project, "worktree", "remove", "--force", home.path / "side")

    window.call("memory_write", path="digest/a.md", content="quokka note")
    window.remember("quokka fact", layer="project")

    assert len(connect(project=home.project).search("quokka")) == 2
    assert connect(project=home.add_project("blog")).search("quokka") == []


def test_a_window_stays_in_its_project_when_its_folder_is_moved(home, agent, connect):
    agent.search("anything")
    moved = home.project.rename(home.path / "moved")

    agent.call("memory_write", path="digest/a.md", content="quokka note")
    assert "is gone" in agent.refusal("remember", type="rules", layer="project", entry="quokka fact")
    assert connect(project=moved).paths("quokka") == ["digest/a.md"]
    agent.remember("quokka fact", layer="project")  # now that the new place is known

    assert len(connect(project=moved).search("quokka")) == 2
    assert connect(project=home.add_project("blog")).search("quokka") == []


def test_deepseek_harness_is_in_the_project_of_its_latest_session_whatever_its_working_directory(home, connect):
    agent = connect(name="dsh-mcp-client")
    assert "`project`" in agent.refusal("remember", type="rules", layer="project", entry="x")
    assert agent.remember("x", layer="project", project=str(home.project))["jsonlPath"].startswith(str(home.project))

    blog = home.add_project("blog")
    DeepSeekHarness(home, blog)
    assert agent.remember("y", layer="project")["jsonlPath"].startswith(str(blog))


@pytest.mark.usefixtures("resident")
@pytest.mark.parametrize(("mode", "setting"), [("legacy", "on"), ("auto", "off")])
def test_deepseek_harness_is_captured_under_its_own_settings_without_a_hook_or_a_call(home, connect, mode, setting):
    variables = {"DSH_MEMORY_RESIDENT": setting}
    with Agent(stdio=True, name="dsh-mcp-client", mode=mode, env=variables) as harness:
        harness.request("list_tools")
        connect(stdio=True, env=variables | {"DSH_MEMORY_CAPTURE": "off"}).call("memory-find")
        eventually((home.dsh / "memory-mcp/transcripts/following.json").exists)
        session = DeepSeekHarness(home)
        session.log("user", "Build it.")
        eventually(lambda: said(home) == ["Build it."])
        session.log("assistant", "Built.")
        session.event("turn/end", {})
    eventually(lambda: said(home) == ["Build it.", "Built."])


def test_no_other_client_makes_the_server_read_the_logs_of_deepseek_harness(home):
    with Agent(name="codex") as agent:
        agent.call("memory-find")
        DeepSeekHarness(home).log("user", "Not connected.")
    assert said(home) == []


@pytest.mark.parametrize(
    ("uri", "windows", "folder"),
    [
        ("file:///c%3A/Users/%E6%9D%8E/my%20shop", True, "c:/Users/李/my shop"),
        ("file:///C:/shop", True, "C:/shop"),
        ("file://wsl.localhost/Debian/shop", True, "//wsl.localhost/Debian/shop"),
        ("file://localhost/home/my%20shop", False, "/home/my shop"),
    ],
)
def test_a_root_is_read_as_each_client_spells_it(uri, windows, folder):
    assert folder_of(uri, windows) == folder


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_each_client_hears_of_a_lasting_flaw_once(home, connect, mode, remote):
    home.write(home.dsh / "memory-mcp" / "settings.json", '{"recallTopK": "many"}')
    shared = MemoryServer(Callers(remote=True)) if remote else None
    for name in ("first", "second"):
        agent = connect(mode=mode, name=name, server=shared)
        assert ["notices" in agent.call("memory-find") for _ in range(2)] == [True, False]
