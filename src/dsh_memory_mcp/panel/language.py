"""The panel's two languages.

Its own texts are looked up in `zh.toml`. The core words its messages for agents and terminals, in English, so
`messages.toml` has each sentence that a panel's user can meet, with `{}` for what varies. Tests keep both complete.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import Any

_SENTENCE_END = re.compile(r"(?<=\.)\s")
_LONGEST = 2000  # a longer message quotes stored text, in which there is nothing to translate


@dataclass(frozen=True)
class Phrase:
    """A sentence of the core, or a part of one. A wording that is blank leaves it out."""

    original: str
    en: str
    zh: str

    @cached_property
    def fixed(self) -> list[str]:
        return self.original.split("{}")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        end = r"(?=\s|$)" if self.original.endswith(".") else "$"
        return re.compile("(.*?)".join(map(re.escape, self.fixed)) + end, re.DOTALL)


def translate(language: str, text: str) -> str:
    """One of the panel's own texts."""
    return chinese().get(text, text) if language == "zh" else text


def reword(language: str, message: str) -> str:
    """A message of the core, sentence by sentence. What is not known, such as a model's own words, stays as it is."""
    sentences, rest = [], message.strip()
    while rest:
        matches = [(match, phrase) for phrase in _possible(rest) if (match := phrase.pattern.match(rest))]
        if matches:
            match, phrase = min(matches, key=lambda each: (each[0].end(), -len(each[1].original)))
            sentence, end = _filled(language, phrase, match), match.end()
        else:
            sentence = _SENTENCE_END.split(rest, maxsplit=1)[0]
            end = len(sentence)
        sentences.append(sentence)
        rest = rest[end:].lstrip()
    return re.sub("(?<=[。：；]) ", "", " ".join(filter(None, sentences)))


@cache
def chinese() -> dict[str, str]:
    return _read("zh.toml")


@cache
def phrases() -> list[Phrase]:
    rows = {original: {"zh": row} if isinstance(row, str) else row for original, row in _read("messages.toml").items()}
    return [Phrase(original, en=row.get("en", row["zh"] and original), zh=row["zh"]) for original, row in rows.items()]


def _possible(text: str) -> list[Phrase]:
    return [phrase for phrase in phrases() if len(text) <= _LONGEST and all(part in text for part in phrase.fixed)]


def _filled(language: str, phrase: Phrase, match: re.Match[str]) -> str:
    return (phrase.zh if language == "zh" else phrase.en).format(*(reword(language, part) for part in match.groups()))


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files("dsh_memory_mcp.panel").joinpath(name).read_text(encoding="utf-8"))
