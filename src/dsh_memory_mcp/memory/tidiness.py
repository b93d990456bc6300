"""What in memory could be tidier: likely duplicates, conflicts and dangling links."""

from dsh_memory_mcp.memory import facts, likeness, notes, search
from dsh_memory_mcp.memory.access import Memory
from dsh_memory_mcp.notes import links, workspace
from dsh_memory_mcp.search.view import Filter, Link

_NEWEST_COMPARED = 30
_PAIRS_SHOWN = 5
_SHARED_WORDS = 0.6


def dangling_links(memory: Memory, wanted: Filter | None = None) -> list[Link]:
    """Links to nothing. One to an attachment, or to a note that is merely hidden here, is sound."""
    found = memory.reader(wanted, workspace=True).dangling_links()
    attachments = workspace.attachments(memory.workspace) if found else {}
    return [link for link in found if not links.resolve(link.target, attachments.get(links.stem(link.target), []))]


def related_notes(memory: Memory, texts: list[str]) -> list[str]:
    """The digest notes that bear on these texts."""
    hits = [hit for text in texts[:10] for hit in search.search(memory, text[:1000], Filter(under="digest/"), limit=4)]
    return list(dict.fromkeys(hit.path for hit in sorted(hits, key=lambda hit: -hit.score)))


def conflict_notes(memory: Memory) -> list[str]:
    return [file.path for file in notes.listing(memory) if file.kind == "conflict"]


def alike_facts(memory: Memory) -> list[str]:
    """Pairs among the newest facts and the rest, the likeliest first."""
    newest, _ = facts.find(memory, limit=_NEWEST_COMPARED)
    scored = {
        " ~ ".join(sorted(f"{fact.id}: {fact.entry[:150]}" for fact in (one.fact, other.fact))): other.score or 0
        for one in newest
        for other in likeness.similar(memory, one.fact)
    }
    return sorted(scored, key=scored.__getitem__, reverse=True)[:_PAIRS_SHOWN]


def alike_notes(memory: Memory) -> list[str]:
    """Pairs of digest notes that open alike, among the newest and the rest."""
    pairs = memory.reader(Filter(under="digest/"), workspace=True).opening_alike(_NEWEST_COMPARED, _SHARED_WORDS)
    return [" ~ ".join(pair) for pair in pairs[:_PAIRS_SHOWN]]
