"""The clients that `lmemory install` knows: where each keeps its settings, and how it starts our programs."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dsh_memory_mcp.base import files, home
from dsh_memory_mcp.base.errors import NotFound, choose
from dsh_memory_mcp.base.files import Json

Environ = Mapping[str, str]

SERVER_NAME = "dsh-memory"
HOOK_COMMAND = re.compile(r"""\blmemory(?:\.exe)?\\?['"]? hook\b""", re.IGNORECASE)

_BASIC_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
_ALIASES = {
    "claude": "claude-code",
    "gemini-cli": "gemini",
    "vs-code": "vscode",
    "code": "vscode",
    "deepseek-harness": "dsh",
    "copilot-cli": "copilot",
    "qwen-code": "qwen",
    "open-code": "opencode",
}
# Clients pass on few variables or none. These say where memory and the model lie, and where the model comes from.
_FOLDERS = ("DSH_HOME", "DSH_AGENTS_HOME", "DSH_MEMORY_ROOT", "HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE")
_VARIABLES = (*_FOLDERS, "HF_ENDPOINT", "HF_HUB_DISABLE_XET")


@dataclass(frozen=True, kw_only=True)
class Client:
    name: str
    title: str
    folder: Path  # exists where the client has been used
    servers_file: Path
    servers_key: str = "mcpServers"
    entry: Json = field(default_factory=dict)  # what our entry needs besides its command
    lists_command: bool = False  # with its arguments, and calls `env` `environment`
    hooks_file: Path | None = None
    hooks_version: int | None = None
    events: tuple[str, ...] = ()
    tool_events: Mapping[str, str] = field(default_factory=dict)  # those that can add context, each with its matcher
    groups_hooks: bool = True  # under a matcher, as Claude Code does
    hook_timeout: int = 10  # in the client's own unit
    chooses_shell: bool = False  # on Windows its hooks run in PowerShell for sure only if they ask for it
    captures: str = "your prompts and the agent's replies"
    advice: str = "Restart it."


def everyone(environ: Environ = os.environ) -> list[Client]:
    user = Path.home()
    claude, codex, cursor = claude_folder(environ), _folder(environ, "CODEX_HOME", user / ".codex"), user / ".cursor"
    gemini = _folder(environ, "GEMINI_CLI_HOME", user) / ".gemini"
    copilot, qwen = _folder(environ, "COPILOT_HOME", user / ".copilot"), _folder(environ, "QWEN_HOME", user / ".qwen")
    opencode = _folder(environ, "XDG_CONFIG_HOME", user / ".config") / "opencode"
    desktop, vscode = _claude_desktop(environ), _app_data(environ) / "Code" / "User"
    return [
        Client(
            name="claude-code",
            title="Claude Code",
            folder=claude,
            servers_file=_folder(environ, "CLAUDE_CONFIG_DIR", user) / ".claude.json",
            entry={"type": "stdio", "alwaysLoad": True},
            hooks_file=claude / "settings.json",
            events=(*_BASIC_EVENTS, "PreCompact", "SessionEnd"),
            tool_events={"PreToolUse": "Read|Edit|Write", "PostToolUseFailure": "Bash|PowerShell"},
            chooses_shell=True,
        ),
        Client(
            name="claude-desktop",
            title="Claude Desktop",
            folder=desktop,
            servers_file=desktop / "claude_desktop_config.json",
            captures="only what the agent passes to memory_capture, since it has no hooks",
        ),
        Client(
            name="codex",
            title="Codex",
            folder=codex,
            servers_file=codex / "config.toml",
            servers_key="mcp_servers",
            entry={"omit_tools_from": ["deferred"]},
            hooks_file=codex / "hooks.json",
            events=(*_BASIC_EVENTS, "PreCompact"),
            tool_events={"PostToolUse": "Bash|apply_patch"},
            advice="Restart it, then trust the new hooks under /hooks: it skips them until you do.",
        ),
        Client(
            name="cursor",
            title="Cursor",
            folder=cursor,
            servers_file=cursor / "mcp.json",
            hooks_file=cursor / "hooks.json",
            hooks_version=1,
            events=("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "preCompact"),
            groups_hooks=False,
        ),
        Client(
            name="vscode",
            title="VS Code",
            folder=vscode,
            servers_file=vscode / "mcp.json",
            servers_key="servers",
            entry={"type": "stdio"},
            hooks_file=user / ".copilot" / "hooks" / f"{SERVER_NAME}.json",
            events=(*_BASIC_EVENTS, "PreCompact"),
            groups_hooks=False,
            captures="your prompts and the agent's replies, also in Copilot CLI, which runs the same hooks",
        ),
        Client(
            name="gemini",
            title="Gemini CLI",
            folder=gemini,
            servers_file=gemini / "settings.json",
            hooks_file=gemini / "settings.json",
            events=("SessionStart", "BeforeAgent", "AfterAgent"),  # AfterAgent leaves nothing for PreCompress to save
            tool_events={"AfterTool": "^(read_file|replace|write_file|run_shell_command)$"},
            hook_timeout=10_000,
        ),
        Client(
            name="dsh",
            title="DeepSeek Harness",
            folder=home.dsh() / "profiles",
            servers_file=home.dsh() / "cordis.patch.yml",
            hooks_file=home.dsh() / f"{SERVER_NAME}.hooks.json",
            events=_BASIC_EVENTS,
            tool_events={"PostToolUse": "read|edit|write|bash"},
            advice="Restart it. Turn off the plugins dsh-memory and dsh-reme-lite, or they do the same work again.",
        ),
        Client(
            name="copilot",
            title="Copilot CLI",
            folder=copilot / "session-state",  # VS Code uses the folder above too
            servers_file=copilot / "mcp-config.json",
            entry={"type": "stdio", "tools": ["*"]},
            hooks_file=copilot / "hooks" / f"{SERVER_NAME}-cli.json",
            hooks_version=1,
            events=(*_BASIC_EVENTS, "PreCompact", "SessionEnd"),
            tool_events={"PostToolUse": "Read|Edit|Write|Bash"},  # a PreToolUse hook that fails would deny the call
            groups_hooks=False,
            captures="your prompts and the agent's replies, also in VS Code, which runs the same hooks",
        ),
        Client(
            name="qwen",
            title="Qwen Code",
            folder=qwen,
            servers_file=qwen / "settings.json",
            entry={"alwaysLoadTools": True},
            hooks_file=qwen / "settings.json",
            events=(*_BASIC_EVENTS, "PreCompact"),
            tool_events={
                "PostToolUse": "^(read_file|edit|write_file|run_shell_command)$",
                "PostToolUseFailure": "run_shell_command",
            },
            hook_timeout=10_000,
            chooses_shell=True,
        ),
        Client(
            name="opencode",
            title="OpenCode",
            folder=opencode,
            servers_file=opencode / ("opencode.jsonc" if (opencode / "opencode.jsonc").exists() else "opencode.json"),
            servers_key="mcp",
            entry={"type": "local"},
            lists_command=True,
            hooks_file=opencode / "plugins" / f"{SERVER_NAME}.js",
        ),
    ]


def client(name: str, environ: Environ = os.environ) -> Client:
    by_name = {each.name: each for each in everyone(environ)}
    spelled = re.sub(r"[\s_]+", "-", name.strip().lower())
    return by_name[choose("The client", _ALIASES.get(spelled, spelled), by_name)]


def claude_folder(environ: Environ = os.environ) -> Path:
    return _folder(environ, "CLAUDE_CONFIG_DIR", Path.home() / ".claude")


@dataclass(frozen=True)
class Launch:
    """How a client starts the server and the hook: by absolute path, and both with the same variables."""

    server: str
    hook: list[str]
    variables: dict[str, str]


def launch(client: Client, environ: Environ, earlier: Json) -> Launch:
    """Variables of an `earlier` entry hold on, unless this shell has others."""
    kept = {name: value for name in _VARIABLES if isinstance(value := earlier.get(name), str)}
    variables = {name: value for name, value in kept.items() if not re.search(r"\$\{|\{env:", value)}
    if environ.get("XDG_CACHE_HOME", "").strip() and "HF_HOME" not in kept:
        variables["HF_HOME"] = str(_folder(environ, "XDG_CACHE_HOME", Path()) / "huggingface")
    for name in _VARIABLES:
        if value := environ.get(name, "").strip():
            variables[name] = str(_folder(environ, name, Path())) if name in _FOLDERS else value
    # Other users can read a command line, and a mirror's address may hold a password.
    public = [name for name in _VARIABLES if name in variables and (name in _FOLDERS or "@" not in variables[name])]
    options = [word for name in public for word in ("--env", name, variables[name])]
    hook = [str(program("lmemory", environ)), "hook", client.name, *options]
    return Launch(server=str(program("dsh-memory-mcp", environ)), hook=hook, variables=variables)


def program(name: str, environ: Environ) -> Path:
    """The one of this installation, before any other on PATH."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).absolute().parent), environ.get("PATH", "")]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return Path(found).absolute()
    raise NotFound(f"The program {name} was not found; nothing changed. Install the package again with pip.")


def shell_command(words: list[str], client: Client, platform: str = sys.platform) -> Json:
    """A hook's fields. On Windows, plain words with forward slashes run in any shell; others need PowerShell."""
    if platform != "win32":
        return {"command": shlex.join(words)}
    words = [word.replace("\\", "/") for word in words]
    if all(re.fullmatch(r"[\w/:.-]+", word) for word in words):
        return {"command": " ".join(words)}
    quoted = (word if re.fullmatch(r"[\w-]+", word) else "'" + re.sub("(['‘’])", r"\1\1", word) + "'" for word in words)
    return {"command": "& " + " ".join(quoted)} | ({"shell": "powershell"} if client.chooses_shell else {})


def program_in(command: str) -> str:
    """The first word of a hook's command, for either kind of shell."""
    if quoted := re.match(r"& '((?:[^']|'')*)'", command):
        return re.sub(r"(['‘’])\1", r"\1", quoted[1])
    try:
        return shlex.split(command.replace("\\", "/"))[0]
    except ValueError:
        return ""


def _claude_desktop(environ: Environ) -> Path:
    """The build from the Microsoft Store has an AppData of its own."""
    packages = _folder(environ, "LOCALAPPDATA", Path.home() / "AppData" / "Local") / "Packages"
    own = (package / "LocalCache" / "Roaming" / "Claude" for package in files.matching(packages, "Claude_*"))
    return next((folder for folder in own if folder.is_dir()), _app_data(environ) / "Claude")


def _app_data(environ: Environ) -> Path:
    if sys.platform == "win32":
        return _folder(environ, "APPDATA", Path.home() / "AppData" / "Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder(environ, "XDG_CONFIG_HOME", Path.home() / ".config")


def _folder(environ: Environ, variable: str, default: Path) -> Path:
    return Path(environ.get(variable, "").strip() or default).expanduser().absolute()
