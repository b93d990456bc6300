"""Notes through the tools: headers, kinds, appending, replacing, links and paths."""

import os
import re

import pytest

BLOCK = "<!-- notes:auto -->\n- 01:12 **user**: hello\n\n_session: abc_\n<!-- /notes:auto -->\n"


def write(agent, path="digest/a.md", content="text", **options):
    layer = "project" if "project" in options else "user"
    return agent.call("memory_write", path=path, content=content, **{"layer": layer} | options)


def replace(agent, path="digest/a.md", content="text", **options):
    version = agent.call("memory_read", path=path)["version"]
    return write(agent, path, content, mode="replace", version=version, **options)


def stored(home, path="digest/a.md"):
    return re.sub(r"updated: \d{4}-\d\d-\d\d", "updated: DAY", (home.notes / path).read_bytes().decode())


def test_a_new_note_has_the_plugins_layout(home, agent):
    write(agent, content="正文\n", kind="Notable", description="About tea", name="茶")

    assert stored(home) == "---\nname: 茶\ndescription: About tea\nupdated: DAY\nkind: notable\n---\n\n正文\n"


@pytest.mark.parametrize("kind", ["normal", "notable", "user-declared", "conflict"])
def test_a_kind_is_stored_and_shown_and_normal_has_no_key(home, agent, kind):
    home.write("digest/a.md", "---\nkind: preference\n---\nquokka")
    assert agent.search("quokka")[0]["kind"] == "normal"

    replace(agent, content="quokka", kind=kind)

    assert agent.search("quokka")[0]["kind"] == kind
    assert ("kind:" in stored(home)) == (kind != "normal")


def test_writing_to_a_days_page_adds_to_it(home, agent):
    page = "".join(f"- note {number}\n" for number in range(10)) + BLOCK
    home.write("daily/2026-03-05.md", page)

    write(agent, "daily/2026-03-05.md", "One more.")

    assert stored(home, "daily/2026-03-05.md") == page + "\nOne more.\n"


@pytest.mark.parametrize("version", [None, "000000000000"])
def test_replacing_needs_the_current_version_and_the_refusal_gives_it(home, agent, version):
    home.write("digest/a.md", "by hand")

    refusal = agent.refusal("memory_write", path="digest/a.md", content="new", version=version)

    assert refusal.endswith("by hand")
    assert stored(home) == "by hand"
    assert write(agent, version=re.search(r"version=(\w+)", refusal)[1])


def test_replacing_keeps_unknown_keys_and_the_excerpts(home, agent):
    unknown = "tags:\n  - a\n  - b\n# a comment\nroom: 'x'\n"
    home.write("digest/a.md", f"---\nname: old\n{unknown}---\n\nold\n\n{BLOCK}")

    replace(agent, content="new", name="new")

    assert stored(home) == f"---\nname: new\n{unknown}updated: DAY\n---\n\nnew\n\n{BLOCK}"


@pytest.mark.parametrize(
    "own", ["name: theirs\nowner: plan: phase two\n", "name: theirs\nowner: [plan\n  phase three\n"]
)
def test_a_header_in_the_content_is_merged_not_doubled(home, agent, own):
    written = write(agent, content=f"---\n{own}---\nbody", name="ours", description="d")

    assert stored(home) == f"---\n{own.replace('theirs', 'ours')}description: d\nupdated: DAY\n---\n\nbody\n"
    assert ("not valid YAML" in str(written.get("notices"))) == ("phase three" in own)


def test_an_unclosed_header_is_neither_stacked_on_nor_dropped(home, agent):
    home.write("daily/a.md", "---\nname: open\nbody")
    before = home.snapshot()

    assert "never closed" in agent.refusal("memory_write", path="digest/a.md", content="---\nname: x\nbody", name="y")
    assert "never closed" in agent.refusal("memory_write", path="daily/a.md", layer="user", content="more", name="y")
    assert home.snapshot() == before


