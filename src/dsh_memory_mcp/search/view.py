"""What one caller may see of the index: some roots, narrowed by a filter."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsh_memory_mcp.base.errors import Problem
from dsh_memory_mcp.facts.record import Fact
from dsh_memory_mcp.search.database import Connection, Row
from dsh_memory_mcp.search.items import key_of
from dsh_memory_mcp.search.roots import Root


@dataclass(frozen=True)
class Filter:
    marks: frozenset[str] = frozenset()  # of the project whose notes and dialog show, beside the unmarked
    all_projects: bool = False
    private: bool = False
    superseded: bool = False
    since: int | None = None
    until: int | None = None  # exclusive
    under: str | None = None  # a folder of the workspace
    # For facts:
    id: str | None = None
    entry: str | None = None
    type: str | None = None
    domain: str | None = None
    scope: str | None = None
    layer: str | None = None
    missing_cues: bool = False
    copies: bool = False  # also those of a fact in the project's other checkouts


EVERYTHING = Filter(all_projects=True, private=True, superseded=True)


@dataclass(frozen=True)
class StoredFact:
    fact: Fact
    file: Path
    line: int
    score: float | None = None


@dataclass(frozen=True)
class View:
    db: Connection
    roots: dict[int, Root]
    filter: Filter
    skipped: list[Problem] = field(default_factory=list)  # what scanning the roots left out

    def narrowed(self, since: int, until: int) -> "View":
        since, until = max(since, self.filter.since or since), min(until, self.filter.until or until)
        return replace(self, filter=replace(self.filter, since=since, until=until))

    def unfiltered(self) -> "View":
        return replace(self, filter=EVERYTHING)

    def items(self, clauses: str, columns: str = "i.*", tables: str = "items i", **values: object) -> list[Row]:
        """Select from the visible items. `clauses` goes on after the filter's conditions."""
        query = f"SELECT {columns} FROM {tables} WHERE {self.visible('i')} AND {self._item_conditions()} {clauses}"
        return self.query(query, **values)

    def query(self, sql: str, **values: object) -> list[Row]:
        """Run SQL in which the filter's fields are named parameters. A list is passed as JSON."""
        key = None if self.filter.entry is None else key_of(self.filter.entry)
        lists = {name: json.dumps(value) for name, value in values.items() if isinstance(value, list)}
        return self.db.execute(
            sql, vars(self.filter) | {"key": key, "marks": json.dumps(sorted(self.filter.marks))} | values | lists
        ).fetchall()

    def in_roots(self, table: str) -> str:
        # The plus keeps SQLite from walking a whole root where a better index exists.
        return f"+{table}.root IN ({', '.join(map(str, self.roots))})"

    def visible(self, table: str) -> str:
        """The condition on a row of `items` or `files`."""
        conditions = {
            self.in_roots(table): True,
            f"({table}.project IS NULL OR {table}.project IN (SELECT value FROM json_each(:marks)))": (
                not self.filter.all_projects
            ),
            f"NOT {table}.private": not self.filter.private,
            f"NOT {table}.superseded": not self.filter.superseded,
        }
        return _all_of(conditions)

    def files_of(self, items: Iterable[Row]) -> dict[int, tuple[str, str | None]]:
        """The path and kind of each item's file, by the file's id."""
        query = "SELECT id, root, path, kind FROM files WHERE id IN (SELECT value FROM json_each(:ids))"
        rows = self.query(query, ids=list({item["file"] for item in items}))
        return {row["id"]: (self.roots[row["root"]].shown(row["path"]), row["kind"]) for row in rows}

    def stored_facts(self, items: list[Row]) -> list[StoredFact]:
        files = self.files_of(items)
        return [StoredFact(fact_of(item), Path(files[item["file"]][0]), item["start"]) for item in items]

    def _item_conditions(self) -> str:
        wanted = self.filter
        its_turn = "SELECT 1 FROM items t WHERE t.key = i.key AND t.source = 'dialog'"
        outer = ", ".join(str(number) for number, root in self.roots.items() if root.rules_only)
        in_project = ", ".join(str(number) for number, root in self.roots.items() if root.layer == "project")
        # A worktree holds copies of the main checkout's facts. The one in the first folder counts.
        order = " ".join(f"WHEN {number} THEN {place}" for place, number in enumerate(self.roots))
        its_original = (
            f"SELECT 1 FROM items o WHERE o.fact_id = i.fact_id AND o.root IN ({in_project})"
            f" AND CASE o.root {order} END < CASE i.root {order} END"
        )
        conditions = {
            f"(i.root NOT IN ({outer}) OR i.type = 'rules')": bool(outer),
            f"(i.root NOT IN ({in_project}) OR NOT EXISTS ({its_original}))": bool(in_project) and not wanted.copies,
            "i.at >= :since": wanted.since is not None,
            "i.at < :until": wanted.until is not None,
            "(SELECT instr(path, :under) FROM files WHERE id = i.file) = 1": wanted.under is not None,
            "i.fact_id = :id": wanted.id is not None,
            "i.key = :key AND i.text = :entry": wanted.entry is not None,
            "i.type = :type": wanted.type is not None,
            "i.domain = :domain": wanted.domain is not None,
            "i.scope = :scope": wanted.scope is not None,
            "i.layer = :layer": wanted.layer is not None,
            "i.cues = ''": wanted.missing_cues,
            # One turn gives one hit: an excerpt counts only where its dialog file is gone.
            f"(i.source != 'excerpt' OR NOT EXISTS ({its_turn}))": True,
        }
        return _all_of(conditions)


def fact_of(row: Row) -> Fact:
    columns = ("fact_id", "at", "type", "domain", "scope", "layer", "text", "entry_point", "refs", "cues")
    return Fact(*(row[column] for column in columns))


def _all_of(conditions: dict[str, bool]) -> str:
    return " AND ".join(condition for condition, applies in conditions.items() if applies)
