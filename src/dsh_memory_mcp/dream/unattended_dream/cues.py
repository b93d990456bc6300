"""Give cues to facts that lack them. The call holds no dialog, so none can reach a fact."""

from pydantic import BaseModel

from dsh_memory_mcp.base import files
from dsh_memory_mcp.memory import Memory, facts
from dsh_memory_mcp.provider import client, packing, tasks
from dsh_memory_mcp.provider.wire import Question
from dsh_memory_mcp.search.view import Filter

_FACTS_IN_A_RUN = 20  # of each layer


class _Cues(BaseModel):
    id: str
    cues: list[str]


class _Answer(BaseModel):
    facts: list[_Cues]


def add_missing(memory: Memory) -> list[str]:
    """The ids of the facts that got cues. A scheduled run has no project, and so changes no repository."""
    return [fact_id for layer in ("user", "project") for fact_id in _add_in(memory, layer)]


def _add_in(memory: Memory, layer: str) -> list[str]:
    stored, _ = facts.find(memory, Filter(layer=layer, missing_cues=True), _FACTS_IN_A_RUN)
    if not stored:
        return []
    rows = packing.facts_in_nodes(memory, (each.fact for each in stored))[0]
    entries = {row["id"]: row["entry"] for row in rows}
    question = Question(
        f"{tasks.CUES} Use each fact's own language, and {'Chinese' if memory.settings.chinese else 'English'}.",
        {"facts": rows},
        _Answer,
        {"facts": [{"id": "<id>", "cues": ["<phrase>"]}]},
        usable=lambda answer: any(each.id in entries for each in answer.facts),
    )
    cued = []
    for each in client.ask(memory, "extract", question).facts:
        phrases = "; ".join(filter(None, map(str.strip, each.cues)))
        with files.write_lock():  # someone may have changed the fact while the model was at work
            unchanged = Filter(id=each.id, entry=entries.get(each.id), missing_cues=True)
            if phrases and each.id in entries and facts.find(memory, unchanged)[1]:
                cued.append(facts.update(memory, each.id, cues=phrases).fact.id)
    return cued
