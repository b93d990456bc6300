"""The projects that this user has registered."""

from pathlib import Path

from dsh_memory_mcp.facts import registry


def registered() -> list[Path]:
    """Those that still exist. A fact folder that was added from anywhere else does not make its parents a project."""
    inside_a_project = (each for each in registry.registered() if each.path.parent.name in (".dsh", ".agents"))
    return sorted({each.project.resolve() for each in inside_a_project if each.project and each.project.is_dir()})
