"""Mask secrets in new text before it reaches the disk. Every pattern takes time in proportion to the text."""

import re
from collections.abc import Iterator

MASK = "[masked]"

# Each of these is a secret by its shape or its place alone.
_SHAPES = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:(?:[^-]++|-(?!----))++-----END [A-Z ]{0,50}-----|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,}+)++)",
    r"(?a)(?:(?<![\w-])|(?<=\\n))(?:"
    r"sk-(?=[\w-]{0,200}?[A-Z\d])(?=[\w-]{0,200}?[^\W_]{12})[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|whsec_\w{20,}"
    r"|gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt)-[\w-]{20,}|x(?:ox[abeprs]|app)-\d[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}\b|LTAI[A-Za-z\d]{12,}|AKID[A-Za-z\d]{28,}|AIza[\w-]{35,}|GOCSPX-[\w-]{20,}"
    r"|ya29\.[\w-]{20,}|(?:hf_|npm_|gsk_|r8_|xai-|pplx-|shpat_|do[opr]_v1_|lin_api_|ntn_)[A-Za-z\d]{30,}"
    r"|(?:pypi-|hvs\.|ATATT)[\w=-]{50,}|dckr_pat_[\w-]{20,}|SG\.[\w-]{20,}+\.[\w-]{30,}|\d{8,10}:AA[\w-]{33,}"
    r"|AGE-SECRET-KEY-1[A-Z\d]{50,}|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})",
)
_PLACES = (
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks|/open-apis/bot/v2/hook)/(?P<value>[A-Za-z\d/_-]{20,})",
    r"://[^\s:/\[]{0,200}+:(?P<value>(?!\d+[?#,，])[^\s/\"]{1,200})@",
    r"(?a)://(?=[a-zA-Z_-]{0,40}\d)(?P<value>[\w-]{24,}+)@",
    r"(?ai)\bauthorization[\"']?: ?[\"']?(?:basic|bearer|token) (?![a-z][a-z-]{0,20}(?-i:(?<=[a-z]{6}))\b(?!=))"
    r"(?P<value>[\w.~+/=-]{8,})",
    r"(?a)\b[Bb]earer (?=[\w.~+/-]{0,200}\d)(?P<value>[\w.~+/=-]{16,})",
    r"\bcurl\b[^\n]{0,200}? (?:-u|--user) [\"']?[^\s:]{1,100}+:(?P<value>[^\s\"']{4,})",
    r"\b(?:mysql\w{0,5} [^\n]{0,100}?(?<= )-p|sshpass -p ?)[\"']?(?P<value>[^\s\"'`]{4,})",
    r"(?i)<(password|secret|token|api-?key)>(?P<value>[^<\n]{4,}+)</\1>",
)

_PASSWORD = r"pass(?:word|wd|phrase)|[_-]pass|[_-]pwd?|(?-i:\b[Pp]wd|(?<![A-Za-z])(?:PASS|PW)(?==))|密码|口令"
_SECRET = (
    r"secret|token|(?:api|app|access|account|secret|private|auth|signing|encryption|master)[_ -]?key|密钥|秘钥|令牌"
    r"|(?-i:_PAT(?==))"
)
_VAGUE = r"key|credentials?|auth|\bsig|signature"  # these often name what is no secret
_NAMED = (
    rf"(?i)(?:(?P<password>{_PASSWORD})|{_SECRET}|(?P<vague>{_VAGUE}))(?:_(?:base|prod|dev|test|live|\d\d?))?"
    r"""(?:\\?["'`]\]?|\*\*)?"""
    r"(?P<sign>[ \t]{0,20}+(?::=|=>|(?:: str )?=(?!=)|[:：](?!:))(?:\*\*)?[ \t]{0,20}+"
    r"| (?:is|was):? | to | ?(?:[是为]|(?:[修更]?改|设置?|重置|换)[成为]了?)[:： ]?| )"
    rf"(?![\w-]{{0,30}}(?:{_PASSWORD}|{_SECRET})[:=])"
    r"""(?:(?P<quote>\\"|["'`“])(?P<quoted>(?<=\\")[^"\n]*?(?=\\")|(?<=")(?:\\.|[^"\\\n])*+(?=")"""
    r"""|(?<=')[^'\n]*+(?=')|(?<=`)[^`\n]*+(?=`)|(?<=“)[^“”\n]*+(?=”))"""
    # After a mere space only a flag's value counts. A bare value ends where the next field begins.
    r"""|(?:(?<![a-z] )|(?<= is )|(?<= was )|(?<= to )"""
    r"""|(?<=-password )|(?<=-token )|(?<=-secret )|(?<=-key ))["']?"""
    r"""(?P<bare>(?:[^\s"'`,;&\u2e80-\uffef]|[,;&](?![\w-]{1,30}[=:]|[\s"']|$))++))"""
)

