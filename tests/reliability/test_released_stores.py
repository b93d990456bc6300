"""What an earlier release stored keeps opening, whole. The sample was written by 0.1.0 in the home /home/me."""

import hashlib
import shutil

import pytest

from tests.support import SAMPLES

WORDS = {"shop": "quokka", "blog": "wombat"}


@pytest.fixture(autouse=True)
def released_store(home):
    home.add_project("blog")
    shutil.copytree(SAMPLES / "release-0.1.0", home.path, dirs_exist_ok=True)

    def moved(data):
        return data.replace(b"/home/me", bytes(home.path))

    # Dream progress knows a line by its digest, which the new path changes.
    progress = home.notes / "metadata/dream-progress.json"
    for line in (line for path in home.notes.glob("session/dialog/*") for line in path.read_bytes().splitlines()):
        old, new = (hashlib.blake2b(each, digest_size=5).hexdigest() for each in (line, moved(line)))
        progress.write_text(progress.read_text("utf-8").replace(old, new), "utf-8")
    for path in home.holding("/home/me"):
        path.write_bytes(moved(path.read_bytes()))


@pytest.mark.parametrize("name", WORDS)
def test_each_project_finds_all_of_its_own_and_nothing_of_the_other(home, connect, name):
    agent, word, before = connect(project=home.path / name), WORDS[name], home.snapshot()

    texts = " ".join(hit["text"] for query in (*WORDS.values(), "numbat") for hit in agent.search(query, limit=20))
    texts += agent.call("recall")["brief"]

    own = ("ships on Thursday", "note, second version", "was dreamt of")
    expected = [*(f"The {word} {each}" for each in own), "numbat note", "short sentences"]
    assert [each for each in expected if each not in texts] == []
    assert [each for each in WORDS.values() if each in texts] == [word]
    assert home.snapshot() == before


def test_a_dialog_file_that_two_projects_shared_shows_each_its_own_turns(home, agent):
    text = agent.call("memory_read", path=agent.paths("dreamt")[0])["text"]

    assert ("quokka" in text, "wombat" in text) == (True, False)


def test_history_restores_even_after_the_project_has_moved(home, monkeypatch):
    home.report("status")
    monkeypatch.chdir(home.path)
    monkeypatch.chdir(home.project.rename(home.path / "store"))
    versions = home.report("history")["versions"]

    for version in versions:
        home.report("restore", version["id"])

    texts = [hit["text"] for hit in home.report("search", "quokka", "--limit", "20")["hits"]]
    assert len(versions) == 3
    assert {"The quokka ships on Monday.", "The quokka lesson was deleted.", "The quokka note, first version."} < set(
        texts
    )


def test_a_dream_goes_on_where_it_was(agent):
    assert [each["text"] for each in agent.call("memory_dream")["material"]] == [
        "user: The quokka is new since the dream.\n"
    ]


def test_its_pack_imports(home):
    for folder in (home.facts, home.project / ".dsh", home.path / "blog/.dsh"):
        shutil.rmtree(folder)

    home.report("collections", "import", next((home.path / "dsh-memory-exports").iterdir()))

    for name, word in WORDS.items():
        entries = {each["entry"] for each in home.report("query", "--project", home.path / name)["entries"]}
        assert entries == {"Answer in short sentences.", f"The {word} ships on Thursday."}
