"""Prompts that let the attached agent do the model's jobs."""

import json
from collections.abc import Callable
from dataclasses import asdict

from mcp import types

from dsh_memory_mcp.base.errors import choose
from dsh_memory_mcp.dream import runs
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import extraction, review


def _dream(memory: Memory) -> str:
    """Turn new dialog and daily notes into lasting notes."""
    begun = asdict(runs.begin(memory))
    return f"{begun.pop('rules')}\n\n{json.dumps(begun, ensure_ascii=False)}"


def _extract(memory: Memory) -> str:
    """Save the lasting rules and lessons of this conversation."""
    return extraction.prompt(memory)


def _review(memory: Memory) -> str:
    """Check the stored facts for duplicates, contradictions and stale entries."""
    return review.prompt(memory)


_PROMPTS: dict[str, Callable[[Memory], str]] = {"dream": _dream, "extract": _extract, "review": _review}


def listed() -> list[types.Prompt]:
    project = types.PromptArgument(name="project", description="The repository's path, if not the current one.")
    return [types.Prompt(name=name, description=write.__doc__, arguments=[project]) for name, write in _PROMPTS.items()]


def get(memory: Memory, name: str) -> types.GetPromptResult:
    text = _PROMPTS[choose("The prompt", name, _PROMPTS)](memory)
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))])
