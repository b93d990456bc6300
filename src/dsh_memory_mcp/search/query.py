"""A question, taken apart for ranking."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.search import dates
from dsh_memory_mcp.search.tokens import tokens

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_CHARACTERS = 8000
_NO_TOPIC = """
happen done work talk discuss decide say learn notes anything summary summarize summarise recap tell show remind
发生 做 干 忙 聊 说 讨论 决定 事 事情 记录 总结 回顾 工作 内容 帮
"""


@dataclass(frozen=True)
class Query:
    text: str
    tokens: list[str]
    words: list[str]  # the tokens without the bigrams that straddle Chinese words
    period: dates.Period | None = None
    only_a_time: bool = False  # as in "what did we do last week?"
    vector: "NDArray[Any] | None" = None


def parse(text: str, zone: tzinfo) -> Query:
    if len(text) > MAX_CHARACTERS:
        raise Invalid(f"The query has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it.")
    text = files.printable(text)
    period = dates.find(text, zone)
    asks_no_topic = period and set(tokens(text.replace(period.phrase, " "), bigrams=False)) <= set(tokens(_NO_TOPIC))
    return Query(text, tokens(text), tokens(text, bigrams=False), period, bool(asks_no_topic))
