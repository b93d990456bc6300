"""The two export formats of dsh-memory: the global export, and the pack of whole folders."""

import io
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import count
from pathlib import Path

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Conflict, Invalid, NotFound, Problem
from dsh_memory_mcp.facts import file
from dsh_memory_mcp.facts.folders import SUFFIX, Folder
from dsh_memory_mcp.facts.record import Fact

FORMAT_VERSION = 1
GLOBAL_NAME = "dsh-memory-global-export.json"
MAX_BYTES = 1024 * 1024  # of a global export or a document that is read in
_GLOBAL_KIND = "dsh-memory-global-export"
_SOURCE = "dsh-memory"
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Pack:
    path: Path
    entries: int
    roots: list[str]


@dataclass(frozen=True)
class PackedRoot:
    root: str  # where it lay, perhaps on another system
    facts: list[Fact]  # each with the layer that its row states
    problems: list[Problem]


def default_folder() -> Path:
    return Path.home() / "dsh-memory-exports"


def global_export(facts: list[Fact]) -> bytes:
    head = {"kind": _GLOBAL_KIND, "formatVersion": FORMAT_VERSION, "exportedAt": clock.now(), "source": _SOURCE}
    return files.json_file(head | {"entries": [fact.to_row() for fact in facts]}).removesuffix(b"\n")


def write_global(target: Path, data: bytes) -> Path:
    """`target` is a file, or a folder to put one in. Only an earlier export is overwritten."""
    path = target / GLOBAL_NAME if target.is_dir() else target
    if files.read(path) and files.read_object(path).get("kind") != _GLOBAL_KIND:
        raise Conflict(f"{path} exists and is not an export; nothing was written. Name another file.")
    files.replace(path, data)
    return path


def global_rows(data: bytes) -> list[object]:
    try:
        if len(data) > MAX_BYTES:
            raise Invalid("over the limit of 1 MiB")
        export = files.parse_object(data)
        if export.get("kind") != _GLOBAL_KIND:
            raise Invalid(f"not of the kind {_GLOBAL_KIND}")
        if export.get("formatVersion") != FORMAT_VERSION:
            raise Invalid(f"not of formatVersion {FORMAT_VERSION}")
        if not isinstance(rows := export.get("entries"), list):
            raise Invalid("without a list of entries")
    except Invalid as error:
        raise Invalid(f"The file is {error}; nothing was imported. Use one from `lmemory global export`.") from None
    return rows


def write_pack(sources: list[Folder], out: Path, zone: tzinfo) -> Pack:
    """Copy the folders' files as they are. The manifest comes last, so a pack that has one is whole."""
    with files.write_lock():
        names = (f"dsh-memory-{clock.local(clock.now() + 1000 * later, zone):%Y%m%d-%H%M%S}" for later in count())
        pack = next(out / name for name in names if not (out / name).exists())
        roots = [_copy(folder, pack / "roots" / f"{number:02}") for number, folder in enumerate(sources)]
        total = sum(root["entries"] for root in roots)
        head = {"formatVersion": FORMAT_VERSION, "source": _SOURCE, "exportedAt": clock.now()}
        files.replace(pack / _MANIFEST, files.json_file(head | {"totalEntries": total, "roots": roots}))
    return Pack(pack, total, [root["root"] for root in roots])


def read_pack(path: Path, zone: tzinfo) -> list[PackedRoot]:
    pack = path.parent if path.name == _MANIFEST else path
    if not (pack / _MANIFEST).is_file():
        raise NotFound(f"{pack} holds no {_MANIFEST}; nothing was imported. Name a folder dsh-memory-<date>-<time>.")
    manifest = files.read_object(pack / _MANIFEST)
    roots = manifest.get("roots")
    if manifest.get("formatVersion") != FORMAT_VERSION or not isinstance(roots, list) or not all(map(_is_root, roots)):
        raise Invalid(f"{pack / _MANIFEST} is damaged or of another version; nothing was imported. Export again.")
    return [_read_root(pack, pack / "roots" / f"{number:02}", root, zone) for number, root in enumerate(roots)]


def _copy(folder: Folder, target: Path) -> files.Json:
    names, entries = [], 0
    for path in folder.fact_files():
        for each in (path, path.with_suffix(".md")):
            if not each.is_symlink() and (data := files.read(each)) is not None:
                files.replace(target / each.name, data)
                names.append(each.name)
                entries += sum(bool(line.strip()) for line in data.split(b"\n")) if each == path else 0
    return {"root": str(folder.path), "entries": entries, "files": sorted(names)}


def _is_root(root: object) -> bool:
    return (
        isinstance(root, dict)
        and isinstance(root.get("root"), str)
        and "\0" not in root["root"]
        and isinstance(root.get("files"), list)
        and all(isinstance(name, str) and "\0" not in name for name in root["files"])
    )


def _read_root(pack: Path, folder: Path, root: files.Json, zone: tzinfo) -> PackedRoot:
    facts, problems = [], []
    origin = Path(root["root"].replace("\\", "/"))
    for path in (files.confine(pack, folder / name) for name in root["files"] if name.endswith(SUFFIX)):
        if (data := files.read(path)) is None:
            problems.append(Problem(str(path), 1, "file skipped: the manifest lists it, but it is missing"))
        # Read as a user folder's, where `global` counts; then let a row that says `project` say so.
        for number, line in enumerate(file.parse(Folder(origin, "user"), path, io.BytesIO(data or b""), zone), 1):
            if line.fact:
                stated = str(files.parse_object(line.raw).get("layer")).strip().lower()
                facts.append(replace(line.fact, layer="project") if stated == "project" else line.fact)
            elif line.problem:
                problems.append(Problem(str(path), number, line.problem))
    return PackedRoot(root["root"], facts, problems)
