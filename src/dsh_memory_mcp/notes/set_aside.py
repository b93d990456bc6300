"""What a vault's owner has set aside: in Obsidian's excluded files, in .gitignore files, or with `exclude`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Failure

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# People keep these out of a published vault, or out of Obsidian's sight, and still want their agents to remember.
_OUR_OWN = ("daily/", "digest/", "session/")
_EVERYTHING = ("*", "/*", "**", "/**")


class SetAside:
    """Tells of a path relative to the root whether it stays out. A folder's path ends in `/`."""

    def __init__(self, root: Path, exclude: Iterable[str] = ()) -> None:
        self._root = root
        self._excluded = patterns(tuple(exclude))
        self._obsidian = _obsidian_filters(root)
        self._ignores: dict[str, list[tuple[str, GitIgnoreSpec]]] = {}

    def __call__(self, path: str) -> bool:
        if self._excluded and self._excluded.match_file(path):
            return True
        if path.startswith(_OUR_OWN):
            return False
        if any(each.search(path) for each in self._obsidian):
            return True
        verdicts = (spec.check_file(path[len(folder) :]).include for folder, spec in self._ignores_in(_parent(path)))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _ignores_in(self, folder: str) -> list[tuple[str, "GitIgnoreSpec"]]:
        """The .gitignore files that hold in a folder, nearest first."""
        if folder not in self._ignores:
            lines: list[str] = []
            with suppress(Failure):
                lines = (
                    (files.read(self._root / folder / ".gitignore") or b"").decode("utf-8-sig", "replace").splitlines()
                )
            # A workspace that is kept out of git as a whole sets nothing aside.
            own = patterns(tuple(line for line in lines if folder or line.strip() not in _EVERYTHING))
            self._ignores[folder] = ([(folder, own)] if own else []) + (
                self._ignores_in(_parent(folder)) if folder else []
            )
        return self._ignores[folder]


@lru_cache(maxsize=256)
def patterns(lines: tuple[str, ...]) -> "GitIgnoreSpec | None":
    """Gitignore patterns. As in git, a malformed one matches nothing."""
    if not lines:
        return None
    from pathspec import GitIgnoreSpec  # slow to import, and most workspaces have no patterns

    def is_sound(line: str) -> bool:
        with suppress(ValueError, re.error):
            return bool(GitIgnoreSpec.from_lines([line]))
        return False

    return GitIgnoreSpec.from_lines(filter(is_sound, lines))


def _obsidian_filters(root: Path) -> list[re.Pattern[str]]:
    """Each is the start of a path, or a regular expression between slashes."""
    written, filters = None, []
    with suppress(Failure):
        written = files.read_object(root / ".obsidian" / "app.json").get("userIgnoreFilters")
    for each in written if isinstance(written, list) else []:
        if isinstance(each, str) and (text := each.strip()):
            is_expression = len(text) > 2 and text[0] == text[-1] == "/"
            with suppress(re.error):
                filters.append(re.compile(text[1:-1] if is_expression else f"^{re.escape(text)}", re.IGNORECASE))
    return filters


def _parent(path: str) -> str:
    return path[: path.rstrip("/").rfind("/") + 1]
