"""A note's header: read as YAML where it is YAML, and edited line by line so that other keys keep their bytes."""

import json
import re
from dataclasses import dataclass

from dsh_memory_mcp.base.errors import Invalid

MAX_BYTES = 64 * 1024
_MAX_DEPTH = 20
_KEY_LINE = re.compile(r"""["']?(\w[\w .-]{0,99}?)["']?[ \t]*:(.*)""", re.DOTALL)
_KNOWN_KEYS = frozenset(
    ("name", "title", "description", "updated", "date", "kind", "project", "visibility", "status", "supersedes")
)
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\ufffe\uffff]")
_NEEDS_QUOTES = re.compile(r"""^[-?:,\[\]{}#&*!|>'"%@`]|: | #|:$|^(?:true|false|yes|no|null|~|)$""", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """The lines between the two `---`, each with its line ending."""

    lines: tuple[str, ...] = ()

    def read(self) -> tuple[dict[str, str], str | None]:
        """The values by lower-case key, and what is wrong with the header, if anything."""
        plain = {key: _unquoted(lines[0].partition(":")[2].strip()) for key, lines in self._entries() if key}
        try:
            values = _read_yaml("".join(self.lines))
        except Invalid as error:
            return plain, f"the header {error}, so it was read line by line"
        # dsh-reme-lite never quotes, so in `name: fix #12` the last word is no comment.
        whole = {
            key: plain[key] for key, value in values.items() if value and plain.get(key, "").startswith(value + " #")
        }
        return values | whole, None

    def with_values(self, values: dict[str, str], newline: str = "\n") -> "Header":
        lines = tuple(f"{key}: {_quoted(value)}{newline}" for key, value in values.items())
        return self.merged(Header(lines))

    def merged(self, other: "Header") -> "Header":
        """`other`'s keys take the place of ours; its new ones follow."""
        theirs = other._entries()
        replacements = {key: lines for key, lines in theirs if key}
        ours = self._entries()
        entries = [replacements.get(key, lines) for key, lines in ours]
        keys = {key for key, _ in ours if key}
        comments = {tuple(lines) for key, lines in ours if not key}
        entries += [lines for key, lines in theirs if key not in keys and tuple(lines) not in comments]
        return Header(tuple(line for lines in entries for line in lines))

    def without(self, unwanted: str) -> "Header":
        return Header(tuple(line for key, lines in self._entries() if key != unwanted for line in lines))

    def _entries(self) -> list[tuple[str, list[str]]]:
        """Each top-level key with the lines of its value. Other lines stand alone, under a blank key."""
        entries: list[tuple[str, list[str]]] = []
        for line in self.lines:
            if match := _KEY_LINE.match(line):
                entries.append((match[1].lower(), [line]))
            elif entries and line.startswith((" ", "\t", "-", "\r", "\n")):
                entries[-1][1].append(line)
            else:
                entries.append(("", [line]))
        return entries


def split(text: str) -> tuple[Header | None, str, int]:
    """The header, the body, and the number of the body's first line."""
    opening = re.match(r"\s*+(?<![ \t])---[ \t]*\r?\n", text)
    closing = opening and re.compile(r"^---[ \t]*\r?(?:\n|\Z)", re.MULTILINE).search(text, opening.end())
    if opening and closing:
        lines = tuple(re.findall(".*\n", text[opening.end() : closing.start()]))
        if not lines or any(map(_KEY_LINE.match, lines)):  # otherwise it is prose between two rules
            return Header(lines), text[closing.end() :], text.count("\n", 0, closing.start()) + 2
    return None, text, 1


def is_unclosed(body: str) -> bool:
    """Whether text in which `split` found no header begins like one."""
    opening = re.match(r"\s*+---[ \t]*\r?\n", body)
    return bool(opening and _KEY_LINE.match(body, opening.end(), opening.end() + 200))


def opens_with_known_key(text: str) -> bool:
    """Whether the header that text begins with, closed or not, has a key that means something to us."""
    head, _, _ = split(text)
    lines = head.lines if head else text.lstrip().split("\n", 2)[1:2] if is_unclosed(text) else ()
    return any(match[1].lower() in _KNOWN_KEYS for match in map(_KEY_LINE.match, lines) if match)


def _read_yaml(text: str) -> dict[str, str]:
    import yaml

    if len(text.encode()) > MAX_BYTES:
        raise Invalid("is over the limit of 64 KiB")
    try:
        depth = 0
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
                raise Invalid("has YAML aliases or very deep nesting, which are not expanded")
        values = yaml.load(text, Loader=yaml.CBaseLoader) or {}
    except yaml.YAMLError:
        values = None
    if not isinstance(values, dict):
        raise Invalid("is not valid YAML (quote a value that holds ': ')")
    return {key.lower(): _flattened(value) for key, value in values.items()}


def _flattened(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_flattened, value))
    return value.strip() if isinstance(value, str) else ""


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _quoted(value: str) -> str:
    one_line = " ".join(filter(None, map(str.strip, value.splitlines())))
    if one_line.isprintable() and not _NEEDS_QUOTES.search(one_line):
        return one_line
    return _NOT_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(one_line, ensure_ascii=False))
