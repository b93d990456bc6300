"""Which file a new fact goes to."""

import hashlib
import os
import secrets
import subprocess
from contextlib import suppress
from datetime import tzinfo
from itertools import count
from pathlib import Path

from dsh_memory_mcp import clock, files, home
from dsh_memory_mcp.facts import derived
from dsh_memory_mcp.facts.folders import SUFFIX, Folder
from dsh_memory_mcp.facts.record import Fact

# A write costs as much as its file is long, so a busy day goes on in another.
FULL_AT_BYTES = 128 * 1024


def file_for(fact: Fact, folder: Folder, zone: tzinfo) -> Path:
    labels = [] if derived.plugin_can_render(fact) else ["verbatim"]
    if folder.project and (folder.project / ".git").exists():
        labels.append(_checkout_label(folder.project))
    for number in count(1):
        partition = "-".join(labels if number == 1 else [*labels, f"part{number}"])
        path = folder.confined() / (
            ".".join(filter(None, [clock.day(clock.now(), zone), partition, fact.type])) + SUFFIX
        )
        if not path.is_symlink() and (not path.exists() or path.stat().st_size < FULL_AT_BYTES):
            break
    return path


def _checkout_label(project: Path) -> str:
    """Differs by clone, branch and commit, so no one adds to a file that someone else may be editing."""
    head = b""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["git", "-C", str(project), "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]
        head = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False).stdout
    return hashlib.sha256(_machine_salt() + os.fsencode(project) + head).hexdigest()[:8]


def _machine_salt() -> bytes:
    """Teammates' containers often share host name and path."""
    return files.edit(home.private() / "partition-salt", lambda salt: salt or secrets.token_hex(16).encode())
