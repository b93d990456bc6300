"""An agent's tool calls, whatever a client names them, and the work rows that a turn's calls add up to."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import Any

from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.dialog import work
from dsh_memory_mcp.dialog.work import Work, shortened


class Purpose(Enum):
    COMMAND = auto()
    READ = auto()
    EDIT = auto()
    TODOS = auto()
    TASK = auto()  # one to-do at a time
    PLAN = auto()
    QUESTION = auto()


# Any other tool leaves no trace: that covers all MCP tools, and so our own.
_NAMES = {
    Purpose.COMMAND: "bash powershell pwsh shell shell_command exec_command run_shell_command run_in_terminal",
    Purpose.READ: "read read_file view",
    Purpose.EDIT: "edit multi_edit notebook_edit write write_file create create_file delete replace str_replace "
    "str_replace_editor replace_string_in_file insert_edit_into_file apply_patch patch",
    Purpose.TODOS: "todo_write write_todos update_plan manage_todo_list",
    Purpose.TASK: "task_create task_update",
    Purpose.PLAN: "exit_plan_mode",
    Purpose.QUESTION: "ask_user ask_user_question request_user_input question",
}
_PURPOSES = {name.replace("_", ""): purpose for purpose, names in _NAMES.items() for name in names.split()}
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "absolute_path", "path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)
_EXIT_CODE = re.compile(
    r"^[\[<]?(?:exit code|(?:process |command |shellId: \S+ )?(?:exited|completed) with (?:exit )?code)"
    r":? (-?\d{1,10})[\]>]?\s*$",
    re.IGNORECASE | re.MULTILINE,
)
# How each client passes on what the user typed when they turned a call down.
_OBJECTION = re.compile(
    r"(?:Error: )?(?:The user (?:doesn't want to|rejected|chose to keep planning)|Plan rejected|Permission for this)"
    r"[^\n]{0,300}?(?:the user said|feedback|reason for the rejection):\s*(?!\s|The user wants to clarify)(.+?)"
    r"(?:\n\n(?:Note: The user's next message|The plan is stored at).*)?",
    re.DOTALL,
)
# For clients that mark a call which was turned down in no other way.
_NOT_RUN = ("The user doesn't want to", "The user rejected", "Permission for this", "Plan rejected")
_ANSWER = re.compile(
    r'"([^"\n]+)"="(.*?)"(?=, "|\. |\.?$)|^\*\*(.+?)\*\*: (.+)|^(User) (?:selected|responded): (.+)', re.M
)
_ONLY_LOOKS = re.compile(r"(?:ls|cat|head|tail|nl|wc|pwd|cd|grep|rg|sed -n|git (?:status|diff))\b[^>]*")
_OUR_COMMAND = re.compile(r"(?:^|[;&|]\s*)(?:\S*[/\\])?lmemory\b")
_CLOSED = ("completed", "cancelled", "deleted")

_MAX_COMMAND, _MAX_PLAN, _MAX_ITEM, _MAX_ROW = 400, 1400, 200, 1500
_MAX_FILES, _MAX_TODOS, _MAX_STEPS = 12, 12, 80


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json

    @classmethod
    def of(cls, call_id: object, name: object, arguments: object) -> "Call":
        """Some clients give the arguments as JSON text, and a patch as it is."""
        given = as_object(arguments) or ({"input": arguments} if isinstance(arguments, str) else {})
        return cls(str(call_id or ""), str(name or ""), given)

    @property
    def purpose(self) -> Purpose | None:
        purpose = _PURPOSES.get(self.name.lower().replace("_", ""))
        return Purpose.READ if purpose is Purpose.EDIT and self.arguments.get("command") == "view" else purpose

    @property
    def command(self) -> str:
        command = self.arguments.get("command", self.arguments.get("cmd", ""))
        if not isinstance(command, list):
            return command if isinstance(command, str) else ""
        parts = list(map(str, command))
        return parts[-1] if parts[-2:-1] in (["-lc"], ["-c"], ["-Command"]) else shlex.join(parts)

    @property
    def only_looks(self) -> bool:
        """Whether the command just lists or reads files, as other clients do through tools."""
        return all(map(_ONLY_LOOKS.fullmatch, re.split(r"\s*(?:&&|\|\|?|;|\n)\s*", self.command.strip())))

    @property
    def paths(self) -> list[str]:
        if named := [value for key in _PATH_KEYS if isinstance(value := self.arguments.get(key), str) and value]:
            return named[:1]
        patches = (value for value in self.arguments.values() if isinstance(value, str))
        return [
            *as_object(self.arguments.get("changes")),
            *(path for each in patches for path in _PATCHED.findall(each)),
        ]


@dataclass(frozen=True)
class Result:
    id: str
    output: str
    failed: bool | None  # None if the client does not say
    details: Json = field(default_factory=dict)
    denied: bool = False  # so it never ran

    @classmethod
    def of(cls, call_id: object, output: str, failed: bool | None) -> "Result":
        """For clients that report a command's exit code only in its output, at one end or the other."""
        codes = _EXIT_CODE.findall(f"{output[:300]}\n{output[-300:]}")
        return cls(str(call_id or ""), output, any(map(int, codes)) if codes else failed)