# Values that say where a secret is, or what kind of value goes there.
_REFERENCE = (
    r"(?is)\$[({].*|(?-i:\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|env:\w+)|[A-Z]+(?:_[A-Z]+)+)|[<{].*|%\w+%|%\(?\w*\)?s|\[masked.*"
    r"|\[\w+\]?|(?:[a-z]+[_-])*[*x.…•]+|(?:your|insert)[ _-].*|https?://.*|(?:~|\.\.?)?/[a-z._-]+(?:/.*)?"
    r"|true|false|none|null|undefined|pass|password|token|secret|include|same-origin|omit|required|optional|string"
)
# After NAME= stands a literal, however much it looks like code. Only references and placeholders are none.
_ENV_REFERENCE = (
    r"(?is)\$[({].*|(?-i:\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|env:\w+))|\{\{.*|\{[a-z_.]*\}|<[^<>]*>|%\w+%|%\(?\w*\)?s"
    r"|(?:os\.(?:environ|getenv)|process\.env|import\.meta\.env|System\.getenv)\b.*|(?:getenv|env|config)[(\[].*"
    r"|(?:env|self|settings|config|secrets)\.[a-z_.]+|\[masked.*|\[[a-z_]+\]|(?:[a-z]+[_-])*[*x.…•]+"
    r"|(?:your|insert)[ _-].*|https?://.*|(?:~|\.\.?)?/[a-z._-]+(?:/.*)?|true|false|none|null|undefined"
)
_PLACEHOLDER = r"<[A-Za-z-]+(?: [\w-]+){1,8}>"  # a bare value ends at the first space in it
_CHANGED = r"(?i)\b(?:chang(?:e[ds]?|ing)|(?:re)?set|updated?|rotated?)(?: [\w'-]+){0,4} [\w-]*\Z"
_CODE = (
    r"(?s)[&*!]?(?:b\d\d)?[A-Za-z_]+\d{0,3}(?:(?:\??\.|::|->)\w+)*[(\[<](?:[\w\"'$&*+/-]*[)\]>,.(\[=].*|[A-Za-z_]*)"
    r"|[a-z_]+\)+(?::|\.[a-z_].*|\[.*)"
    r"|&?[a-z_]+\d?(?:(?:\??\.|::|->)[A-Za-z_]+)+|(?:os|process|env|self|settings|config|secrets)\.[\w.]+"
    r"|[\w/-]+\.(?:json|ya?ml|toml|env|txt|pem|md|py|[jt]s|go)(?::\d+)?"
)
_VARIABLE = r"(?i)[a-z_]*(?-i:(?:\b|_)[a-z]|[A-Z])(?:assword|asswd|wd?|oken|ecret|ey)(?:\d|_[a-z]+)?"
_TERM = (
    r"(?i)(?:sha|aes|rsa|[her]s|ed|md|x|v|utf|base|argon|oauth|pbkdf|uuidv?)[-.]?\d{1,5}[a-z]{0,3}(?:[-.]\w{1,12})*"
    r"|\d{1,4}(?:[-+]\d{0,4})?(?:(?:-[a-z]+)+|chars?|bits?|bytes?|mins?|days?)|\d{4}-\d\d-\d\d|[\d,]{1,7}(?<=,\d{3})"
)
_SCHEME = r"(?i)[bs]crypt|yescrypt|plaintext"
_DESIGN_TOKEN = r"(?:--)?[a-z]{2,12}(?:-[a-z]{2,12})+-\d{1,3}"
_HASH_OR_UUID = r"(?i)[\da-f]{40}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_JUDGED = 200  # characters of a value: enough to tell what it is


def mask(text: str, known: str = "") -> tuple[str, int]:
    """The text without its secrets, and how many there were. One that stands in `known` is not new, and stays."""
    spans = sorted(_secrets(text))
    old = {known[start:end] for start, end in _secrets(known)} if spans else set()
    pieces, position = [], 0
    for start, end in spans:
        if text[start:end] not in old:
            if start >= position:
                pieces.append(text[position:start])
            position = max(position, end)
    return MASK.join([*pieces, text[position:]]), len(pieces)


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    for shape in _SHAPES:
        yield from (match.span() for match in re.finditer(shape, text))
    for place in _PLACES:
        for match in re.finditer(place, text):
            if not re.fullmatch(_REFERENCE, match["value"][:_JUDGED]):
                yield match.span("value")
    yield from _named_secrets(text, 0, len(text), depth=2)


