"""What may still say an erased fact in other words. It is a guess, so it is only ever named, never erased."""

import calendar
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dsh_memory_mcp.base import history
from dsh_memory_mcp.base.history import Version
from dsh_memory_mcp.memory import versions
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.search.reader import Reader
from dsh_memory_mcp.search.tokens import tokens
from dsh_memory_mcp.search.view import EVERYTHING

# A term is rare in at most this many items, or in a large store this share of them.
_RARE_COUNT, _RARE_SHARE = 20, 0.02
# A capital inside a sentence, or a long word with a digit.
_NAME = re.compile(r"(?<=[^\s.!?:]) +([A-Z]\w{2,})|\b(?=\w*\d)(\w{6,})", re.ASCII)
_DATES = frozenset(tokens(" ".join([*calendar.day_name, *calendar.month_name])))


@dataclass(frozen=True)
class _Telltales:
    rare: set[str]
    names: set[str]  # those of `rare` that give the fact away on their own

    @classmethod
    def of(cls, reader: Reader, entry: str) -> "_Telltales":
        frequencies, items = reader.frequencies(tokens(entry))
        rare = {term for term, count in frequencies.items() if count <= max(_RARE_COUNT, _RARE_SHARE * items)}
        # Only a word's first token: the parts of an identifier are ordinary words.
        names = {term for match in _NAME.finditer(entry) for term in tokens(match[0])[:1]}
        return cls(rare, rare & names - _DATES)

    def show_in(self, words: Iterable[str]) -> bool:
        """In a small store every word is rare, so a few shared ones prove nothing."""
        held = self.rare.intersection(words)
        return bool(held & self.names) or (len(held) >= 2 and len(held) > len(self.rare) / 2)


def find(memory: Memory, entry: str) -> list[str]:
    """The notes, dialog and history that hold a rare name of the entry, or most of its rare terms in one passage."""
    reader = memory.reader(EVERYTHING, workspace=True)
    telltales = _Telltales.of(reader, entry)
    paths = [path for path, words in reader.with_terms(telltales.rare) if telltales.show_in(words)]
    past = (
        f"the history of {version.subject}"
        for version in history.versions()
        if any(telltales.show_in(tokens(passage)) for passage in _passages(memory, version))
    )
    return list(dict.fromkeys([*sorted(paths), *past]))


def _passages(memory: Memory, version: Version) -> list[str]:
    if version.kind == "note":
        return re.split(r"\n\s*\n", version.text or "")
    fact = versions.line_of(memory, version).fact
    return [f"{fact.entry}\n{fact.cues}"] if fact else []
