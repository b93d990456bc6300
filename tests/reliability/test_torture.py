"""Many writers at once, in one process and in several."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.reliability.torture import Torture


def test_kills_full_disks_and_a_wrecked_index_lose_nothing_acknowledged(home):
    counts = Torture(home, writers=4, kills=20, seed=2).run()

    assert counts["kills"] == 20
    assert counts["acknowledged calls"] > counts["refused calls"]


def test_killing_and_replacing_the_resident_loses_nothing_and_leaves_no_process(home):
    counts = Torture(home, writers=3, kills=6, seed=2, resident=True).run()

    assert counts["starts of twenty at once"] == counts["program replacements"] == 1
    assert counts["kills"] == 6


@pytest.mark.usefixtures("resident")
@pytest.mark.parametrize(("servers", "setting"), [(1, "off"), (2, "off"), (2, "on")])
def test_calls_sent_without_waiting_all_take_effect(home, connect, servers, setting):
    agents = [connect(stdio=True, env={"DSH_MEMORY_RESIDENT": setting}) for _ in range(servers)]
    doomed = agents[0].remember("doomed")["id"]

    with ThreadPoolExecutor(25) as pool:
        calls = [pool.submit(agents[n % servers].remember, f"fact {n}") for n in range(20)]
        calls += [pool.submit(agents[n % servers].remember, "said by all") for n in range(4)]
        assert agents[-1].call("memory-delete", id=doomed)["removed"]

    rows = [json.loads(line) for path in home.facts.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    assert sorted(row["id"] for row in rows) == sorted({call.result()["id"] for call in calls})
    assert len(rows) == 21
