"""Extraction and review as prompts, for when the attached agent stands in for a provider."""

import json

from dsh_memory_mcp.dialog.injected import SIGNATURE
from dsh_memory_mcp.facts.record import TYPES
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import packing, tasks
from dsh_memory_mcp.provider.review import covered, local

_SUSPECTS_BUDGET = 7000
_FACTS_BUDGET = 12_000


def extract(memory: Memory) -> str:
    looking_for = [tasks.find(memory.settings, fact_type) for fact_type in TYPES]
    steps = [*looking_for, tasks.WORTH_KEEPING, tasks.EXTRACT_WITH_TOOLS, tasks.language(memory.settings)]
    return f"{SIGNATURE} " + "\n".join(steps)


def review(memory: Memory) -> str:
    reviewed = covered(memory)
    suspects = [
        {"problem": each.problem, "facts": each.entries, "note": each.note}
        for each in local.findings(memory, reviewed, project_only=True)
    ]
    data = {
        "suspects": packing.within(_SUSPECTS_BUDGET, suspects),
        "facts": packing.within(_FACTS_BUDGET, [packing.shown(memory, fact) for fact in reviewed]),
    }
    if len(data["suspects"]) < len(suspects):
        memory.notify(f"{len(data['suspects'])} of {len(suspects)} suspects are shown; `lmemory review` lists all.")
    if len(data["facts"]) < len(reviewed):
        memory.notify(f"The newest {len(data['facts'])} of {len(reviewed)} facts are shown; memory-find has the rest.")
    quoted = json.dumps(data | {"notices": memory.notices}, ensure_ascii=False, separators=(",", ":"))
    return f"{SIGNATURE} {tasks.REVIEW}\n{tasks.REVIEW_WITH_TOOLS} {tasks.language(memory.settings)}\n\n{quoted}"
