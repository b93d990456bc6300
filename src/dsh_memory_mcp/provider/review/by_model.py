"""The review model's findings: a call for each node, and one across the nodes."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict

from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import client, packing, tasks
from dsh_memory_mcp.provider.review import finding
from dsh_memory_mcp.provider.review.finding import PROBLEMS, SUGGESTIONS, Finding
from dsh_memory_mcp.provider.wire import Question, one_of

_EXAMPLE = {
    "id": "<id>", "problem": "duplicate", "related": ["<id>"], "note": "<why>",
    "suggest": "merge", "suggestedEntry": "",
}  # fmt: skip


class _Claim(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: str
    problem: Annotated[str, one_of(*PROBLEMS)]
    related: list[str] | None = None
    note: str = ""
    suggest: Annotated[str, one_of(*SUGGESTIONS)]
    suggestedEntry: str | None = None


class _Claims(BaseModel):
    findings: list[_Claim]


def findings(memory: Memory, reviewed: list[Fact]) -> list[Finding]:
    by_id = {fact.id: fact for fact in reviewed}
    packed = packing.facts_in_nodes(memory, reviewed)
    task = f"{tasks.REVIEW}\n{tasks.language(memory.settings)}"
    questions = [_question(task, node, by_id) for node in packed]
    if len(packed) > 1:
        questions.append(_question(f"{task}\n{tasks.REVIEW_ACROSS}", [row for node in packed for row in node], by_id))
    claims = [claim for answer in client.ask_some(memory, "review", questions) if answer for claim in answer.findings]
    sound = [claim for claim in claims if _is_sound(claim, by_id)]
    if len(sound) < len(claims):
        memory.notify(
            f"{len(claims) - len(sound)} of the model's findings held invented ids or values, and are left out."
        )
    distinct: dict[tuple[str, frozenset[str]], Finding] = {}
    for each in (_finding(claim, by_id) for claim in sound):
        distinct.setdefault((each.problem, frozenset(each.entries)), each)
    return list(distinct.values())


def _question(task: str, rows: list[Json], by_id: dict[str, Fact]) -> Question[_Claims]:
    return Question(
        task,
        {"facts": rows},
        _Claims,
        {"findings": [_EXAMPLE]},
        usable=lambda answer: not answer.findings or any(_is_sound(claim, by_id) for claim in answer.findings),
    )


def _is_sound(claim: _Claim, by_id: dict[str, Fact]) -> bool:
    # A duplicate of nothing would be a fix that deletes the only copy.
    needs_another = claim.problem in ("duplicate", "contradiction") or claim.suggest == "merge"
    known = claim.id in by_id and claim.problem in PROBLEMS and claim.suggest in SUGGESTIONS
    return known and bool(_related(claim, by_id) or not needs_another)


def _related(claim: _Claim, by_id: dict[str, Fact]) -> list[Fact]:
    return [by_id[each] for each in dict.fromkeys(claim.related or []) if each in by_id and each != claim.id]


def _finding(claim: _Claim, by_id: dict[str, Fact]) -> Finding:
    fact, entry = by_id[claim.id], (claim.suggestedEntry or "").strip()
    changes = {"entry": entry} if entry not in ("", fact.entry) else {}
    return finding.about(fact, _related(claim, by_id), claim.problem, claim.note[:500], claim.suggest, changes)
