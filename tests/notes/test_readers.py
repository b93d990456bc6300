"""Properties of the header, link and chunk readers."""

import unicodedata

import yaml
from hypothesis import given
from hypothesis import strategies as st

from dsh_memory_mcp.notes import chunks, header, links, note

AWKWARD = ["---", "...", "\n", "\n\n", "\r\n", " ", "\t", ": ", "#", "# ", "- ", '"', "'", "|", "&a", "*a", "[", "{"]
AWKWARD += ["[[", "]]", "`", "```", "key", "name", "茶", "é", "🍵", "\\", "\x00", "\x85", "\u2028", "word " * 100]
PAGES = st.lists(st.sampled_from(AWKWARD), max_size=30).map("".join)
NAMES = st.text("abcÉé茶🍵 -_", min_size=1, max_size=8).filter(lambda name: name == name.strip())


@given(PAGES | st.text(max_size=20))
def test_any_value_is_written_as_valid_yaml_and_reads_back(value):
    written = header.Header(("other: kept\n",)).with_values({"name": value})

    values, problem = written.read()

    assert (problem, list(values), values["other"]) == (None, ["other", "name"], "kept")
    assert values["name"].split() == value.split()
    assert yaml.load("".join(written.lines), yaml.BaseLoader)["name"].split() == value.split()


@given(PAGES, PAGES)
def test_any_header_is_read_and_keeps_its_lines_when_a_key_is_added(inside, body):
    text = f"---\nfirst: 1\n{inside}\n---\n{body}"

    head, rest, first_line = header.split(text)

    assert text.split("\n")[first_line - 1 :] == rest.split("\n")
    assert isinstance(head.read()[0], dict)
    assert head.with_values({"added": "x"}).lines == (*head.lines, "added: x\n")


@given(PAGES)
def test_chunks_hold_all_of_the_body_on_the_lines_that_they_cite(text):
    parsed = note.parse("a.md", text.encode())

    written, _ = parsed.cut()

    assert "".join("".join(chunk.text.split()) for chunk in written) == "".join(parsed.body.split())
    for chunk in written:
        cited = text.split("\n")[chunk.start - 1 : chunk.end]
        assert all(ours in line for ours, line in zip(chunk.text.split("\n"), cited, strict=True))
        assert len(chunk.text) <= chunks.MAX_CHARACTERS + 200


@given(NAMES, st.sampled_from(["", "wiki/", "./digest/wiki/", "digest\\wiki\\"]), st.data())
def test_a_link_finds_its_note_however_it_is_spelled(name, folder, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    path = unicodedata.normalize(one_of("NFC", "NFD"), f"digest/wiki/{name}.md")
    spelled = unicodedata.normalize(one_of("NFC", "NFD"), one_of(name, name.upper()))
    link = f"{one_of('', '!')}[[{folder}{spelled}{one_of('', '.md')}{one_of('', '#a', '#^b')}{one_of('', '|label')}]]"

    (target,) = links.targets(f"See {link}, not `[[code]]`.")

    assert links.resolve(target, [f"digest/wiki/x{name}.md", path, f"digest/wiki/{name}/x.md"]) == path


@given(PAGES)
def test_every_target_stands_in_the_text(text):
    assert all(target and target in text and "\n" not in target for target in links.targets(text))


def test_an_indented_comment_is_no_heading():
    (chunk,) = chunks.cut(["# Setup", "", "    # run this first", "    make"], 1)

    assert (chunk.heading, chunk.end) == ("Setup", 4)