def as_object(value: Any) -> Json:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def words_in(call: Call | None, result: Result) -> Iterator[tuple[str, str]]:
    """What was said by way of a tool, with each speaker: the user's objection, or a question and its answer."""
    purpose = call.purpose if call else None
    if (result.failed or purpose is Purpose.PLAN) and (objection := _OBJECTION.fullmatch(result.output.strip())):
        yield "user", objection[1]
    elif not result.failed and (purpose is Purpose.QUESTION or (not call and "answers" in result.details)):
        for question, answer in _answers(call.arguments if call else {}, result):
            if answer:
                yield from [("assistant", question), ("user", answer)]


def _answers(arguments: Json, result: Result) -> Iterator[tuple[str, str]]:
    """Clients refer to a question by its text, its id, its heading or its number."""
    questions = {"User": arguments.get("question", "")} | {
        str(key): asked.get("question", "")
        for number, asked in enumerate(objects(arguments.get("questions")))
        for key in (number, asked.get("id"), asked.get("header"))
    }
    given = result.details.get("answers") or as_object(result.output).get("answers")
    if isinstance(given, list):
        given = {str(each.get("id")): [each.get("selected"), each.get("custom")] for each in objects(given)}
    if not isinstance(given, dict):
        found = ([part for part in parts if part] for parts in _ANSWER.findall(result.output))
        given = {parts[0]: parts[1:] for parts in found}
    for key, answer in given.items():
        notes = as_object(as_object(result.details.get("annotations")).get(key)).get("notes")
        yield str(questions.get(key, key)), "; ".join(_texts([answer, notes]))


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _texts(each)]
    return [value] if isinstance(value, str) and value else []


@dataclass
class _Step:
    text: str = ""
    files: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def lines(self) -> str:
        return f"Changed: {', '.join(self.files)}" if self.files else "\n  ".join([self.text, *self.errors])


