"""Which project a folder belongs to."""

from dsh_memory_mcp.base.home import project_mark, project_of
from tests.support import git


def test_a_subfolder_or_an_alias_belongs_to_its_repository(home):
    deep = home.project / "src" / "api"
    deep.mkdir(parents=True)
    (home.path / "alias").symlink_to(deep, target_is_directory=True)

    assert project_of(deep) == project_of("~/alias") == home.project


def test_a_worktree_is_a_project_of_its_own(home):
    git(home.project, "commit", "-q", "--allow-empty", "-m", "start")
    git(home.project, "worktree", "add", "-q", "inner")

    assert project_of(home.project / "inner") == home.project / "inner"


def test_the_home_is_no_project_even_when_it_is_a_repository(home):
    git(home.path, "init", "-q")
    (home.path / "plain").mkdir()

    assert (project_of(home.path), project_of(home.path / "plain")) == (None, home.path / "plain")


def test_only_a_path_marks_a_note_as_a_projects(home):
    assert project_mark("~/shop") == str(home.project)
    assert project_mark("Spring launch") is None
    assert project_mark(r"C:\work\shop") == r"C:\work\shop"
