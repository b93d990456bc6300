"""The recall team's calls: one for each node, then one that ranks what they found."""

import time
from itertools import chain, zip_longest

from pydantic import BaseModel

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import ProviderFailure, client, nodes, packing, tasks
from dsh_memory_mcp.provider.wire import Question


class _Chosen(BaseModel):
    ids: list[str]


def choose(memory: Memory, question: str, facts: list[Fact], until: float) -> list[str]:
    """Ids of these facts, best first. `until` is a deadline on the monotonic clock."""
    packed = packing.facts_in_nodes(memory, facts)
    nodes.note_team(memory, len(packed), sum(map(packing.size, packed)))
    questions = [_question(memory, tasks.RECALL, node, question) for node in packed]
    answers = client.ask_some(memory, "recall", questions, until - time.monotonic())
    picks = [_picked(memory, answer, node) for answer, node in zip(answers, packed, strict=True) if answer]
    # Each node's best come first, since only one node's worth can be ranked.
    rows = [row for row in chain(*zip_longest(*picks)) if row]
    if len(rows) > 1:
        best = packing.in_nodes(memory, rows, packing.size)[0]
        ranking = _question(memory, tasks.rerank(memory.settings), best, question)
        try:
            rows = _picked(memory, client.ask(memory, "recall", ranking, until - time.monotonic()), best) + rows
        except ProviderFailure as failure:
            memory.notify(f"The facts that the team found are not ranked. {failure}")
    return list(dict.fromkeys(row["id"] for row in rows))


def _question(memory: Memory, task: str, rows: list[Json], question: str) -> Question[_Chosen]:
    real = {row["id"] for row in rows}
    return Question(
        task,
        {"facts": rows, "today": clock.day(clock.now(), memory.zone), "question": question},
        _Chosen,
        {"ids": ["<id>", "<id>"]},
        usable=lambda answer: not answer.ids or not real.isdisjoint(answer.ids),
    )


def _picked(memory: Memory, answer: _Chosen, rows: list[Json]) -> list[Json]:
    by_id = {row["id"]: row for row in rows}
    if not by_id.keys() >= set(answer.ids):
        memory.notify("The model named ids that it was not shown. They were left out.")
    return [by_id[each] for each in dict.fromkeys(answer.ids) if each in by_id]
