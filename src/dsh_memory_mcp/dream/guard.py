"""Keep what a dream draws from one project's dialog out of the notes that every project sees."""

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.dream import runs
from dsh_memory_mcp.memory import Memory
from dsh_memory_mcp.notes import day_pages, links, note, workspace


def needs_mark(memory: Memory, path: str, content: str, mode: str | None = None) -> bool:
    """Whether a note that the agent did not mark must be marked. Refuses to add project material to a shared one."""
    sources = runs.project_sources(memory)
    if not sources:
        return False
    path = workspace.writable(memory.workspace, path)
    # What is added to a day's page is judged like a new note: if marked, it goes to the project's own page.
    adds_to_day = day_pages.day_of(path) and (mode or "").strip().lower() != "replace"
    old = None if adds_to_day else files.read(memory.workspace / path)
    known = links.targets((old or b"").decode(errors="replace"))
    cited = [target for target in links.targets(content) if target not in known]
    draws_on_project = any(links.resolve(target, sources) for target in cited)
    if old is None:
        # A note that names no source may have come from any.
        unsourced = not any(links.key(target).startswith(("daily/", "session/")) for target in cited)
        if draws_on_project or unsourced:
            memory.notify(f"The dream holds dialog of {memory.mark}, so only that project will see this note.")
        return draws_on_project or unsourced
    if note.parse(path, old).project is None:
        if draws_on_project:
            raise Invalid(
                f"Every project sees {path}, and the new text cites material of {memory.mark}; nothing was written. "
                "Put that part into a new note, which can link to this one."
            )
        memory.notify(f"Every project sees {path}. Keep what only concerns {memory.mark} out of it.")
    return False
