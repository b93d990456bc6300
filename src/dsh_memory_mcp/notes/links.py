"""Wikilinks: finding them, and matching them to files."""

import re
import unicodedata
from collections.abc import Iterable
from posixpath import dirname, normpath

_CODE_OR_LINK = re.compile(r"`[^`\n]{1,500}`|\[\[([^\[\]\n]{1,500})\]\]")


def targets(text: str) -> list[str]:
    """Where the text's links point, without labels and anchors. Inline code holds no links."""
    found = (target(match[1]) for match in _CODE_OR_LINK.finditer(text) if match[1])
    return list(dict.fromkeys(filter(None, found)))


def target(link: str) -> str:
    # In a table, Obsidian escapes the bar before the label.
    return re.split(r"\\?\||#", link.strip().removeprefix("[[").removesuffix("]]"))[0].strip()


def key(path: str) -> str:
    """A path or target without what links ignore: case, Unicode form, slash direction and the note's extension."""
    folded = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return re.sub(r"^(?:\.{0,2}/)+|\.(?:md|markdown)$", "", folded)


def stem(path: str) -> str:
    return key(path).rpartition("/")[2]


def resolve(link_target: str, paths: Iterable[str], source: str = "") -> str | None:
    """The path meant: a full match, else one relative to the linking note, else the shortest that ends so."""
    wanted = key(link_target)
    beside = key(normpath(f"{dirname(source)}/{link_target}"))
    matches = [path for path in paths if f"/{key(path)}".endswith(f"/{wanted}")]
    return min(matches, key=lambda path: (key(path) != wanted, key(path) != beside, len(path), path), default=None)
