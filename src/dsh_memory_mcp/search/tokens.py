"""One tokenizer for the index and for queries."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

_HAN = "\u3400-\u9fff\U00020000-\U0002ffff"
_UNSPACED = _HAN + "\u3040-\u30ff\uac00-\ud7af"  # with kana and Hangul
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+(?:\+\+|#(?!\w))?)")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|m|d|re|ve|ll)\b", re.IGNORECASE)
_ACCENT = re.compile("[\u0300-\u036f]")
_MAX_WORD = 80

_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren as at be because been before being both but by can could
    couldn did didn do does doesn doing don during each for from had has hasn have haven having he her here hers him
    his how i if in into is isn it its just me might more most my no nor not of on or other our ours own same she
    should shouldn so some such than that the their theirs them then there these they this those through to too until
    us very was wasn we were weren what when where which while who whom whose why will with would wouldn you your yours
    的 了 是 在 和 与 或 及 吗 呢 吧 啊 呀 么 我 你 他 她 它 这 那 有 也 都 就 还 又 要 会 能 把 被 给 让 对
    从 到 为 等 个 的话 这里 那里
    不 很 着 过 得 地 之 其 而 该 哪 谁 啥 咋 我们 你们 他们 咱们 这个 那个 这些 那些 这样 那样 一个 一下 什么 怎么 怎样
    如何 为什么 为何 怎么办 怎么样 哪个 哪些 哪里 哪儿 多少 是否 是不是 能不能 有没有 要不要 可以 应该 需要
    请问 以及 还是
    """.split()  # noqa: SIM905
)


def tokens(text: str) -> list[str]:
    """English stems, the parts of identifiers, and Chinese search words with their bigrams."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", text))):
        found += _cut(unspaced) if unspaced else _forms(word[:_MAX_WORD])
    return found


def chinese_words(text: str) -> list[str]:
    import rjieba  # its dictionary costs 0.1 s and 30 MB, which English-only stores never pay

    return rjieba.cut_for_search(text)


def _cut(run: str) -> list[str]:
    words = chinese_words(run)
    known = set(words)
    # Bigrams find the names and terms that the dictionary cuts wrongly.
    bigrams = [pair for start in range(len(run) - 1) if (pair := run[start : start + 2]) not in known]
    grammar = known & _STOP_WORDS
    edges = {word for word in grammar if len(word) == 1}
    bigrams = [pair for pair in bigrams if not edges.intersection(pair)]
    return [word for word in words if word not in grammar] + bigrams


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
    return tuple(stemmer.stemWord(spelling) for spelling in spellings if spelling and spelling not in _STOP_WORDS)
