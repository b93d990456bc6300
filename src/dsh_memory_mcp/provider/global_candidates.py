"""Let a model propose global facts, from a document or from other layers, and write them once a person confirms."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Conflict, Failure, Invalid, NotFound
from dsh_memory_mcp.base.files import Json
from dsh_memory_mcp.facts import exports, record
from dsh_memory_mcp.facts.record import NO_PATH, Fact
from dsh_memory_mcp.memory import Memory, facts, global_layer
from dsh_memory_mcp.provider import ProviderFailure, client, packing, pricing, staging, tasks
from dsh_memory_mcp.provider.wire import Question, one_of
from dsh_memory_mcp.search.view import Filter

MAX_CANDIDATES = 10
_ANSWER_CHARACTERS = 1500  # of one node, as dsh-memory estimates it
_BREAKS = (("\n\n",), ("。", "！", "？", ". ", "! ", "? ", ".\n"), ("\n",))
_EXAMPLE = {
    "type": "rules", "domain": "QualityGates", "scope": "<topic>", "entry": "<the fact>", "cues": ["<phrase>"],
    "references": "", "reason": "<why>", "verdict": "pass",
}  # fmt: skip


@dataclass
class Candidates:
    candidates: list[Fact] = field(default_factory=list)
    rejected: list[dict[str, str]] = field(default_factory=list)  # each with its entry and the reason
    wrote: int | None = None  # None until they are confirmed
    skipped: int = 0  # global already


@dataclass(frozen=True)
class Estimate:
    sourceEntries: int
    nodeCount: int
    costYuan: float | None = None  # if every node were full
    likelyYuan: float | None = None  # for the facts' real size
    costError: str | None = None


@dataclass(frozen=True)
class Source:
    """What candidates are drawn from. Those staged under its `name` lapse when its `digest` changes."""

    name: str
    digest: str
    label: str
    questions: Callable[[], list[Question["_Offers"]]]


class _Offer(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    type: Annotated[str, one_of(*record.TYPES)]
    domain: Annotated[str, one_of(*record.DOMAINS)]
    scope: str
    entry: str
    cues: list[str] | str = ""
    entryPoint: str | None = None
    references: str | None = None
    reason: str = ""
    verdict: Annotated[str, one_of("pass", "reject")]


class _Offers(BaseModel):
    candidates: list[_Offer]


def from_file(memory: Memory, path: Path) -> Source:
    if not path.is_file():
        raise NotFound(f"{path} is not a file; nothing was sent. Name a text document.")
    with files.reporting("read", path), path.open("rb") as file:
        return from_document(memory, str(path.resolve()), file.read(exports.MAX_BYTES + 1))


def from_document(memory: Memory, name: str, data: bytes) -> Source:
    try:
        if len(data) > exports.MAX_BYTES:
            raise Invalid("over the limit of 1 MiB; split it")
        if not (text := files.decode(data).replace("\r\n", "\n").strip()):
            raise Invalid("blank")
    except Invalid as error:
        raise Invalid(f"Nothing was sent, because {name} is {error}.") from None

    def questions() -> list[Question[_Offers]]:
        parts = _chunks(text, memory.settings.max_node_kb * 1000)
        return [_question(memory, task, {"document": part}) for part in parts for task in tasks.FROM_DOCUMENT]

    return Source(f"document {name}", files.digest(text), "extract", questions)


def from_other_layers(memory: Memory) -> Source:
    """The user's facts and those of every registered project. They stay as they are."""
    packed = _promotable(memory)
    if not packed:
        raise NotFound("There are no user or project facts to promote; nothing was sent.")
    questions = [_question(memory, tasks.PROMOTE, {"facts": node}) for node in packed]
    return Source("promote", files.digest([row for node in packed for row in node]), "review", lambda: questions)


def estimate(memory: Memory) -> Estimate:
    """What promoting would cost now. No call is made."""
    packed, model = _promotable(memory), memory.settings.review_model
    counts = sum(map(len, packed)), len(packed)
    try:
        table = pricing.load()
    except Failure as error:
        return Estimate(*counts, costError=str(error))
    output = math.ceil(len(packed) * _ANSWER_CHARACTERS / 4)
    sizes = len(packed) * memory.settings.max_node_kb * 1024, sum(map(packing.size, packed))
    full, likely = (table.cost(model, clock.now(), math.ceil(size / 4), output) for size in sizes)
    return Estimate(*counts, full, likely, None if full is not None else f"{model} has no price in {pricing.path()}.")


