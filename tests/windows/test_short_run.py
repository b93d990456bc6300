"""The installed programs on Windows. .ci/windows runs this without tests/conftest.py, whose homes need git."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import Agent, eventually

LESSON = "发票导出时，金额按银行家舍入法保留两位小数。"
RULE = "永远不要在节假日前一天发布。"


def lmemory(*arguments):
    result = subprocess.run(["lmemory", *arguments, "--json"], capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return json.loads(result.stdout)


def hook(**event):
    data = json.dumps({"session_id": "s", "cwd": str(Path.cwd())} | event, ensure_ascii=False).encode()
    command = ["lmemory", "hook", "claude-code", "--deadline", "120"]
    result = subprocess.run(command, input=data, capture_output=True, check=True, timeout=300)
    return json.loads(result.stdout)["hookSpecificOutput"]["additionalContext"] if result.stdout else ""


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home with a space and Chinese in its name, and a project in it."""
    assert sys.platform == "win32"
    user = tmp_path / "张 三"
    (user / "商店").mkdir(parents=True)
    for variable in [name for name in os.environ if name.startswith(("DSH_", "CLAUDE", "XDG_"))]:
        monkeypatch.delenv(variable)
    for variable, folder in {"USERPROFILE": "", "HOME": "", "APPDATA": "Roaming", "LOCALAPPDATA": "Local"}.items():
        monkeypatch.setenv(variable, str(user / folder))
    monkeypatch.chdir(user / "商店")
    yield user
    lmemory("stop")
    assert lmemory("status")["residents"] == []


def test_two_windows_and_a_hook_share_one_resident_in_chinese_and_by_meaning(user):
    with Agent(stdio=True) as first, Agent(stdio=True) as second:
        first.remember(LESSON)
        first.remember(RULE, type="rules")
        first.remember("The staging database is wiped every Sunday night.")
        second.call("memory_write", path="digest/部署.md", content="# 部署\n\n灰度发布先从华东机房开始。\n")

        assert second.recall("发票金额怎么舍入")[0] == LESSON
        assert first.paths("灰度发布 华东机房")[0] == "digest/部署.md"
        assert [(each["state"], each["windows"]) for each in lmemory("status")["residents"]] == [("running", 2)]

        lmemory("index")
        assert "staging" in second.recall("预发环境的数据库什么时候清空")[0]  # it shares no word with the fact

        assert RULE in hook(hook_event_name="SessionStart", source="startup")
        assert LESSON in hook(hook_event_name="UserPromptSubmit", prompt="发票导出的金额为什么这样舍入？")
        hook(hook_event_name="Stop", last_assistant_message="因为审计要求半分向偶数取整。")
        eventually(lambda: any("审计要求" in hit["text"] for hit in first.search("审计要求 偶数取整")))

        lmemory("stop")
        assert first.recall("发票金额怎么舍入")[0] == LESSON  # from the next resident


def test_install_writes_entries_that_windows_can_start(user, monkeypatch):
    store = user / "Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude"
    store.mkdir(parents=True)
    monkeypatch.setenv("DSH_HOME", str(user / "记忆"))

    lmemory("install", "claude-desktop", "claude-code")

    server = json.loads((store / "claude_desktop_config.json").read_bytes())["mcpServers"]["dsh-memory"]
    assert server["env"]["DSH_HOME"] == str(user / "记忆")
    subprocess.run([server["command"], "--help"], capture_output=True, check=True, timeout=300)
    handler = json.loads((user / ".claude/settings.json").read_bytes())["hooks"]["Stop"][0]["hooks"][0]
    assert (handler["command"][:3], handler["shell"]) == ("& '", "powershell")
