"""Project facts merge in git without conflicts."""

from subprocess import CalledProcessError

import pytest

from tests.support import git


def commit(project):
    git(project, "add", "-A")
    git(project, "commit", "-q", "--allow-empty", "-m", "work")


def add(agent, project, entry):
    return agent.remember(entry, layer="project", project=str(project))["id"]


def entries(agent, project):
    found = agent.call("memory-find", project=str(project))
    assert "notices" not in found
    return sorted(each["entry"] for each in found["entries"])


@pytest.fixture
def clone(home):
    def clone():
        git(home.path, "clone", "-q", home.project, "clone")
        return home.path / "clone"

    return clone


def test_first_facts_of_two_clones_merge(home, agent, clone):
    commit(home.project)
    theirs = clone()
    for project, entry in ((home.project, "ours"), (theirs, "theirs")):
        add(agent, project, entry)
        add(agent, project, f"{entry}\non two lines")
        commit(project)

    git(home.project, "pull", "-q", "--no-rebase", theirs)

    assert entries(agent, home.project) == ["ours", "ours\non two lines", "theirs", "theirs\non two lines"]
    assert git(home.project, "status", "--porcelain") == ""


@pytest.mark.parametrize("editor", ["author", "teammate"])
def test_an_update_and_a_delete_survive_a_merge_with_additions(home, agent, clone, editor):
    updated, deleted = add(agent, home.project, "old"), add(agent, home.project, "doomed")
    commit(home.project)
    theirs = clone()
    editing, adding = (home.project, theirs) if editor == "author" else (theirs, home.project)

    agent.call("memory-update", id=updated, entry="new", project=str(editing))
    agent.call("memory-delete", id=deleted, project=str(editing))
    add(agent, adding, "added")
    commit(editing)
    commit(adding)
    git(home.project, "pull", "-q", "--no-rebase", theirs)

    assert entries(agent, home.project) == ["added", "new"]
    assert home.report("doctor")["findings"] == []


@pytest.mark.parametrize("branch_first", [True, False])
def test_two_branches_merge_whether_the_fact_or_the_branch_came_first(home, agent, branch_first):
    commit(home.project)
    steps = [lambda: git(home.project, "switch", "-qc", "topic"), lambda: add(agent, home.project, "on topic")]
    for step in steps if branch_first else reversed(steps):
        step()
    commit(home.project)
    git(home.project, "switch", "-q", "main")
    add(agent, home.project, "on main")
    commit(home.project)

    git(home.project, "merge", "-q", "topic")

    assert entries(agent, home.project) == ["on main", "on topic"]


def test_branches_merge_when_the_server_has_no_git(home, agent):
    def add_without_git(entry):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", "")
            add(agent, home.project, entry)
        commit(home.project)

    add_without_git("base")
    git(home.project, "switch", "-qc", "topic")
    add_without_git("on topic")
    git(home.project, "switch", "-q", "main")
    add_without_git("on main")

    git(home.project, "merge", "-q", "topic")

    assert entries(agent, home.project) == ["base", "on main", "on topic"]


def test_facts_between_two_commits_share_a_file_whose_name_tells_nothing(home, agent):
    add(agent, home.project, "one")
    add(agent, home.project, "two")

    (file,) = home.project.glob(".dsh/lmemory/*.jsonl")
    assert set(file.name.split(".")[1]) <= set("0123456789abcdef")


def test_a_catalog_from_the_plugins_days_is_named_with_its_remedy(home, agent):
    home.copy_samples()
    commit(home.project)

    assert "git rm --cached" in str(agent.remember("new", layer="project")["notices"])
    assert "git rm --cached" in home.cli("doctor").stdout


def test_forgetting_leaves_a_teammates_tables_alone_and_warns_of_commits(home, agent):
    home.copy_samples()  # its tables show the times of another zone
    git(home.project, "clean", "-qf", ".dsh/lmemory/catalog.json")
    add(agent, home.project, "Order")
    commit(home.project)

    assert "Commits made before" in str(agent.call("forget", entry="Order")["notices"])
    assert "2026-08-15" not in git(home.project, "status", "--porcelain")


def test_the_doctor_settles_a_conflict_fact_by_fact(home, agent, clone):
    first, second, third, fourth = (add(agent, home.project, entry) for entry in "abcd")
    commit(home.project)
    theirs = clone()
    for fact_id, entry, project in [(first, "a ours", home.project), (second, "b theirs", theirs)]:
        agent.call("memory-update", id=fact_id, entry=entry, project=str(project))
    agent.call("memory-delete", id=third, project=str(theirs))
    for entry, project in [("d earlier", home.project), ("d later", theirs)]:
        agent.call("memory-update", id=fourth, entry=entry, project=str(project))
    commit(home.project)
    commit(theirs)
    with pytest.raises(CalledProcessError):
        git(home.project, "pull", "-q", "--no-rebase", theirs)

    assert home.report("doctor", "--fix")["findings"] == []

    assert entries(agent, home.project) == ["a ours", "b theirs", "d later"]
    assert [path for path in home.holding("<<<<<<<") if ".dsh" in path.parts] == []
    assert "d earlier" in home.cli("history", fourth).stdout


def test_two_machines_that_keep_the_users_facts_in_git_never_conflict(home, agent, monkeypatch):
    home.facts.mkdir(parents=True)
    git(home.facts, "init", "-q", "-b", "main")
    commit(home.facts)
    git(home.path, "clone", "-q", home.facts, other := home.path / "laptop" / "lmemory")
    for entry, folder in (("there", other), ("here", home.facts)):
        monkeypatch.setenv("DSH_HOME", str(folder.parent))
        agent.remember(entry)
        commit(folder)

    git(home.facts, "pull", "-q", "--no-rebase", other)

    assert entries(agent, home.project) == ["here", "there"]
