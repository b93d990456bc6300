"""Everything that can be searched. A source says how to find what changed, and how to cut it into items."""

import json
from pathlib import Path

from dsh_memory_mcp.base import files
from dsh_memory_mcp.sources.commits import CommitSource
from dsh_memory_mcp.sources.dialog import DialogSource
from dsh_memory_mcp.sources.documents import DocumentSource
from dsh_memory_mcp.sources.facts import FactSource
from dsh_memory_mcp.sources.notes import NoteSource
from dsh_memory_mcp.sources.source import Source

OF_WORKSPACE = (NoteSource, DialogSource)
OF_REPOSITORY = (CommitSource, DocumentSource)
_BY_NAME: dict[str, type[Source]] = {each.name: each for each in (FactSource, *OF_WORKSPACE, *OF_REPOSITORY)}


def recipe_of(source: Source) -> str:
    return json.dumps([source.name, vars(source)], default=str)


def from_recipe(recipe: str) -> Source:
    name, stored = json.loads(recipe)
    values: files.Json = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
    values["path"] = Path(values["path"])
    return _BY_NAME[name](**values)
