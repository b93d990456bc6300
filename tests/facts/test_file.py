"""Properties of the JSONL reader and writer."""

import io
import json
from datetime import UTC
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from dsh_memory_mcp.facts import file, record
from dsh_memory_mcp.facts.folders import Folder
from dsh_memory_mcp.facts.record import Fact
from tests.support import FACT_FILE, fact

TEXT = st.text(min_size=1, max_size=20)
FACTS = st.builds(
    Fact,
    id=st.integers(0, 10**9).map("m-{:010}".format),
    created_at=st.integers(10**10, 4 * 10**12),
    type=st.sampled_from(record.TYPES),
    domain=st.sampled_from(record.DOMAINS),
    layer=st.just("user"),
    **dict.fromkeys(["scope", "entry", "entry_point", "references", "cues"], TEXT),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.just("\ud83c"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
JUNK = st.binary(max_size=30).map(lambda data: data.replace(b"\n", b"") + b"\n")


def parse(data):
    return list(file.parse(Folder(Path("lmemory"), "user"), Path(FACT_FILE), io.BytesIO(data), UTC))


@given(st.lists(FACTS | JUNK, max_size=6))
def test_facts_read_back_whatever_lies_between_them_and_every_byte_is_kept(parts):
    data = b"".join(file.Line.of(part).raw if isinstance(part, Fact) else part for part in parts)

    lines = parse(data)

    assert file.facts_in(lines) == [part for part in parts if isinstance(part, Fact)]
    assert file.render(lines) == data


@given(st.dictionaries(st.sampled_from([*fact("x"), "cues", "unknown"]), VALUES, max_size=2))
def test_a_row_with_any_values_is_named_as_bad_or_stays_the_same_fact_when_rewritten(changes):
    (line,) = parse(json.dumps(fact("x") | changes).encode())

    assert bool(line.fact) != bool(line.problem)
    if line.fact:
        assert file.facts_in(parse(line.changed_to(line.fact).raw)) == [line.fact]
