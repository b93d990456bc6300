"""Which resident a caller belongs to, and what it tells that resident of itself.

What a process can have only one of (its code, its homes, its time zone) makes up the resident's name. The rest comes
with each connection, so that callers share a resident although their clients withhold different variables.
"""

import os
import sys
import zlib
from contextlib import suppress

from dsh_memory_mcp import __version__
from dsh_memory_mcp.resident.channel import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from dsh_memory_mcp.base.files import Json

# How the caller reaches the network.
_NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HF_ENDPOINT", "HF_HUB_CACHE", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"),
)
_LOCALE = ("LANG", "LC_")
_OF_CLIENTS = ("CLAUDE", "CODEX_", "COPILOT_", "CURSOR_", "GEMINI_", "QWEN_", "WORKSPACE_FOLDER", "XDG_", "DSH_")
_SECRET = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_OWN_KEYS = ("DSH_MEMORY_API_KEY", "DEEPSEEK_API_KEY")
# What Python, git and the model's libraries need in order to run.
_SYSTEM = (
    *("HOME", "PATH", "USER", "LOGNAME", "TMPDIR", "TZ", "XDG_CONFIG_HOME", "HF_HUB_OFFLINE"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "PROGRAMDATA"),
    *("USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA"),
)
_OF_LIBRARIES = ("PYTHON", "LD_", "DYLD_", "OMP_", "KMP_", "MKL_", "OPENBLAS_", "CT2_", "PROCESSOR_", "WINE")
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def folder() -> str:
    """Where this home's residents have their sockets and records."""
    return os.path.join(_private(), "resident")


def place() -> str:
    """The path, without a suffix, of the socket and the record of this caller's resident."""
    variables = [os.environ.get(name, "") for name in ("TZ", "HF_HUB_OFFLINE")]
    shared = [_places(), os.path.expanduser("~"), variables, sys.getfilesystemencoding()]
    return os.path.join(folder(), _checksum(shared) + program())


def program() -> str:
    """Changes when the code on disk does, whether or not its version changes."""
    return _checksum([__version__, sys.prefix, sys.version, sorted(_modules(_PACKAGE))])


def record(place: str) -> "Json":
    """What a resident wrote of itself. It ends when the file is deleted, and leaves it behind only if it is killed."""
    return _read(place + ".json")


def is_wanted() -> bool:
    """The setting `resident`, read without the cost of importing `base.settings`."""
    value = os.environ.get("DSH_MEMORY_RESIDENT", "").strip() or _read(f"{_private()}/settings.json").get("resident")
    return str(value).strip().lower() not in ("false", "off", "no", "0")


def opening() -> "Json":
    """The caller's folder, and the variables that bear on memory. No other program's secrets."""
    environ = {
        name: value
        for name, value in os.environ.items()
        if name in _OWN_KEYS
        or name.upper() in _NETWORK
        or (name.startswith(_OF_CLIENTS + _LOCALE) and not any(word in name for word in _SECRET))
    }
    return {"folder": working_directory(), "environ": environ}


def working_directory() -> str | None:
    with suppress(OSError):  # it was deleted
        return os.getcwd()
    return None


def environment() -> dict[str, str]:
    """What a resident starts with: nothing that concerns only the caller that happens to start it."""
    prefixes = _OF_LIBRARIES + (() if sys.getfilesystemencoding() == "utf-8" else _LOCALE)
    kept = {name: value for name, value in os.environ.items() if name in _SYSTEM or name.startswith(prefixes)}
    if paths := kept.get("PYTHONPATH"):
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return kept | _places()


def _places() -> dict[str, str]:
    """Spelled out, so that a default is the same place whether or not a variable names it."""
    models = _path("HF_HOME", os.path.join(_path("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    return {
        "DSH_HOME": _path("DSH_HOME", "~/.dsh"),
        "DSH_AGENTS_HOME": _path("DSH_AGENTS_HOME", "~/.agents"),
        "HF_HOME": models,
        "HF_ASSETS_CACHE": _path("HF_ASSETS_CACHE", os.path.join(models, "assets")),
    }


def _private() -> str:
    return os.path.join(_path("DSH_HOME", "~/.dsh"), "memory-mcp")


def _path(variable: str, default: str) -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get(variable, "").strip() or default))


def _modules(folder: str) -> "Iterator[tuple[str, int, int]]":
    with suppress(OSError), os.scandir(folder) as entries:  # an installer may be at work
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _modules(entry.path)


def _checksum(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"


def _read(path: str) -> "Json":
    with suppress(OSError), open(path, "rb") as file:
        return parse(file.read())
    return {}
