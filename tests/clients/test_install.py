"""`lmemory install`."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dsh_memory_mcp.clients import jsonc, known, launch
from tests.support import fact

NAMES = ["claude-code", "claude-desktop", "codex", "cursor", "vscode", "gemini", "dsh"]
THEIRS = {
    ".json": '// mine\n{\n\t"mcpServers": {\n\t\t"other": {"command": "x"} // keep\n\t},\n\t/* 主题 */ "n": 1.50,\n}\n',
    ".toml": '# mine\nmodel = "m"  # keep\n\n[mcp_servers.other]\ncommand = "x"\n\n[tui]\nn = 1.50\n',
    ".yml": "# mine\n- id: other  # keep\n  config: {key: !!js process.env.KEY}\n",
}


def our_server(client):
    text = client.servers_file.read_text("utf-8-sig")
    if client.name == "dsh":
        return yaml.load(text, yaml.BaseLoader)[-1]["insert"][0]["config"]
    if client.name == "codex":
        return tomllib.loads(text)["mcp_servers"]["dsh-memory"]
    return jsonc.get(text, [client.servers_key, "dsh-memory"])


@pytest.mark.parametrize("name", NAMES)
def test_a_new_client_gets_the_server_by_absolute_path_and_a_second_run_changes_nothing(home, name):
    assert "Captured:" in home.cli("install", name).stdout
    command = Path(our_server(known.client(name))["command"])
    assert command.is_absolute()
    assert command.is_file()

    before = home.snapshot()
    home.report("install", name)
    assert home.snapshot() == before


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", NAMES)
def test_the_rest_of_a_file_is_kept_and_removal_gives_back_its_bytes(home, name, saved):
    client = known.client(name)
    original = home.write(client.servers_file, saved(THEIRS[client.servers_file.suffix])).read_bytes()

    change = home.report("install", name)["clients"][0]["changes"][0]

    assert our_server(client)
    installed = client.servers_file.read_bytes()
    assert all(part in installed for part in (b" mine", b" keep", b"other"))
    assert installed.count(b"\r\n") in (0, installed.count(b"\n"))
    assert Path(change["backup"]).read_bytes() == original

    home.report("install", name, "--remove")
    assert client.servers_file.read_bytes() == original
    assert not [path for path, data in home.snapshot().items() if b"lmemory" in data]


def test_the_users_own_hooks_and_additions_survive_a_move_of_the_program(home):
    mine = {"type": "command", "command": "say done"}
    stale = {"type": "command", "command": "'/old place/lmemory' hook claude-code", "timeout": 30}
    settings = home.write(
        home.path / ".claude" / "settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [mine, stale]}]}})
    )
    entry = {"command": "/old place/dsh-memory-mcp", "args": ["--project", "/p"], "env": {"A": "b"}}
    home.write(home.path / ".claude.json", json.dumps({"mcpServers": {"dsh-memory": entry}}))

    home.report("install", "claude-code")

    client = known.client("claude-code")
    assert our_server(client) == entry | {"type": "stdio", "command": launch.server()}
    assert json.loads(settings.read_text())["hooks"]["Stop"] == [
        {"hooks": [mine, stale | {"command": launch.hook(client)}]}
    ]
    home.report("install", "claude-code", "--remove")
    assert json.loads(settings.read_text()) == {"hooks": {"Stop": [{"hooks": [mine]}]}}


def test_the_installed_hook_runs_in_a_shell_on_the_same_store(home, monkeypatch):
    elsewhere = home.path / "it's $my; 记忆"
    home.write_rows(
        elsewhere / "lmemory" / "2026-08-14.rules.remember.jsonl", [fact("Ship on Tuesdays.", type="rules")]
    )
    with monkeypatch.context() as shell:
        shell.setenv("DSH_HOME", str(elsewhere))
        home.report("install", "codex")
    client = known.client("codex")
    command = json.loads(client.hooks_file.read_bytes())["hooks"]["SessionStart"][0]["hooks"][0]["command"]

    shell = ["powershell", "-Command"] if os.name == "nt" else ["sh", "-c"]
    start = b'{"hook_event_name": "SessionStart"}'
    result = subprocess.run([*shell, f"{command} --deadline 600"], input=start, capture_output=True, check=True)

    assert b"Ship on Tuesdays." in result.stdout
    assert our_server(client)["env"] == {"DSH_HOME": str(elsewhere)}


@pytest.mark.parametrize(
    ("name", "program", "command"),
    [
        ("cursor", r"C:\py\lmemory.exe", "C:/py/lmemory.exe hook"),
        ("cursor", r"C:\it's $x\lmemory.exe", "& 'C:/it''s $x/lmemory.exe' hook"),
        ("claude-code", r"C:\a b\lmemory.exe", "'C:/a b/lmemory.exe' hook"),
    ],
)
def test_a_windows_path_is_quoted_for_the_clients_shell(name, program, command):
    assert launch.for_windows([program, "hook"], known.client(name)) == command
    assert known.HOOK_COMMAND.search(command)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cursor", '{"mcpServers": {'),
        ("cursor", '{"mcpServers": []}'),
        ("cursor", '{"mcpServers": {}, "mcpServers": {}}'),
        ("cursor", '{"mcpServers": {"dsh-memory": {"url": "http://127.0.0.1:1/mcp"}}}'),
        ("cursor", "{}".encode("utf-16")),
        ("codex", "model = "),
        ("codex", 'mcp_servers = {other = {command = "x"}}\n'),
        ("dsh", "key: value\n"),
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone_with_text_to_paste(home, name, content):
    file = home.write(known.client(name).servers_file, content)
    before = file.read_bytes()

    result = home.cli("install", name)

    assert result.exit_code == 1
    assert file.read_bytes() == before
    assert "dsh-memory-mcp" in result.stdout.partition("add this by hand")[2]


def test_a_dry_run_shows_the_change_and_writes_nothing(home):
    home.write(home.path / ".cursor" / "mcp.json", '{\n  "key": "private",\n  "n": 1\n}\n')
    home.cli("config")  # opening a project records it
    before = set(home.path.rglob("*")), home.snapshot()

    shown = home.cli("install", "cursor", "--dry-run", "--agents-md").stdout

    assert "dsh-memory-mcp" in shown
    assert "private" not in shown
    assert (set(home.path.rglob("*")), home.snapshot()) == before


def test_without_a_name_only_the_clients_in_use_are_set_up(home):
    assert home.cli("install").exit_code == home.cli("install", "emacs").exit_code == 1
    (home.path / ".codex").mkdir()
    (home.path / ".gemini").mkdir()

    assert [each["client"] for each in home.report("install")["clients"]] == ["codex", "gemini"]


def test_a_linked_config_stays_a_link_and_keeps_its_mode(home):
    target = home.write(home.path / "dotfiles" / "claude.json", "{}")
    target.chmod(0o600)
    mode = target.stat().st_mode
    (home.path / ".claude.json").symlink_to(target)

    backup = home.report("install", "claude-code")["clients"][0]["changes"][0]["backup"]

    assert "dsh-memory" in target.read_text()
    assert target.stat().st_mode == Path(backup).stat().st_mode == mode


def test_the_layering_rule_is_offered_and_written_only_on_request(home):
    agents = home.write(home.project / "AGENTS.md", "# Ours\n")
    assert "--agents-md" in home.cli("install", "codex").stdout
    assert agents.read_text() == "# Ours\n"

    for _ in range(2):
        home.report("install", "codex", "--agents-md")
    assert agents.read_text().count("## Memory") == 1

    home.report("install", "codex", "--agents-md", "--remove")
    assert agents.read_text() == "# Ours\n"


def test_a_harness_without_the_plugin_for_hooks_gets_the_server_only(home):
    client = known.client("dsh")
    home.write(client.servers_file, "# patches\n[]\n")
    (home.dsh / "profiles" / "node_modules" / "@deepseek-ai" / "dsh-mcp-client").mkdir(parents=True)

    assert "memory_capture" in home.cli("install", "dsh").stdout
    assert len(yaml.safe_load(client.servers_file.read_text())[0]["insert"]) == 1

    home.report("install", "dsh", "--remove")
    assert client.servers_file.read_text() == "# patches\n[]\n"


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a/*",}\\\n', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/", max_size=2), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text("ab", max_size=2), VALUES, max_size=4), VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_a_json_edit_changes_only_its_own_value(document, value, indent):
    text = json.dumps(document, indent=indent)

    added = jsonc.put(text, ["ours", "entry"], value)

    assert json.loads(added) == document | {"ours": {"entry": value}}
    for key in json.loads(added):
        assert json.loads(jsonc.remove(added, [key])) == {k: v for k, v in json.loads(added).items() if k != key}


@pytest.mark.parametrize(
    ("environment", "lasts"),
    [
        (".cache/uv/archive-v0/Zk3x", False),
        ("elsewhere/environments-v2/a1/b2", False),
        (".cache/pipx/0123456789abcde", False),
        (".local/pipx/.cache/0123456789abcde", False),
        (".local/share/uv/tools/dsh-memory-mcp", True),
        (".local/share/pipx/venvs/dsh-memory-mcp", True),
    ],
)
def test_no_client_gets_a_path_that_vanishes_with_a_cache(home, monkeypatch, environment, lasts):
    monkeypatch.setattr(launch, "_program", lambda name: home.path / environment / "bin" / name)
    before = home.snapshot()

    result = home.cli("install", "codex", "--agents-md")

    assert (result.exit_code == 0, home.snapshot() != before, "uv tool install" not in result.stderr) == (lasts,) * 3
    home.report("install", "codex", "--remove")
