"""One tokenizer for the index and for queries."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

from dsh_memory_mcp.search.lexicon import IRREGULAR, STOP_WORDS

_HAN = "\u3400-\u9fff\U00020000-\U0002ffff"
_UNSPACED = _HAN + "\u3040-\u30ff\uac00-\ud7af"  # with kana and Hangul
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+(?:\+\+|#(?!\w))?)")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|m|d|re|ve|ll)\b", re.IGNORECASE)
_ACCENT = re.compile("[\u0300-\u036f]")
_MAX_WORD = 80


def tokens(text: str, bigrams: bool = True) -> list[str]:
    """English stems, the parts of identifiers, and Chinese search words with their bigrams."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", text))):
        found += _cut(unspaced, bigrams) if unspaced else _forms(word[:_MAX_WORD])
    return found


def overlap(ours: set[str], theirs: set[str]) -> float:
    """The share of their tokens that two texts have in common."""
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def is_one_character(text: str) -> bool:
    return bool(re.fullmatch(f"[{_HAN}]", text))


def is_mostly_chinese(text: str) -> bool:
    runs = _RUN.findall(text)
    return sum(len(unspaced) for unspaced, _ in runs) > sum(1 for _, word in runs if word)


def chinese_words(text: str) -> list[str]:
    import rjieba  # its dictionary costs 0.1 s and 30 MB, which English-only stores never pay

    return rjieba.cut_for_search(text)


def _cut(run: str, bigrams: bool) -> list[str]:
    words = chinese_words(run)
    known = set(words)
    grammar = known & STOP_WORDS
    # Bigrams find the names and terms that the dictionary cuts wrongly.
    pairs = (run[start : start + 2] for start in range(len(run) - 1)) if bigrams else ()
    return [word for word in words if word not in grammar] + [
        pair for pair in pairs if pair not in known and grammar.isdisjoint(pair)
    ]


@lru_cache(maxsize=30_000)
def _forms(word: str) -> tuple[str, ...]:
    """A word's stem; for an identifier, the whole of it without underscores, then its parts."""
    if not word.isascii():
        word = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))
    parts = _PART.findall(word) if word.isascii() else word.split("_")
    if len(parts) == 1 or ("_" not in word and sum(map(str.isdigit, parts)) > 1):  # a hash has no parts
        parts = []
    spellings = (spelling.casefold() for spelling in (word.replace("_", ""), *parts))
    stemmer = Stemmer.Stemmer("english", 0)  # not shared: a stemmer is unsafe across threads
    return tuple(stemmer.stemWord(IRREGULAR.get(each, each)) for each in spellings if each and each not in STOP_WORDS)
