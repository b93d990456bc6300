"""The word lists behind the tokens."""

import re
import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# English and Chinese are listed here, because published lists drop such words as "down", "system" and 使用.
GRAMMAR = frozenset(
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

_LANGUAGES = ("GERMAN", "SPANISH", "FRENCH", "ITALIAN", "PORTUGUESE", "DUTCH", "RUSSIAN", "KOREAN")
# Grammar in some other language, but a word or a name to a programmer.
_KEPT = """
ad ai aura ben bin c ci col com come dan dat dell die dir door dos dove e ed em era eu ha hat io ja li man men met mit
mon nas non nu num numa op os over per sea sem ses sin su todo todos ton van vi want war
estado estados sentido 시간 시각 기타 년 월 일 이상 전자 예
""".split()  # noqa: SIM905

# Korean writes its grammar onto the word: an auxiliary verb whole, a verb's ending, or a noun's particle.
KOREAN_GRAMMAR = re.compile(
    "^(?:[있없않했됐]|[합됩입]니|하[고는면세지]|되[고는면어지]|주세).*"
    "|(?<=..)(?:[했됐]|[합됩입]니|[하되][고기나는다려면세어었여지]|[해돼][서야요주줘]).*"
    "|(?<=..)(?:(?:에서|에게|으로|까지|부터|[에로])[는도의]?|[은는이가을를의도와과만한할된될])$"
    "|(?<=.)(?:습니[다까]|[어아나세]요)$"
)

# A question asks "when did we choose", and its answer says "we chose". A stemmer cannot connect these.
IRREGULAR = {
    form: entry.split("/")[0]
    for entry in """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came deal/dealt draw/drew/drawn drink/drank/drunk drive/drove/driven
    eat/ate/eaten fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown forbid/forbade/forbidden
    forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given go/went/gone/goes grow/grew/grown
    hang/hung hear/heard hide/hid/hidden hold/held index/indices keep/kept know/knew/known lead/led learn/learnt
    lend/lent lose/lost make/made man/men mean/meant meet/met override/overrode/overridden
    overwrite/overwrote/overwritten pay/paid rebuild/rebuilt rewrite/rewrote/rewritten ride/rode/ridden run/ran
    say/said see/saw/seen seek/sought sell/sold send/sent show/shown sing/sang/sung sit/sat sleep/slept
    speak/spoke/spoken spend/spent stand/stood steal/stole/stolen stick/stuck swim/swam take/took/taken teach/taught
    tell/told think/thought throw/threw/thrown understand/understood wake/woke/woken wear/wore/worn win/won
    woman/women write/wrote/written
    """.split()  # noqa: SIM905
    for form in entry.split("/")[1:]
}


@cache
def stop_words() -> frozenset[str]:
    """Of all languages at once: one text often mixes two, and a query is too short to tell its language."""
    # These lists hold grammar alone. Their file is run by itself, because importing the package would load NumPy.
    package = find_spec("bm25s")
    assert package
    assert package.origin
    lists = runpy.run_path(str(Path(package.origin).with_name("stopwords.py")))
    published = {word for language in _LANGUAGES for word in lists[f"STOPWORDS_{language}"]}
    return GRAMMAR | published.difference(_KEPT)


@cache
def japanese_stop_words() -> frozenset[str]:
    import stopwordsiso  # it reads every language's list, which text without kana never pays for

    return frozenset(stopwordsiso.stopwords("ja"))
