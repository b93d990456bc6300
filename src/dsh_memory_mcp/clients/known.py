"""The clients that `lmemory install` knows: where each keeps its settings, and what its hooks can do."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import home
from dsh_memory_mcp.base.errors import choose

SERVER_NAME = "dsh-memory"
HOOK_COMMAND = re.compile(r"""\blmemory(?:\.exe)?\\?['"]? hook\b""", re.IGNORECASE)

_BASIC_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
_BOTH_SIDES = "your prompts and the agent's replies"
_ALIASES = {
    "claude": "claude-code",
    "gemini-cli": "gemini",
    "vs-code": "vscode",
    "code": "vscode",
    "deepseek-harness": "dsh",
}


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    folder: Path  # exists where the client has been used
    servers_file: Path
    servers_key: str = "mcpServers"
    states_transport: bool = False
    hooks_file: Path | None = None
    events: tuple[str, ...] = ()
    groups_hooks: bool = True  # under a matcher, as Claude Code does
    hook_timeout: int = 10  # in the client's own unit
    captures: str = _BOTH_SIDES
    advice: str = "Restart it."


def everyone() -> list[Client]:
    claude, codex, gemini = claude_folder(), codex_folder(), _folder("GEMINI_CLI_HOME", Path.home()) / ".gemini"
    cursor, desktop, vscode = Path.home() / ".cursor", _app_data() / "Claude", _app_data() / "Code" / "User"
    return [
        Client(
            "claude-code",
            "Claude Code",
            claude,
            _folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json",
            states_transport=True,
            hooks_file=claude / "settings.json",
            events=(*_BASIC_EVENTS, "PreCompact", "SessionEnd"),
        ),
        Client(
            "claude-desktop",
            "Claude Desktop",
            desktop,
            desktop / "claude_desktop_config.json",
            captures="only what the agent passes to memory_capture, since it has no hooks",
        ),
        Client(
            "codex",
            "Codex",
            codex,
            codex / "config.toml",
            servers_key="mcp_servers",
            hooks_file=codex / "hooks.json",
            events=(*_BASIC_EVENTS, "PreCompact"),
            advice="Restart it, then trust the new hooks under /hooks: it skips them until you do.",
        ),
        Client(
            "cursor",
            "Cursor",
            cursor,
            cursor / "mcp.json",
            hooks_file=cursor / "hooks.json",
            events=("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "preCompact"),
            groups_hooks=False,
        ),
        Client(
            "vscode",
            "VS Code",
            vscode,
            vscode / "mcp.json",
            servers_key="servers",
            states_transport=True,
            hooks_file=Path.home() / ".copilot" / "hooks" / f"{SERVER_NAME}.json",
            events=(*_BASIC_EVENTS, "PreCompact"),
            groups_hooks=False,
        ),
        Client(
            "gemini",
            "Gemini CLI",
            gemini,
            gemini / "settings.json",
            hooks_file=gemini / "settings.json",
            events=("SessionStart", "BeforeAgent", "AfterAgent"),  # AfterAgent leaves nothing for PreCompress to save
            hook_timeout=10_000,
        ),
        Client(
            "dsh",
            "DeepSeek Harness",
            home.dsh() / "profiles",
            home.dsh() / "cordis.patch.yml",
            hooks_file=home.dsh() / f"{SERVER_NAME}.hooks.json",
            events=_BASIC_EVENTS,
            captures="your prompts; its hooks never see the agent's replies",
            advice="Restart it. Turn off the plugins dsh-memory and dsh-reme-lite, or they do the same work again.",
        ),
    ]


def client(name: str) -> Client:
    by_name = {each.name: each for each in everyone()}
    spelled = re.sub(r"[\s_]+", "-", name.strip().lower())
    return by_name[choose("The client", _ALIASES.get(spelled, spelled), by_name)]


def claude_folder() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def codex_folder() -> Path:
    return _folder("CODEX_HOME", Path.home() / ".codex")


def _app_data() -> Path:
    if sys.platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData" / "Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable, "").strip() or default).expanduser().absolute()