def test_a_name_cannot_inject_keys(agent):
    write(agent, content="quokka", name="x\nkind: conflict\n---\nvisibility: private")

    assert agent.search("quokka")[0]["kind"] == "normal"


def test_bad_notes_are_named_and_hide_no_others(home, agent):
    for number in range(48):
        home.write(f"digest/{number}.md", f"---\nname: n{number}\n---\nquokka {number}")
    home.write("digest/list.md", "---\ntags: [plan\n  phase two\n---\nquokka list")
    home.write("digest/open.md", "---\nname: open\n\nquokka open")
    home.write("digest/utf16.md", "quokka".encode("utf-16"))

    found = agent.call("memory_search", query="quokka", limit=50)

    assert len({hit["path"] for hit in found["hits"]}) == 50
    assert [each.split(":")[0] for each in found["notices"]] == ["digest/list.md", "digest/open.md", "digest/utf16.md"]
    assert "UTF-8" in agent.refusal("memory_write", path="digest/utf16.md", layer="user", content="x", mode="append")


def test_a_near_twin_is_named_and_a_twin_in_case_is_refused(home, agent):
    home.write("digest/wiki/build-cache.md", "old")

    assert "digest/wiki/build-cache.md" in write(agent, "digest/wiki/Build Cache.md")["notices"][0]
    assert "build-cache.md" in agent.refusal("memory_write", path="digest/wiki/Build-Cache.md", content="x")


def test_one_physical_file_is_indexed_once(home, agent):
    note = home.write("digest/a.md", "quokka")
    os.link(note, note.with_name("hard.md"))
    note.with_name("soft.md").symlink_to(note)
    (home.notes / "again").symlink_to(note.parent, target_is_directory=True)

    assert agent.paths("quokka") == ["digest/a.md"]


def test_names_in_chinese_or_emoji_stay_distinct(home, agent):
    names = ["订单", "库存", "🍵", "🐼"]
    for name in names:
        assert "notices" not in write(agent, f"digest/{name}.md", "old")
        replace(agent, f"digest/{name}.md", name)
    dialogs = {agent.call("memory_capture", user="hello", session=name)["path"] for name in names}

    assert [agent.call("memory_read", path=name)["text"].split()[-1] for name in names] == names
    assert [len(home.report("history", f"digest/{name}.md")["versions"]) for name in names] == [1] * 4
    assert len(dialogs) == 4


def test_links_of_every_form_lead_both_ways(home, agent):
    targets = ["digest/wiki/Tea.md", "digest/b.markdown", "daily/2026-03-05.md", "people/林.md", "digest/wiki/e.md"]
    for path in [*targets, "digest/code.md"]:
        home.write(path, "text")
    links = r"[[tea|label]] ![[digest\b#part]] [[./daily/2026-03-05.md#L9-L10]] [[林#^block]] [[wiki/e\|x]] [[missing]]"
    home.write("digest/a.md", f"{links} `[[code]]`\n```\n[[code]]\n```\n")

    assert agent.call("memory_read", path="a")["links"] == [*targets, "missing"]
    assert all(agent.call("memory_read", path=path)["backlinks"] == ["digest/a.md"] for path in targets)
    assert agent.call("memory_read", path="[[code|label]]")["backlinks"] == []


def test_a_hit_cites_the_lines_that_hold_it(home, agent):
    filler = "\n\n".join(f"Paragraph {number} " + "about tea " * 30 for number in range(20))
    home.write("digest/a.md", f"---\nname: a\n---\n\n# One\n{filler}\n\n## Two\n```\n# no heading\n```\nquokka\n")

    (hit,) = agent.search("quokka")

    assert (hit["title"], hit["start"], hit["end"]) == ("Two", 46, 50)
    assert agent.call("memory_read", path="a", start=46, end=50)["text"] == hit["text"] + "\n"


