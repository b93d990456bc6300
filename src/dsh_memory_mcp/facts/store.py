"""The only writer of fact files."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from dsh_memory_mcp import files, history
from dsh_memory_mcp.errors import NotFound, StorageFailure
from dsh_memory_mcp.facts import derived, file, partition, registry
from dsh_memory_mcp.facts.file import Line
from dsh_memory_mcp.facts.folders import Folder
from dsh_memory_mcp.facts.record import Fact


@dataclass(frozen=True)
class FactStore:
    folder: Folder
    zone: tzinfo
    client: str
    notify: Callable[[str], None]

    def add(self, fact: Fact) -> Path:
        return self._add(Line.of(fact), fact)

    def update(self, path: Path, fact: Fact) -> Path:
        """Change the row with this fact's id. Returns the file that now holds it."""
        with files.write_lock():
            old = self._line(path, fact.id)
            if old is None:
                raise NotFound(f"{fact.id} has just left {path}; nothing changed. Find the fact again.")
            self._keep(fact.id, path, old, "update")
            return self._swap(path, old, old.changed_to(fact), fact)

    def delete(self, path: Path, fact_id: str, action: str = "delete") -> None:
        with files.write_lock():
            if old := self._line(path, fact_id):
                self._keep(fact_id, path, old, action)
                self.drop(path, old.fact)

    def restore(self, path: Path, raw: bytes) -> Path:
        """Put back a line from history, in place of the row with its id if there is one."""
        (line,) = file.parse(self.folder, path, [raw.rstrip(b"\r\n") + b"\n"], self.zone)
        assert line.fact, "history holds only rows that were read as facts"
        with files.write_lock():
            old = self._line(path, line.fact.id)
            self._keep(line.fact.id, path, old, "restore")
            if old:
                return self._swap(path, old, line, line.fact)
            self._rewrite(path, lambda lines: [*lines, line])
            return path

    def drop(self, path: Path, fact: Fact | None) -> None:
        """Remove a fact's line, keeping no copy."""
        self._rewrite(path, lambda lines: [line for line in lines if not line.fact or line.fact != fact])

    def rebuild_derived(self) -> None:
        """Write every table, and the catalog, from the JSONL."""
        with files.write_lock():
            for path in self.folder.fact_files():
                derived.write_table(path, file.facts_in(file.read(self.folder, path, self.zone)), self.zone)
            self._write_catalog()

    def _add(self, line: Line, fact: Fact) -> Path:
        with files.write_lock():
            path = partition.file_for(fact, self.folder, self.zone)
            self._rewrite(path, lambda lines: [*lines, line])
        return path

    def _swap(self, path: Path, old: Line, new: Line, fact: Fact) -> Path:
        if not derived.plugin_can_render(fact) and "verbatim" not in path.name:
            moved_to = self._add(new, fact)  # first, so that a crash leaves two copies rather than none
            self.drop(path, old.fact)
            return moved_to
        self._rewrite(path, lambda lines: [new if line.fact == old.fact else line for line in lines])
        return path

    def _line(self, path: Path, fact_id: str) -> Line | None:
        lines = file.read(self.folder, path, self.zone)
        return next((line for line in lines if line.fact and line.fact.id == fact_id), None)

    def _keep(self, fact_id: str, path: Path, line: Line | None, action: str) -> None:
        raw = line.upgraded().raw.removeprefix(b"\xef\xbb\xbf") if line else None
        history.keep("fact", fact_id, path, raw, action, self.client)

    def _rewrite(self, path: Path, change: Callable[[list[Line]], list[Line]]) -> None:
        lines: list[Line] = []

        def changed(data: bytes | None) -> bytes:
            lines[:] = change(list(file.parse(self.folder, path, io.BytesIO(data or b""), self.zone)))
            return file.render(lines)

        with files.write_lock():
            files.edit(files.confine(self.folder.confined(), path), changed)
            derived.forget_catalog_part(self.folder, path)
            try:
                derived.write_table(path, file.facts_in(lines), self.zone)
                self._write_catalog()
                registry.note(self.folder, self.zone)
            except StorageFailure as error:
                self.notify(f"The change is saved, but the table or catalog is behind; run `lmemory catalog`. {error}")

    def _write_catalog(self) -> None:
        if self.folder.project:
            files.edit(files.confine(self.folder.path, self.folder.confined() / ".gitignore"), _ignoring_catalog)
        derived.write_catalog(self.folder, self.zone)


def _ignoring_catalog(ignore: bytes | None) -> bytes:
    """Every write changes the catalog, so in git it would conflict in every merge."""
    if ignore and derived.CATALOG.encode() in ignore.split():
        return ignore
    return f"{derived.CATALOG}\n{files.TEMPORARY}\n".encode() + (ignore or b"")
