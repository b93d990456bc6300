"""The dream, with the attached agent as the model."""

import pytest
import time_machine

from tests.support import turn


def material(agent, **options):
    return "".join(source["text"] for source in agent.call("memory_dream", **options)["material"])


def test_a_run_counts_only_when_finished_and_later_ones_get_only_what_is_new(agent):
    agent.call("memory_capture", user="Carts live in Valkey.")
    assert material(agent) == material(agent) == "user: Carts live in Valkey.\n"

    agent.call("memory_write", path="digest/wiki/carts.md", content="Carts are kept in Valkey.")
    agent.call("memory_capture", user="Said while dreaming.")
    agent.call("memory_dream", done=True)

    assert material(agent) == "user: Said while dreaming.\n"
    agent.call("memory_dream", done=True)
    assert material(agent) == ""


def test_finishing_a_dream_that_never_began_is_refused(agent):
    assert "No dream is under way" in agent.refusal("memory_dream", done=True)


def test_material_beyond_the_budget_comes_in_later_runs_each_turn_once(home, agent):
    home.write_rows("session/dialog/s.jsonl", [turn(f"Turn {n} " + "word " * 100) for n in range(50)])
    runs = []
    while not runs or runs[-1]["more"]:
        runs.append(agent.call("memory_dream"))
        agent.call("memory_dream", done=True)

    lines = [line for run in runs for source in run["material"] for line in source["text"].splitlines()]
    assert len(runs) > 1
    assert [int(line.split()[2]) for line in lines] == list(range(50))


def test_days_are_calendar_days_in_the_configured_zone(home, agent):
    home.cli("config", "set", "dreamTimeZone", "Asia/Shanghai")
    rows = [turn("Yesterday.", at="2026-03-05T15:30:00Z"), turn("Today.", at="2026-03-05T16:30:00Z")]
    home.write_rows("session/dialog/s.jsonl", rows)

    with time_machine.travel("2026-03-05T17:00:00Z"):
        assert material(agent, days=1) == "user: Today.\n"


@pytest.mark.parametrize(
    ("language", "reasons"), [("en", ["> red", "> purple", "> blue"]), ("zh", ["> 标红", "> 标紫", "> 标蓝"])]
)
def test_the_prompt_gives_the_kind_rules_in_order_and_the_facts_without_cues(home, agent, language, reasons):
    home.cli("config", "set", "language", language)
    bare, cued = agent.remember("Redis times out."), agent.remember("Ship on Tuesdays.", cues="release day")

    prompt = agent.request("get_prompt", "dream").messages[0].content.text

    assert sorted(reasons, key=prompt.index) == reasons
    assert (bare["id"] in prompt, cued["id"] in prompt) == (True, False)


def test_each_project_dreams_only_its_own_dialog(home, agent, connect):
    blog = connect(project=home.add_project("blog"))
    agent.call("memory_capture", user="Of the shop.", session="both")
    blog.call("memory_capture", user="Of the blog.", session="both")

    assert material(agent) == "user: Of the shop.\n"
    agent.call("memory_dream", done=True)
    assert material(blog) == "user: Of the blog.\n"


def test_notes_drawn_from_a_projects_dialog_stay_in_it_even_if_the_agent_forgets(home, agent, connect):
    home.write("daily/2026-03-05.md", "I prefer green tea.")
    shared = agent.call("memory_write", path="digest/wiki/launches.md", content="We launch in spring.")
    source = agent.call("memory_capture", user="The heron launch is in May.")["path"]
    agent.call("memory_dream")

    agent.call("memory_write", path="digest/wiki/cited.md", content=f"Heron is in May. [[{source}]]")
    agent.call("memory_write", path="digest/wiki/uncited.md", content="Heron is in May.")
    agent.call("memory_write", path="digest/personal/tea.md", content="Green tea. [[daily/2026-03-05]]")
    assert "Every project sees" in agent.refusal("memory_write", content=f"Heron. [[{source}]]", **where(shared))
    agent.call("memory_dream", done=True)
    agent.call("memory_write", path="digest/wiki/later.md", content="Written awake.")

    blog = connect(project=home.add_project("blog"))
    assert blog.search("heron") == []
    assert "digest/personal/tea.md" in blog.paths("green tea")
    assert blog.paths("awake") == ["digest/wiki/later.md"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_dream_neither_marks_the_shared_day_page_nor_leaks_into_it(home, agent, exists):
    if exists:
        home.write("daily/2026-03-05.md", "For all.")
    agent.call("memory_capture", user="The heron launch is in May.")
    agent.call("memory_dream")

    written = agent.call("memory_write", path="daily/2026-03-05.md", content="Heron is in May.")

    assert written["path"].startswith("daily/2026-03-05/shop-")
    assert agent.search("heron", project=str(home.add_project("blog"))) == []


@pytest.mark.parametrize("row", [turn("a" + "\x1b" * 1990), turn("a", name="\x1b" * 20_000)], ids=["text", "name"])
def test_no_turn_is_too_large_for_a_dream(home, agent, row):
    home.write_rows("session/dialog/s.jsonl", [row, turn("After it.")])

    assert material(agent).endswith("user: After it.\n")
    agent.call("memory_dream", done=True)
    assert material(agent) == ""


@pytest.mark.parametrize(
    "damaged", ['{"offers":[1]}', '{"offers":[{}]}', '{"seen":[],"offers":null}', '{"seen":{"":1}}', '{"finished":3}']
)
def test_damaged_progress_is_named_and_mended(home, agent, damaged):
    agent.call("memory_capture", user="Carts live in Valkey.")
    home.write("metadata/dream-progress.json", damaged)

    assert "dream-progress.json" in str(agent.call("memory_dream")["notices"])
    assert "notices" not in agent.call("memory_dream", done=True)
    assert material(agent) == ""


def where(written):
    return {"path": written["path"], "version": written["version"]}
