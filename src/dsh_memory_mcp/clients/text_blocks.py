"""A block of ours in someone else's text file, between two comments."""

import re

from dsh_memory_mcp.clients.known import SERVER_NAME


def put(text: str, comment: str, content: str) -> str:
    """`comment` says how the file spells one, as in "# {}"."""
    begin, end = _markers(comment)
    block = f"{begin}\n{content}{end}\n"
    if match := _block(comment).search(text):
        return text[: match.start("block")] + _in_endings_of(text, block) + text[match.end() :]
    return appended(text, block)


def remove(text: str, comment: str) -> str:
    return _block(comment).sub("", text)


def appended(text: str, addition: str) -> str:
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + _in_endings_of(text, gap + addition)


def _block(comment: str) -> re.Pattern[str]:
    begin, end = map(re.escape, _markers(comment))
    return re.compile(rf"(?ms)(?:^\r?\n)?(?P<block>^{begin}(?:(?!{begin}).)*?^{end}[ \t]*(?:\r?\n|\Z))")


def _markers(comment: str) -> tuple[str, str]:
    return comment.format(f"{SERVER_NAME}: written by lmemory install"), comment.format(f"{SERVER_NAME}: end")


def _in_endings_of(text: str, addition: str) -> str:
    return addition.replace("\n", "\r\n") if "\r\n" in text else addition