def _named_secrets(text: str, start: int, end: int, depth: int) -> Iterator[tuple[int, int]]:
    for match in re.compile(_NAMED).finditer(text, start, end):
        group = "quoted" if match["quote"] else "bare"
        value = match[group] if match["quote"] else _without_punctuation(match[group])
        if len(value) >= 4 and _is_secret(match, value[:_JUDGED]):
            yield match.start(group), match.start(group) + len(value)
        elif depth:  # a value that is no secret may hold one
            yield from _named_secrets(text, *match.span(group), depth - 1)


def _without_punctuation(bare: str) -> str:
    """A closing bracket belongs to the value that opened it, and otherwise to the sentence."""
    value = bare.rstrip(".,;)]}")
    unclosed = sum(map(value.count, "([{")) - sum(map(value.count, ")]}"))
    return bare[: len(value) + max(unclosed, 0)].rstrip(".,;")


def _is_secret(match: re.Match[str], value: str) -> bool:
    """Whether what follows a secret's name is its value. The less it looks assigned, the more it must look made up."""
    name = match.string[match.start() : match.start("sign")]
    in_capitals = name.isupper()
    of_environment = in_capitals and match["sign"] == "="
    if _is_reference(match, value, of_environment):
        return False
    sign = match["sign"].strip(" \t*")
    if sign == "to" and not re.search(_CHANGED, match.string[max(match.start() - 80, 0) : match.start()]):
        return False  # as in "send the token to host2"
    assigned = sign.endswith(("=", "=>", ":", "："))
    if match["vague"]:
        is_key = _looks_random(value) or (of_environment and _mixes_letters_and_digits(value))
        return assigned and is_key and not re.fullmatch(_HASH_OR_UUID, value)
    if value.isdecimal() and len(value) < 8 and not match["password"]:  # a count of tokens
        return False
    if name in ("token", "Token") and sign != "=" and re.fullmatch(_DESIGN_TOKEN, value):
        return False
    if assigned and match["quote"] and match["quote"] != "`":
        return not _is_label(value)
    if match["sign"] == "=":
        return in_capitals or not (re.fullmatch(_VARIABLE, value) or re.fullmatch(_CODE, value))
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\r", "\n")
    if assigned and ends_line and (match["password"] or in_capitals) and _is_lone_word(match["bare"] or ""):
        return True
    return _looks_made_up(value)


def _is_reference(match: re.Match[str], value: str, of_environment: bool) -> bool:
    if of_environment:
        following = match.string[match.end("sign") : match.end("sign") + _JUDGED]
        return bool(re.fullmatch(_ENV_REFERENCE, value) or re.match(_PLACEHOLDER, following))
    return bool(re.fullmatch(_REFERENCE, value) or re.fullmatch(_CODE, (match["bare"] or "")[:_JUDGED]))


def _is_label(value: str) -> bool:
    """As in `"password": "Enter your password"`."""
    is_phrase = " " in value or not value.isascii()
    return is_phrase and bool(re.search(f"(?i){_PASSWORD}|{_SECRET}|required|must|invalid", value))


def _is_lone_word(value: str) -> bool:
    """As in YAML's `password: swordfish`, but not a state, a type, a variable or a way to store it."""
    is_word = re.fullmatch(r"[a-z][A-Za-z_-]{5,200}(?<!ed)(?<!ing)(?<!ly)", value)
    return bool(is_word) and not (re.fullmatch(_VARIABLE, value) or re.fullmatch(_SCHEME, value))


def _looks_made_up(value: str) -> bool:
    if len(value) < 6 or " " in value or re.fullmatch(_TERM, value) or re.fullmatch(_CODE, value):
        return False
    return bool(re.search(r"\d|[!@#$%^&*+].*[A-Za-z]", value.strip("*"))) or _looks_random(value)


def _mixes_letters_and_digits(value: str) -> bool:
    """In one long run, as hex does and a name with a year or a version does not."""
    return any(len(re.findall(r"\d+", run)) > 1 for run in re.findall(r"[A-Za-z\d]{16,}", value))


def _looks_random(value: str) -> bool:
    """Long, and changing between capitals, small letters and digits more often than words do."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    unbroken = re.search(r"[A-Za-z\d+/]{12}", value)
    return len(value) >= 16 and " " not in value and bool(unbroken) and sum(map(len, runs)) < 3.2 * len(runs)
