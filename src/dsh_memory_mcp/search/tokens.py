"""One tokenizer for the index and for queries."""

import re
import unicodedata
from functools import lru_cache

import Stemmer
from icu4py.breakers import WordBreaker

from dsh_memory_mcp.search import lexicon

_HAN = "\u3400-\u9fff\U00020000-\U0002ffff"
# A run of Han characters, or whatever else lies between ASCII's spaces and punctuation, with the ++ of C++.
_RUN = re.compile(rf"([{_HAN}]+)|([^\0-/:-@\[-^`{{-\x7f’{_HAN}]+(?:\+\+|#(?!\w))?)")
_ONE_HAN = re.compile(f"[{_HAN}]")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_VERSION = re.compile(r"\d(?<![\d.]\d)\d{0,7}(?:[.-]\d{1,8}){2,3}(?!\d)")
_CONTRACTION = re.compile(r"['’](?<=\w.)(?:s|t|m|d|re|ve|ll)\b", re.IGNORECASE)
_ACCENT = re.compile("[\u0300-\u036f]")
_HANGUL = re.compile("[\uac00-\ud7af]+")
_HIRAGANA = re.compile("[\u3040-\u309f]+")
_MAX_WORD = 80


def tokens(text: str, bigrams: bool = True) -> list[str]:
    """Words and their stems, the parts of identifiers, whole version numbers, and bigrams of Chinese and Korean."""
    text = _CONTRACTION.sub("", unicodedata.normalize("NFKC", text))
    found: list[str] = []
    for han, run in _RUN.findall(text):
        if han:
            found += _cut(han, bigrams)
        elif run.isascii():
            found += _forms(run[:_MAX_WORD])
        else:
            found += (form for word in _words(run) for form in _forms(word[:_MAX_WORD]))
    # The index would split a version at its dots.
    return found + [version.replace(".", "#").replace("-", "#") for version in _VERSION.findall(text)]


def overlap(ours: set[str], theirs: set[str]) -> float:
    """The share of their tokens that two texts have in common."""
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def is_one_character(text: str) -> bool:
    return bool(_ONE_HAN.fullmatch(text))


def has_chinese(text: str) -> bool:
    return not text.isascii() and bool(_ONE_HAN.search(text))


def is_mostly_chinese(text: str) -> bool:
    runs = _RUN.findall(text)
    return sum(len(han) for han, _ in runs) > sum(run[:1].isalnum() for _, run in runs)


def chinese_words(text: str) -> list[str]:
    import rjieba  # its dictionary costs 0.1 s and 30 MB, which English-only stores never pay

    return rjieba.cut_for_search(text)


def _cut(run: str, bigrams: bool) -> list[str]:
    words = chinese_words(run)
    known = set(words)
    grammar = known & lexicon.stop_words()
    # Bigrams find the names and terms that the dictionary cuts wrongly.
    return [word for word in words if word not in grammar] + [
        pair for pair in (_pairs(run) if bigrams else ()) if pair not in known and grammar.isdisjoint(pair)
    ]


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def _words(run: str) -> list[str]:
    """By Unicode's rules, and by ICU's dictionaries for scripts without spaces, such as kana and Thai."""
    bare = run.rstrip("+#")
    *words, last = WordBreaker(bare, "und")
    return [word for word in (*words, last + run[len(bare) :]) if any(map(str.isalnum, word))]


@lru_cache(maxsize=30_000)
def _forms(word: str) -> tuple[str, ...]:
    """A word's stem; for an identifier, the whole of it without underscores, then its parts."""
    if word.lower() in lexicon.stop_words() and not word.isupper():  # ES and DES are names
        return ()
    if _HIRAGANA.fullmatch(word):  # one or two are a particle, or what is left of an inflection
        return () if len(word) <= 2 or word in lexicon.japanese_stop_words() else (word,)
    if _HANGUL.fullmatch(word):  # compounds are written as one word
        stem = lexicon.KOREAN_GRAMMAR.sub("", word)
        return tuple(_pairs(stem) or stem)
    if not word.isascii():
        word = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))
    parts = _PART.findall(word) if word.isascii() else word.split("_")
    if len(parts) == 1 or ("_" not in word and sum(map(str.isdigit, parts)) > 1):  # a hash has no parts
        parts = []
    spellings = (spelling.casefold() for spelling in (word.replace("_", ""), *parts))
    stemmer = Stemmer.Stemmer("english", 0)  # not shared: a stemmer is unsafe across threads
    meaningful = (each for each in spellings if each and each not in lexicon.GRAMMAR)
    return tuple(stemmer.stemWord(lexicon.IRREGULAR.get(each, each)) for each in meaningful)
