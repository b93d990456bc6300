"""Ask the model for facts, and decide in code which may be stored, and where."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from dsh_memory_mcp.base import git
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.facts import record
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import Memory, facts
from dsh_memory_mcp.provider import tasks
from dsh_memory_mcp.provider.extraction.window import Said, Window
from dsh_memory_mcp.provider.wire import Question, one_of

_FIELDS = f"""\
turn: the number of the turn that says it. audience: "team" for what holds for everyone who works on this project; \
"personal" for the user's own taste, habits and circumstances, and in doubt. scope: the module that it affects. \
entryPoint and references: file paths that the conversation names, else "". \
domain: one of {", ".join(record.DOMAINS)}."""
_EXAMPLE = {
    "turn": 1, "entry": "<the fact>", "audience": "personal", "domain": "DurablePrefs", "scope": "<module>",
    "cues": ["<phrase>"], "entryPoint": "", "references": "",
}  # fmt: skip
# A second guard, for when the model calls a matter of taste the team's.
_PERSONAL = re.compile(
    r"(?i)\b(?:I|the user|user)(?: \w+)?(?:'d| would| do(?:es)?n't)? (?:prefer|like|love|hate|dislike|rather)s?\b"
    r"|\b(?:personally|my (?:own|personal|preference|name|machine|laptop)|(?:call|answer|address|reply to) me)\b"
    r"|(?:我|用户)(?!们).{0,3}(?:喜欢|偏好|习惯|讨厌)|我个人|个人(?:偏好|习惯)|叫我|我的(?:电脑|名字)"
)


class Proposal(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    turn: int
    entry: str
    audience: Annotated[str, one_of("personal", "team")] = "personal"
    domain: Annotated[str, one_of(*record.DOMAINS)]
    scope: str
    cues: list[str] | str = ""
    entryPoint: str | None = None
    references: str | None = None


class Proposals(BaseModel):
    facts: list[Proposal]


def question(memory: Memory, window: Window) -> Question[Proposals]:
    turns = [{"turn": number, "role": said.role, "text": said.text} for number, said in enumerate(window.turns, 1)]
    domains = {domain.casefold() for domain in record.DOMAINS}

    def is_real(proposal: Proposal) -> bool:
        return 1 <= proposal.turn <= len(turns) and proposal.domain.strip().casefold() in domains

    return Question(
        f"{tasks.find(memory.settings, window.fact_type)}\n{tasks.WORTH_KEEPING}\n{_FIELDS}",
        {"turns": turns},
        Proposals,
        {"facts": [_EXAMPLE]},
        usable=lambda answer: not answer.facts or any(map(is_real, answer.facts)),
    )


def draft(memory: Memory, window: Window, proposal: Proposal) -> tuple[Fact, Said]:
    """The proposal as a checked fact, with the turn that it comes from. `memory` is that of the window's project."""
    if not 1 <= proposal.turn <= len(window.turns):
        raise Invalid("It cites no turn of the conversation.")
    source = window.turns[proposal.turn - 1]
    if window.fact_type == "rules" and source.role != "user":
        raise Invalid("A rule must come from the user.")
    if not (proposal.scope.strip() and proposal.domain.strip()):
        raise Invalid("Its scope or its domain is blank.")
    fact = facts.draft(
        memory,
        type=window.fact_type,
        layer="project" if _belongs_in_repository(memory, window, proposal, source) else "user",
        entry=proposal.entry.strip(),
        domain=proposal.domain,
        scope=proposal.scope.strip(),
        entry_point=proposal.entryPoint,
        references=proposal.references,
        cues=proposal.cues if isinstance(proposal.cues, str) else "; ".join(proposal.cues),
    )
    return fact, source


def _belongs_in_repository(memory: Memory, window: Window, proposal: Proposal, source: Said) -> bool:
    wording = [proposal.entry, source.text] if window.fact_type == "rules" else [proposal.entry]
    return (
        memory.project is not None
        and git.is_repository(memory.project.folder)
        and proposal.audience.strip().casefold() == "team"
        and proposal.domain.strip().casefold() != "durableprefs"
        and not any(map(_PERSONAL.search, wording))
    )