def preview(memory: Memory, source: Source, *, stage: bool = True) -> Candidates:
    """Ask the model. Nothing is written to the global layer."""
    try:
        answers = client.ask_some(memory, source.label, source.questions())
    except ProviderFailure as failure:
        raise failure.leaving("Nothing was written.") from None
    result, distinct = Candidates(), dict[str, Fact]()
    for offer in (offer for answer in answers if answer for offer in answer.candidates):
        try:
            fact = _passed(memory, offer)
            distinct.setdefault(fact.entry, fact)
        except Invalid as error:
            result.rejected.append({"entry": offer.entry, "reason": str(error)})
    for fact in distinct.values():
        if facts.find(memory, Filter(entry=fact.entry, layer="global"))[1]:
            result.skipped += 1
        else:
            result.candidates.append(fact)
    if len(result.candidates) > MAX_CANDIDATES:
        memory.notify(f"{len(result.candidates)} candidates passed; the first {MAX_CANDIDATES} are kept.")
        del result.candidates[MAX_CANDIDATES:]
    if stage:
        staged = {"digest": source.digest, "candidates": [asdict(fact) for fact in result.candidates]}
        staging.keep("global", source.name, staged)
    return result


def confirm(memory: Memory, source: Source, *, staged_only: bool = False) -> Candidates:
    """Write what `preview` staged, without a call. With nothing staged, ask the model and write at once."""
    staged = staging.read("global", source.name)
    if staged and staged["digest"] != source.digest:
        raise Conflict(
            "The source has changed since the preview, so that has lapsed; nothing was written. Preview again."
        )
    if not staged and staged_only:
        raise NotFound("No candidates are staged; nothing was written. Preview again.")
    result = (
        Candidates([Fact(**row) for row in staged["candidates"]]) if staged else preview(memory, source, stage=False)
    )
    repeats = sum(global_layer.add(memory, fact).duplicate for fact in result.candidates)
    result.wrote, result.skipped = len(result.candidates) - repeats, result.skipped + repeats
    staging.drop("global", source.name)
    return result


def _promotable(memory: Memory) -> list[list[Json]]:
    stored, _ = facts.find(memory, Filter(all_projects=True))
    return packing.facts_in_nodes(memory, {each.fact for each in stored if each.fact.layer != "global"})


def _question(memory: Memory, task: str, data: Json) -> Question[_Offers]:
    def is_real(offer: _Offer) -> bool:
        return offer.verdict == "reject" or (offer.type in record.TYPES and offer.domain in record.DOMAINS)

    return Question(
        f"{task}\n{tasks.GLOBAL_GATE}\ndomain: one of {', '.join(record.DOMAINS)}.\n{tasks.language(memory.settings)}",
        data,
        _Offers,
        {"candidates": [_EXAMPLE]},
        usable=lambda answer: not answer.candidates or any(map(is_real, answer.candidates)),
    )


def _passed(memory: Memory, offer: _Offer) -> Fact:
    if offer.verdict.strip().lower() != "pass":
        raise Invalid(offer.reason or "The model rejected it.")
    cues = offer.cues if isinstance(offer.cues, str) else "; ".join(offer.cues)
    paths = offer.entryPoint or NO_PATH, offer.references or NO_PATH
    described = offer.type, offer.domain, offer.scope.strip(), "global", offer.entry.strip()
    return global_layer.gated(memory, Fact(record.new_id(), clock.now(), *described, *paths, cues))


def _chunks(text: str, limit: int) -> list[str]:
    """Cut at the last blank line that fits, else at the end of a sentence, else of a line."""
    parts = []
    while len(text) > limit:
        head = text[:limit]
        ends = (max((head.rfind(mark) + len(mark) for mark in marks if mark in head), default=0) for marks in _BREAKS)
        end = next(filter(None, ends), limit)
        parts.append(text[:end])
        text = text[end:].lstrip()
    return [*parts, text]