class Worklog:
    """One turn's work. Each text is made fit to store before it is cut, since half a secret is not recognised."""

    def __init__(self, clean: Callable[[str], str], checkouts: Callable[[], list[Path]]) -> None:
        self._clean = clean
        self._checkouts = checkouts
        self._steps: dict[str, _Step] = {}  # by call, which a client may report twice
        self._todos: list[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._steps) or self._todos is not None

    def add(self, call: Call, result: Result) -> None:
        purpose = call.purpose
        has_run = purpose is Purpose.COMMAND and result.failed is False  # whatever it printed
        was_refused = result.denied or (not has_run and result.output.startswith(_NOT_RUN))
        if was_refused or (result.failed and purpose is not Purpose.COMMAND):
            return
        if purpose is Purpose.EDIT or (purpose is Purpose.COMMAND and call.command.startswith("apply_patch")):
            paths = call.paths if purpose is Purpose.EDIT else _PATCHED.findall(call.command)
            if paths and not result.failed:
                self._steps[call.id] = _Step(files=[self._item(self._relative(path)) for path in paths])
        elif purpose is Purpose.COMMAND:
            if result.failed is not None or call.id not in self._steps:
                self._add_command(call, result)
        elif purpose is Purpose.PLAN and isinstance(
            plan := result.details.get("plan", call.arguments.get("plan")), str
        ):
            self._steps[call.id] = _Step(shortened("Approved plan: " + self._clean(plan), _MAX_PLAN))
        elif purpose is Purpose.TODOS:
            listed = (todo for value in call.arguments.values() for todo in objects(value))
            self.set_todos([_title(todo) for todo in listed if todo.get("status") not in _CLOSED])

    def set_todos(self, todos: list[str]) -> None:
        self._todos = [item for todo in todos[:_MAX_TODOS] if (item := self._item(todo))]

    def rows(self, branch: str) -> list[tuple[str, Work]]:
        """In the order in which things happened, so that an error is followed by what mended it."""
        steps = self._merged()
        if (excess := len(steps) - _MAX_STEPS) > 0:
            steps[_MAX_STEPS // 4 : _MAX_STEPS // 4 + excess] = [_Step(f"({excess} more steps)")]
        if self._todos is not None:
            steps.append(_Step(f"To do: {'; '.join(self._todos) or 'nothing is left'}"))
        parts: list[list[_Step]] = []
        for step in steps:
            if not parts or sum(len(each.lines) + 1 for each in [*parts[-1], step]) > _MAX_ROW:
                parts.append([])
            parts[-1].append(step)
        return [self._row(part, self._item(branch), is_last=part is parts[-1]) for part in parts]

    def _row(self, steps: list[_Step], branch: str, is_last: bool) -> tuple[str, Work]:
        return "\n".join(step.lines for step in steps), Work(
            files=tuple(dict.fromkeys(path for step in steps for path in step.files)),
            todos=tuple(self._todos) if is_last and self._todos is not None else None,
            errors=tuple(dict.fromkeys(line for step in steps for line in step.errors)),
            branch=branch,
        )

    def _merged(self) -> list[_Step]:
        merged: list[_Step] = []
        for step in self._steps.values():
            for path in step.files:
                if not (merged and 0 < len(merged[-1].files) < _MAX_FILES):
                    merged.append(_Step())
                merged[-1].files = list(dict.fromkeys([*merged[-1].files, path]))
            if step.text and [step] != merged[-1:]:
                merged.append(step)
        return merged

    def _add_command(self, call: Call, result: Result) -> None:
        if call.only_looks or _OUR_COMMAND.search(call.command):
            return
        command = re.sub(r"(?s)(<<-?\s*['\"]?\w+['\"]?[^\n]*)\n.*", r"\1 …", self._clean(call.command))  # a file's text
        if command := shortened(" ".join(command.replace("\\\n", " ").split()), _MAX_COMMAND):
            outcome = {True: " (failed)", False: " (ok)", None: ""}[result.failed]
            output = self._clean(_EXIT_CODE.sub("", result.output)) if result.failed else ""
            errors = work.decisive_lines(output) or work.plain_lines(output)[-1:]
            self._steps[call.id] = _Step(f"$ {command}{outcome}", errors=errors)

    def _item(self, text: str) -> str:
        return shortened(" ".join(self._clean(text).split()), _MAX_ITEM)

    def _relative(self, path: str) -> str:
        inside = [PurePath(path).relative_to(each) for each in self._checkouts() if PurePath(path).is_relative_to(each)]
        return min((each.as_posix() for each in inside), key=len, default=path)


def _title(todo: Json) -> str:
    return str(todo.get("content") or todo.get("step") or todo.get("title") or todo.get("description") or "")
