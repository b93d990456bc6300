"""Automatic extraction: a model reads the new turns of a conversation, and what will last is stored as facts.

Hooks import this module, so the work itself lives in `job`.
"""

from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.provider import detached


def start(memory: Memory, dialog_path: str) -> bool:
    """Extract from a dialog file in the background. False if that is not the provider's job; ask the agent then."""
    allowed = memory.settings.auto_extract and memory.settings.runs_unattended("extract")
    return allowed and detached.start(memory, __name__, dialog_path)
