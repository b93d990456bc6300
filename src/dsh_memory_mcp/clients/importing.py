"""Fill memory from what already exists: past transcripts, and the reference server's knowledge graph."""

from dataclasses import dataclass
from pathlib import Path

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound, Problem
from dsh_memory_mcp.clients import graph, known
from dsh_memory_mcp.clients.transcripts import Transcript
from dsh_memory_mcp.memory import Memory, capture
from dsh_memory_mcp.search.indexer import Progress

_PATTERNS = ("*.jsonl", "*.jsonl.zst")


@dataclass
class Imported:
    files: int = 0
    sessions: int = 0  # those that gained turns
    turns: int = 0
    notes: int = 0
    excluded: int = 0  # turns in folders of captureExclude
    failed: int = 0  # files


def run(memory: Memory, path: Path | None, progress: Progress, *, again: bool = False) -> Imported:
    """Each transcript goes on from its bookmark, so a run may be cut short or repeated."""
    if doubt := capture.doubt_about_settings(memory):
        raise Invalid(f"Nothing was imported, because {doubt}.")
    sizes = {file: file.stat().st_size for file in _sources(path)}
    imported, problems = Imported(files=len(sizes)), list[Problem]()
    done, total = 0, sum(sizes.values())
    for file, size in sizes.items():
        try:
            if graph.is_graph(file):
                imported.notes += graph.import_notes(memory, file, problems)
            else:
                transcript, before, unreadable = Transcript(memory, file, again=again), imported.turns, 0
                for batch in transcript.follow():
                    imported.turns += len(batch.turns)
                    imported.excluded += batch.excluded
                    unreadable += batch.unreadable
                    progress("import", done + min(batch.position, size), total)
                imported.sessions += imported.turns > before
                if unreadable:
                    problems.append(Problem(str(file), 1, f"{unreadable} lines skipped: not JSON in UTF-8"))
                if file == path and not transcript.bookmark.session:
                    raise Invalid("it holds no dialog of Claude Code or Codex, and no knowledge graph")
        except Failure as error:
            imported.failed += 1
            problems.append(Problem(str(file), 1, f"not imported: {error}"))
        done += size
        progress("import", done, total)
    for problem in problems:  # all of them: no other command would list the rest
        memory.notify(str(problem))
    return imported


def _sources(path: Path | None) -> list[Path]:
    """Oldest first, so that a session comes before its forks."""
    if path and path.is_file():
        return [path]
    if path and not path.is_dir():
        raise NotFound(f"{path} does not exist; nothing was imported. Give a transcript, a folder or a memory.jsonl.")
    codex = known.codex_folder()
    folders = [path] if path else [known.claude_folder() / "projects", codex / "sessions", codex / "archived_sessions"]
    with files.reporting("list", folders[0]):
        found = [
            file
            for folder in folders
            for pattern in _PATTERNS
            for file in folder.rglob(pattern)
            if file.is_file() and "subagents" not in file.relative_to(folder).parts
        ]
        found.sort(key=lambda file: (file.stat().st_mtime, file))
    if not found:
        places = " or ".join(map(str, folders))
        raise NotFound(f"No transcripts lie in {places}; nothing was imported. Give their folder as PATH.")
    return found