def test_a_long_note_is_read_in_pages_that_join_up(home, agent):
    text = "".join(f'line "{number}" 茶\n' for number in range(4000))
    home.write("digest/a.md", text)

    pages = [agent.call("memory_read", path="a")]
    while pages[-1]["end"] < 4000:
        assert f"start={pages[-1]['end'] + 1}" in pages[-1]["notices"][0]
        pages.append(agent.call("memory_read", path="a", start=pages[-1]["end"] + 1))

    assert len(pages) > 1
    assert "".join(page["text"] for page in pages) == text


def test_a_superseded_note_shows_only_on_request_and_can_be_brought_back(home, agent):
    home.write("digest/old.md", "quokka before")

    write(agent, content="quokka now", supersedes="old")

    assert agent.paths("quokka") == ["digest/a.md"]
    assert "digest/old.md" in agent.paths("quokka", include_superseded=True)
    home.report("restore", "digest/old.md")
    assert stored(home, "digest/old.md") == "quokka before"


@pytest.mark.parametrize(
    "arguments",
    [
        *({"path": path} for path in ("../x.md", "daily/../../x.md", "daily\\..\\x.md", "/digest/x.md", "C:/x.md", "")),
        *({"path": f"digest/{name}"} for name in ("x.txt", "x", ".hidden/x.md", "a\0.md", "con.md", "a:b.md")),
        *({"path": path} for path in ("metadata/x.md", "x.md", "digest/x.remember.md", f"digest/{'茶' * 90}.md")),
        *({"path": f"digest/{name}", "mode": "append"} for name in ("folder/x.md", "folder/secret.md", "file.md")),
        {"content": " \n"},
        {"kind": "urgent"},
        {"mode": "prepend"},
        {"supersedes": "missing"},
    ],
    ids=lambda arguments: ascii(arguments)[:50],
)
def test_a_bad_write_is_refused_and_changes_nothing(home, agent, arguments):
    secret = home.write(home.path / "outside" / "secret.md", "private")
    home.write("digest/other.md", "text")
    (home.notes / "digest" / "folder").symlink_to(secret.parent, target_is_directory=True)
    (home.notes / "digest" / "file.md").symlink_to(secret)
    before = home.snapshot()

    assert "unexpected" not in agent.refusal("memory_write", **{"path": "digest/a.md", "content": "x"} | arguments)
    assert home.snapshot() == before


def test_nothing_outside_the_workspace_is_read(home, agent):
    secret = home.write(home.dsh / "secret.md", "quokka")
    home.write("metadata/x.md", "quokka")
    (home.notes / "file.md").symlink_to(secret)
    (home.notes / "hidden.md").symlink_to(home.write(".obsidian/x.md", "quokka"))
    (home.notes / "folder").symlink_to(home.dsh, target_is_directory=True)

    for path in ("../secret.md", str(secret), "file.md", "file", "folder/secret.md", "metadata/x.md", "hidden.md"):
        assert "quokka" not in agent.refusal("memory_read", path=path)
    found = agent.call("memory_search", query="quokka")
    assert (found["hits"], len(found["notices"])) == ([], 2)


DAY = "daily/2026-03-05.md"


@pytest.mark.parametrize("exists", [False, True])
def test_a_projects_text_for_the_day_goes_to_its_own_page(home, agent, exists):
    projects = {"quokka": str(home.project), "wombat": str(home.add_project("blog"))}
    if exists:
        home.write(DAY, "For all.\n")

    written = {word: write(agent, DAY, word, project=project) for word, project in projects.items()}

    for word, project in projects.items():
        assert agent.paths("quokka wombat", project=project) == [written[word]["path"]]
        assert written[word]["path"] in str(written[word]["notices"])
    assert stored(home, DAY) == "For all.\n" if exists else not (home.notes / DAY).exists()


def test_no_project_takes_over_the_shared_page_of_a_day(home, agent):
    marked = f"---\nproject: {home.project}\n---\nours"
    assert "every project" in agent.refusal("memory_write", path=DAY, content=marked, layer="user")

    replacing = {"path": DAY, "mode": "replace", "version": write(agent, DAY)["version"]}
    assert "layer=user" in agent.refusal("memory_write", content="x", layer="project", **replacing)


