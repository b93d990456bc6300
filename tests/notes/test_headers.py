"""A header hides its note however it is spelled, and one that cannot be read hides it too."""

import pytest

from dsh_memory_mcp.notes import note

HIDING = [
    "visibility: private # mine",
    "Visibility: PRIVATE",
    "visibility: private.",
    "visibility: ｐｒｉｖａｔｅ",
    "visibility: 'private' # mine",
    '"visibility": "private"',
    "visibility: [work, private]",
    "visibility:\n  - private # mine",
    "visibility: >\n  private",
    "visibility: &mine private",
    "visibility:private # mine",
    "status: superseded # see v2",
    "status: [Retired]",
    "project: /elsewhere/x # client",
    "project: '/elsewhere/x'",
    "project: /elsewhere/x\nprojectId: git:example.invalid/x # theirs",
]
IN_DOUBT = [
    "---\nvisibility: private\n\nquokka",
    "---\nname: a\nproject: /elsewhere/x\n...\nquokka",
    "---\n# mine\nstatus: retired\nquokka",
    '---\nvisibility: "private\n---\nquokka',
    "---\nvisibility: [private\n---\nquokka",
    "---\nname: a\nvisibility：private\n---\nquokka",
    "---\nname: a: b\n\tvisibility: private\n---\nquokka",
    "---\nmine: &v private\nvisibility: *v\n---\nquokka",
    "---\nbase: &b {visibility: private}\n<<: *b\n---\nquokka",
    "---\n  visibility: private\n---\nquokka",
    "--- # header\nvisibility: private\n---\nquokka",
    f"---\npad: {'x' * 70_000}\nvisibility: private # mine\n---\nquokka",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("neighbour", ["name: plain", "name: Redis: eviction"])
def test_a_header_hides_its_note_however_it_is_spelled(home, agent, neighbour, newline):
    for number, lines in enumerate([*HIDING, "status: active # not superseded", "visibility: shared # not private"]):
        home.write(f"digest/{number}.md", f"---\n{neighbour}\n{lines}\n---\nquokka {number}\n".replace("\n", newline))

    found = agent.call("memory_search", query="quokka", limit=50)

    assert sorted(hit["path"] for hit in found["hits"]) == [f"digest/{len(HIDING) + more}.md" for more in (0, 1)]
    assert not found.get("notices")


def test_a_comment_is_no_part_of_the_project(home, agent):
    home.write("digest/a.md", f"---\nproject: {home.project} # client\n---\nquokka")

    assert agent.paths("quokka") == ["digest/a.md"]


@pytest.mark.parametrize("text", IN_DOUBT, ids=range(len(IN_DOUBT)))
def test_a_header_that_may_hide_and_cannot_be_read_hides_and_is_named(home, agent, text):
    home.write("digest/a.md", text)

    found = agent.call("memory_search", query="quokka", scope="team")

    assert found["hits"] == []
    assert "digest/a.md" in found["notices"][0] and "hidden, since" in found["notices"][0]


@pytest.mark.parametrize(
    "text",
    [
        "---\nstatus: draft\nquokka",
        "---\nproject: [[Apollo]], [[Gemini]]\nstatus: {{status}}\n---\nquokka",
        "---\nThe status: of the retired quokka\n",
        "---\ndescription: Rule: keep status: retired out\n---\nquokka",
    ],
)
def test_a_flaw_that_hides_nothing_leaves_the_note_in_sight(home, agent, text):
    home.write("digest/a.md", text)

    assert agent.paths("quokka") == ["digest/a.md"]


@pytest.mark.parametrize(
    "name", ["fix #12", "#12 fixed", "Redis: eviction", "[WIP] plan", "*bold*", "&more tea", "!urgent fix", "50% `x`:"]
)
def test_the_plugins_unquoted_values_read_whole_and_without_a_notice(name):
    parsed = note.parse("a.md", f"---\nname: {name}\ndescription: {name}\nkind: notable\n---\n".encode())

    assert (parsed.name, parsed.description, parsed.kind, parsed.problem) == (name, name, "notable", None)


def test_adding_to_a_private_note_with_cr_line_ends_keeps_it_private(home, agent):
    home.write("daily/a.md", "---\rvisibility: private\r---\rquokka\r")

    agent.call("memory_write", path="daily/a.md", content="wombat", layer="user")

    assert agent.paths("quokka wombat") == []
