"""Which file a new fact goes to."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from datetime import tzinfo
from itertools import count
from pathlib import Path

from dsh_memory_mcp.base import clock, files, git, home
from dsh_memory_mcp.facts import derived
from dsh_memory_mcp.facts.folders import SUFFIX, Folder
from dsh_memory_mcp.facts.record import Fact

VERBATIM = "verbatim"
# A write costs as much as its file is long, so a busy day goes on in another.
FULL_AT_BYTES = 128 * 1024


def file_for(fact: Fact, folder: Folder, zone: tzinfo) -> Path:
    day, marks = clock.day(clock.now(), zone), [] if derived.plugin_can_render(fact) else [VERBATIM]

    def named(label: str) -> str:
        return ".".join(filter(None, [day, "-".join(filter(None, [*marks, label])), fact.type])) + SUFFIX

    if folder.checkout:
        checkout = _checkout_label(folder.checkout)
        # A new file gets a new name, since its forerunner may have been committed on another branch.
        begun = sorted(path.name for path in folder.confined().glob(named(f"{checkout}*")))
        names: Iterator[str] = iter([*begun, named(checkout + secrets.token_hex(3))])
    else:
        names = (named(f"part{number}" if number > 1 else "") for number in count(1))
    with files.reporting("list", folder.path):
        return next(path for name in names if _has_room(path := folder.confined() / name))


def _has_room(path: Path) -> bool:
    return not os.path.lexists(path) or (not path.is_symlink() and path.stat().st_size < FULL_AT_BYTES)


def _checkout_label(project: Path) -> str:
    """Differs by clone, branch and commit, so no one adds to a file that someone else may be editing."""
    head = git.head(project) or secrets.token_bytes()  # when git cannot tell, no file is known to be safe
    return hashlib.sha256(_machine_salt() + os.fsencode(project) + head).hexdigest()[:8]


def _machine_salt() -> bytes:
    """Teammates' containers often share host name and path."""
    return files.edit(home.private() / "partition-salt", lambda salt: salt or secrets.token_hex(16).encode())
