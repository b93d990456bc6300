"""A person chooses which facts become global."""

from tests.fake_provider import Reply, provider_fixture  # noqa: F401

RULES = ["Never force-push to a branch that others have pulled.", "Tag every release with its version number."]


def test_only_the_chosen_candidate_is_written(home, provider):
    offers = [
        {"type": "rules", "domain": "RedLines", "scope": "git", "entry": each, "verdict": "pass"} for each in RULES
    ]
    provider.answer(Reply({"candidates": offers}))
    document = home.write(home.path / "guide.md", "How we work.")
    shown = home.cli("global", "extract", document).stdout.splitlines()

    home.report("global", "extract", document, "--only", shown[1].split()[0])

    assert [each["entry"] for each in home.report("global")["entries"]] == RULES[1:]


def test_one_fact_is_promoted_without_a_provider(home):
    home.report("global", "promote", home.report("remember", RULES[0], "--layer", "project")["id"])

    assert [each["entry"] for each in home.report("global")["entries"]] == RULES[:1]
