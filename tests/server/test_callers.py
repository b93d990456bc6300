"""Which project a call is about."""

import pytest
from mcp import types

from dsh_memory_mcp.server.app import MemoryServer
from dsh_memory_mcp.server.callers import Callers, folder_of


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


def test_a_client_that_serves_many_folders_must_name_the_project(home, connect):
    agent = connect(name="dsh-mcp-client")
    assert "`project`" in agent.refusal("remember", type="rules", layer="project", entry="x")
    assert agent.remember("x", layer="project", project=str(home.project))["jsonlPath"].startswith(str(home.project))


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
