"""How a client starts the server and the hook: by absolute path, and on the stores that this shell uses."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from dsh_memory_mcp.base.errors import Invalid, NotFound
from dsh_memory_mcp.clients.known import Client

# Clients pass on few variables or none, and these say where memory lies.
_LOCATIONS = ("DSH_HOME", "DSH_AGENTS_HOME", "DSH_MEMORY_ROOT")
# Where uvx and `pipx run` keep their environments, wherever the cache itself lies.
_THROWAWAY = re.compile(r"(?i)/(?:archive|environments)-v\d+/|/(?:\.?cache|pipx)/[0-9a-f]{15}/")


def require_lasting() -> None:
    """A client keeps the path for good, so it must not lie in a cache."""
    if _THROWAWAY.search(Path(program := server()).as_posix()):
        raise Invalid(
            f"{program} lies in the cache of uvx or `pipx run`, and vanishes when that is pruned; nothing changed. "
            "Install the package with `uv tool install` or `pipx install`, then run `lmemory install` from there."
        )


def server() -> str:
    return str(_program("dsh-memory-mcp"))


def environment(names: tuple[str, ...] = (*_LOCATIONS, "HF_HOME")) -> dict[str, str]:
    given = {name: os.environ.get(name, "").strip() for name in names}
    return {name: str(Path(folder).expanduser().absolute()) for name, folder in given.items() if folder}


def hook(client: Client) -> str:
    variables = [word for pair in environment(_LOCATIONS).items() for word in ("--env", *pair)]
    words = [str(_program("lmemory")), "hook", client.name, *variables]
    return for_windows(words, client) if sys.platform == "win32" else shlex.join(words)


def for_windows(words: list[str], client: Client) -> str:
    """Plain words with forward slashes run in any shell. Claude Code's is Git Bash, and the others' PowerShell."""
    words = [word.replace("\\", "/") for word in words]
    if all(re.fullmatch(r"[\w/:.-]+", word) for word in words):
        return " ".join(words)
    if client.name == "claude-code":
        return shlex.join(words)
    quoted = (word if re.fullmatch(r"[\w-]+", word) else "'" + re.sub("(['‘’])", r"\1\1", word) + "'" for word in words)
    return "& " + " ".join(quoted)


def _program(name: str) -> Path:
    """The one of this installation, before any other on PATH."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).absolute().parent), os.environ.get("PATH", "")]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return Path(found).absolute()
    raise NotFound(f"The program {name} was not found; nothing changed. Install the package again with pip.")
