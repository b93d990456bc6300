"""Mask secrets in new text before it reaches the disk."""

import re

MASK = "[masked]"

_NAME = r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secret|token|(?:api|access|secret|private|auth|signing|encryption|master)[_ -]?key|(?-i:_KEY)|credentials?|密码|口令|密钥|令牌)"  # noqa: E501
_BARE = r"""(?P<secret>[^\s"'`,;&\u2e80-\uffef]{4,2000}+)"""

# Each of these is a secret by its shape or its place alone.
_CERTAIN = [
    r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:(?:(?!-----).){0,20000}+-----END [A-Z ]{0,50}-----|(?:\s+[A-Za-z0-9+/=]{16,})+))",
    r"(?a)(?<![\w-])(?P<secret>"
    r"sk-(?=[\w-]{0,200}[A-Z\d])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|whsec_\w{20,}"
    r"|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}\b|LTAI[A-Za-z\d]{12,}|AKID[A-Za-z\d]{28,}|AIza[\w-]{35}"
    r"|(?:hf|npm)_[A-Za-z\d]{30,}|pypi-[\w-]{50,}|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})",
    r"hooks\.slack\.com/services/(?P<secret>[A-Za-z\d/]{20,})",
    r"://[^\s:/@]{0,200}:(?P<secret>(?!\d+[?#])[^\s/]{1,200})@",
    r"(?ai)\bauthorization[\"']?: ?[\"']?(?:basic|bearer|token) (?P<secret>[\w.~+/=-]{12,})",
    r"(?ai)\bbearer (?=[\w.~+/-]{0,200}\d)(?P<secret>[\w.~+/=-]{16,})",
    rf"""(?i){_NAME}\\?["']?[ \t]{{0,4}}(?::=|=>|[:=：])[ \t]{{0,4}}"""
    rf"""\\?(["'`“])(?P<secret>[^\n]{{4,2000}}?)\\?(?:\1|”)""",
    rf"(?i){_NAME}=(?!=){_BARE}",
]
# After these an ordinary word may follow, so the value must also look made up.
_LIKELY = [
    rf"""(?i){_NAME}["']?(?:[ \t]{{0,4}}[:=：][ \t]{{0,4}}| is | ?[是为][:： ]?)["'`]?{_BARE}""",
    rf"(?i)--(?:password|token|secret|api-key) {_BARE}",
]
_PATTERNS = [(pattern, True) for pattern in _CERTAIN] + [(pattern, False) for pattern in _LIKELY]

# Values that say where a secret is, or what kind of value goes there.
_REFERENCE = (
    r"(?i)\$\{.*|(?-i:\$[A-Z_]+|[A-Z]+(?:_[A-Z]+)+)|\$[({].*|[<{].*|%\w+%|\[masked.*|[*x.…]+|[a-z_][\w.]*[(\[].*"
    r"|(?:os|process|env|self|settings|config|args|secrets)\.[\w.]+|~?/[a-z._/-]+|https?://.*"
    r"|true|false|none|null|\d{1,5}|password|token|secret|include|same-origin|omit"
)
_MADE_UP = r"(?=.{6})(?:.*\d|.*[!@#$%^*+].|.{16,}$(?<![a-z]{5}))"
_MEASURE = r"(?i)\d+-?[a-z]+(?:-[a-z]+)*|(?:sha|aes|rsa|hs|rs|utf|base|argon|oauth|pbkdf)-?\d+\w{0,2}(?:-\w+)?"


def mask(text: str, known: str = "") -> tuple[str, int]:
    """The text without its secrets, and how many there were. One that stands in `known` is not new, and stays."""
    count = 0
    for pattern, certain in _PATTERNS:
        pieces, position = [], 0
        for match in re.finditer(pattern, text):
            secret = match["secret"].rstrip(".)")
            if _is_secret(secret, certain) and secret not in known:
                pieces += [text[position : match.start("secret")], MASK]
                position = match.start("secret") + len(secret)
                count += 1
        text = "".join(pieces) + text[position:]
    return text, count


def _is_secret(value: str, certain: bool) -> bool:
    if not value or re.fullmatch(_REFERENCE, value):
        return False
    return certain or bool(re.match(_MADE_UP, value) and not re.fullmatch(_MEASURE, value))
