"""The work in a turn, cut down to what someone would ask about later: never a tool's whole output."""

import re
from dataclasses import asdict, dataclass, replace

from dsh_memory_mcp.base.files import Json, printable

ROLE = "work"

_MAX_DECISIVE = 4
_MAX_LINE = 240
_READ = 100_000  # characters at each end of a text
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NAMES_A_CAUSE = re.compile(
    r"\b[A-Z]\w*(?:Error|Exception)\b(?::|$)|^E {2,}\S|\bCaused by:"
    r"|^(?:(?:[a-z_]\w*\.)+[A-Z]\w+|(?:[A-Z][a-z]+)+(?:Timeout|Violation|Exceeded|Failed|Denied|Found)): "
    r"|\bE(?:RR_[A-Z_]+|ADDR\w+|CONN\w+|NOENT|ACCES|PERM)\b"
    r"|(?i:\b(?:error|fatal|panic)(?:\[\w+\]| [a-z]*\d+(?: \(\w+\))?)?:|\bpanicked at\b)|(?:错误|异常)[:：]"
)
_TELLS_OF_FAILURE = re.compile(
    r"\b(?:errors?|err!|fail(?:s|ed|ure)?|fatal|denied|refused|rejected|not found|no such|cannot|can't|could not|unable"
    r"|timed out|undefined|invalid|unknown|unexpected|conflict|killed|segmentation fault|deadlock|exceeded)(?!\w)"
    r"|错误|失败|异常|超时|拒绝|找不到|无法|不存在",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"(?:error: )?(?:exit code|exit status|(?:process |command )?exited with (?:exit )?code):? -?\d+\W*$"
    r"|traceback \(most recent|during handling of|the above exception|file \".*\", line \d|at \S.*:\d+\)?$"
    r"|(?:raise|except|throw|catch) |[=_-]{3,}|.*\b(?:0|no) (?:errors?|failed|failures?)\b|.*complete log of this run",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Work:
    """What a work row says, for programs. Its text holds all of this but the branch."""

    files: tuple[str, ...] = ()  # those that were changed, relative to the checkout
    todos: tuple[str, ...] | None = None  # the open ones; None if the turn left the list as it was
    errors: tuple[str, ...] = ()  # the decisive lines of commands that failed
    branch: str = ""

    @classmethod
    def of(cls, stored: object) -> "Work | None":
        if not isinstance(stored, dict):
            return None
        branch = stored.get("branch")
        return cls(
            files=_strings(stored.get("files")),
            todos=_strings(stored["todos"]) if stored.get("todos") is not None else None,
            errors=_strings(stored.get("errors")),
            branch=printable(branch) if isinstance(branch, str) else "",
        )

    def within(self, text: str) -> "Work":
        """Without what a row's text no longer holds."""

        def kept(values: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(value for value in values if value in text)

        return replace(self, files=kept(self.files), todos=self.todos and kept(self.todos), errors=kept(self.errors))

    @property
    def stored(self) -> Json:
        return {key: value for key, value in asdict(self).items() if value or (key == "todos" and value is not None)}


def decisive_lines(text: str) -> list[str]:
    """The few lines of a log, a traceback or a paste that say what went wrong, in their order. There may be none."""
    lines = [line for line in plain_lines(text) if not _SAYS_NOTHING.match(line)]
    causes = list(filter(names_a_cause, lines))
    found = causes or [line for line in lines if _TELLS_OF_FAILURE.search(line)]
    half = _MAX_DECISIVE // 2  # a compiler names the cause first, a traceback last
    return found if len(found) <= _MAX_DECISIVE else found[:half] + found[-half:]


def names_a_cause(line: str) -> bool:
    return bool(_NAMES_A_CAUSE.search(line[:_MAX_LINE]))


def plain_lines(text: str) -> list[str]:
    """Each distinct line, without colours and of bounded length."""
    ends = text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}"
    lines = (shortened(line.strip(), _MAX_LINE) for line in _COLOUR.sub("", ends).splitlines())
    return list(dict.fromkeys(filter(None, lines)))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _strings(values: object) -> tuple[str, ...]:
    return tuple(printable(each) for each in values if isinstance(each, str)) if isinstance(values, list) else ()
