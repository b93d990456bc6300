"""Fill memory from what already exists: clients' past transcripts, and the reference server's knowledge graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import Failure, Invalid, NotFound, Problem
from dsh_memory_mcp.clients import graph, transcript_files
from dsh_memory_mcp.clients.transcripts import Transcript
from dsh_memory_mcp.dialog.session import Holders
from dsh_memory_mcp.memory import Memory, capture
from dsh_memory_mcp.search.indexer import Progress

_CLIENTS = "Claude Code, Codex, Copilot, Cursor, DeepSeek Harness, Gemini CLI, OpenCode or Qwen Code"


@dataclass
class Imported:
    files: int = 0
    sessions: int = 0  # those that gained turns
    turns: int = 0
    notes: int = 0
    excluded: int = 0  # turns in folders of captureExclude
    failed: int = 0  # files
    taken: dict[str, int] = field(default_factory=dict)  # new turns by client, and notes by their origin


def run(memory: Memory, path: Path | None, progress: Progress, *, again: bool = False) -> Imported:
    """Each transcript goes on from its bookmark, so a run may be cut short or repeated."""
    if doubt := capture.doubt_about_settings(memory):
        raise Invalid(f"Nothing was imported, because {doubt}.")
    sizes = {file: file.stat().st_size for file in _sources(memory, path)}
    job, done, total = _Job(memory, again, is_named=path is not None), 0, sum(sizes.values())
    for file, size in sizes.items():
        job.take(file, lambda position: progress("import", done + min(position, size), total))  # noqa: B023
        done += size
        progress("import", done, total)
    capture.store_waiting(memory)
    for problem in job.problems:  # all of them: no other command would list the rest
        memory.notify(str(problem))
    return job.imported


class _Job:
    def __init__(self, memory: Memory, again: bool, is_named: bool) -> None:
        self.imported, self.problems = Imported(), list[Problem]()
        self._memory, self._again, self._is_named = memory, again, is_named
        self._holders, self._seen = Holders(memory.workspace), set[Path]()

    def take(self, file: Path, report: Callable[[int], None]) -> None:
        if file in self._seen:
            return
        self._seen.add(file)
        self.imported.files += 1
        try:
            if graph.is_graph(file):
                self.imported.notes += graph.import_notes(self._memory, file, self.problems)
            else:
                for log in transcript_files.logs_in(file):
                    self._take_session(log, report)
        except Failure as error:
            self.imported.failed += 1
            self.problems.append(Problem(str(file), 1, f"not imported: {error}"))

    def _take_session(self, log: transcript_files.Log, report: Callable[[int], None]) -> None:
        transcript = Transcript(self._memory, log, again=self._again, holders=self._holders)
        turns = unreadable = 0
        for batch in transcript.follow():
            turns += len(batch.turns)
            self.imported.turns += len(batch.turns)
            self.imported.excluded += batch.excluded
            unreadable += batch.unreadable
            report(batch.position)
        mark = transcript.bookmark
        if not (mark.client or mark.session) and self._is_named:
            raise Invalid(_why_unknown(log))
        if turns:
            self.imported.sessions += 1
            self.imported.taken[mark.client] = self.imported.taken.get(mark.client, 0) + turns
        if unreadable:
            self.problems.append(Problem(str(log.path), 1, f"{unreadable} lines skipped: not JSON in UTF-8"))
        if transcript.parent:  # it has the first dates of what the fork replays
            self.take(transcript.parent, lambda _: None)


def _why_unknown(log: transcript_files.Log) -> str:
    with log.opened() as (_, lines):
        first = next((raw for raw in iter(lambda: lines.readline(1 << 20), b"") if raw.strip()), None)
    if first is None:
        return "it is empty"
    try:
        keys = ", ".join(files.parse_object(first))
    except Invalid as error:
        return f"its first line is {error}. A transcript has one JSON object on each line"
    return f"its lines have the keys {keys!r:.200}, which is no transcript of {_CLIENTS}, and no knowledge graph"


def _sources(memory: Memory, path: Path | None) -> list[Path]:
    """Oldest first, so that a session comes before its forks."""
    if path and path.is_file():
        return [path]
    if path and not path.is_dir():
        raise NotFound(f"{path} does not exist; nothing was imported. Give a transcript, a folder or a memory.jsonl.")
    found = transcript_files.under(path, "**/*") if path else transcript_files.on_this_machine(memory.caller.environ)
    if not found:
        where = f"lies in {path}" if path else "was found"
        raise NotFound(f"No history of {_CLIENTS} {where}; nothing was imported. Give its folder as PATH.")
    with files.reporting("list", found[0].parent):
        return sorted(found, key=lambda file: (file.stat().st_mtime, file))