@pytest.mark.parametrize("arguments", [{}, {"path": "digest/b.md", "supersedes": "digest/a.md"}])
def test_another_projects_note_is_neither_changed_nor_quoted(home, agent, arguments):
    blog = home.add_project("blog")
    version = write(agent, content="quokka", project=str(blog))["version"]
    arguments = arguments | {"version": version}
    before = home.snapshot()

    refusal = agent.refusal("memory_write", **{"path": "digest/a.md", "content": "x"} | arguments)

    assert f"project={blog}" in refusal
    assert "quokka" not in refusal
    assert home.snapshot() == before


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("line", ["project: shop", "Project:", "project: /elsewhere"])
def test_a_header_in_the_content_never_changes_a_notes_project(home, agent, mode, line):
    version = write(agent, content="quokka", project=str(home.project))["version"]

    written = write(agent, content=f"---\n{line}\n---\nquokka again", mode=mode, version=version, layer=None)

    assert "keeps its mark" in str(written["notices"])
    assert agent.paths("quokka") == ["digest/a.md"]
    assert agent.paths("quokka", project=str(home.add_project("blog"))) == []


@pytest.mark.parametrize("page", ["first\n", "---\nname: day\n---\nfirst\n", "---\nfirst\nTodo: more\n"])
@pytest.mark.parametrize("ending", ["\n---\nnext", ""])
def test_appended_prose_between_rules_stays_searchable(home, agent, page, ending):
    home.write(DAY, page)

    write(agent, DAY, f"---\nDecision: we picked quokka{ending}")

    assert agent.paths("quokka") == agent.paths("first") == [DAY]


def test_an_appended_header_with_a_known_key_is_merged(home, agent):
    write(agent, DAY, "first")
    write(agent, DAY, "---\nkind: notable\n---\nnext")

    assert stored(home, DAY) == "---\nupdated: DAY\nkind: notable\n---\n\nfirst\n\nnext\n"


@pytest.mark.parametrize(
    "arguments",
    [
        {"supersedes": "old", "project": "."},
        {"supersedes": "old", "scope": "private"},
        {"supersedes": "old", "content": "---\nvisibility: private\n---\nx"},
        {"path": "digest/old.md", "mode": "append", "layer": "user", "scope": "private"},
        {"path": "digest/old.md", "mode": "append", "layer": "user", "content": "---\nvisibility: private\n---\nx"},
    ],
)
def test_a_narrower_write_cannot_hide_a_shared_note(home, agent, arguments):
    home.write("digest/old.md", "quokka")
    before = home.snapshot()

    refusal = agent.refusal("memory_write", **{"path": "digest/a.md", "content": "x"} | arguments)

    assert "more widely visible" in refusal or "would hide" in refusal
    assert home.snapshot() == before


def test_replacing_a_superseded_note_says_how_to_make_it_show(home, agent):
    write(agent, "digest/old.md", project=str(home.project))
    write(agent, supersedes="old", project=str(home.project))

    assert "status: active" in str(replace(agent, "digest/old.md", "quokka", layer=None)["notices"])
    assert "notices" not in replace(agent, "digest/old.md", "---\nstatus: active\n---\nquokka", layer=None)
    assert agent.paths("quokka") == ["digest/old.md"]


def test_a_line_longer_than_a_reply_is_read_in_parts_that_join_up(home, agent):
    text = "first\n" + "\x1b" * 5000 + 'a "word" 茶 ' * 4000 + "\nlast\n"
    home.write("digest/a.md", text)

    pages = [agent.call("memory_read", path="a")]
    while place := re.findall(r"(start|offset)=(\d+)", str(pages[-1].get("notices"))):
        pages.append(agent.call("memory_read", path="a", **{name: int(value) for name, value in place}))

    assert "".join(page["text"] for page in pages) == text
    assert "6 characters" in agent.refusal("memory_read", path="a", offset=6)
