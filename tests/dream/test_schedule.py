import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.dream import schedule

NEW_YORK = ZoneInfo("America/New_York")


def is_announced(agent):
    return schedule.ANNOUNCEMENT in agent.call("memory-find").get("notices", [])


def test_enable_and_disable_flip_the_switch_where_the_plugin_reads_it(home, agent):
    with time_machine.travel("2026-03-05T00:00:00+00:00"):
        on = agent.call("memory_schedule", action="enable", cron="30 22 * * *", time_zone="Asia/Shanghai")
    assert (on["enabled"], on["next"], on["pending"]) == (True, "2026-03-05T22:30:00+08:00", 0)
    stored = json.loads((home.notes / "metadata/settings.json").read_bytes())
    assert stored == {"dreamEnabled": True, "dreamCron": "30 22 * * *", "dreamTimeZone": "Asia/Shanghai"}

    off = agent.call("memory_schedule", action="disable")
    assert (off["enabled"], off["next"], off["cron"], off["pending"]) == (False, None, "30 22 * * *", 0)


def test_missed_runs_are_queued_once_however_many_servers_run(home, connect):
    with time_machine.travel("2020-01-01T00:00:00+00:00"):
        connect().call("memory_schedule", action="enable")
    servers = [connect(stdio=True) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda server: server.call("memory_schedule"), servers))
    assert [(reply["pending"], len(reply["runs"])) for reply in replies] == [(1, 1)] * 3
    assert len(list((home.notes / "metadata/dream-queue").iterdir())) == 1


def test_a_due_run_is_announced_until_a_dream_finishes(agent):
    with time_machine.travel("2026-03-05T00:00:00+00:00") as now:
        agent.call("memory_schedule", action="enable", cron="0 23 * * *", time_zone="UTC")
        assert not is_announced(agent)
        now.move_to("2026-03-05T23:00:01+00:00")
        assert is_announced(agent)
        agent.call("memory_dream")
        assert is_announced(agent)
        agent.call("memory_dream", done=True)
        assert not is_announced(agent)
        assert agent.call("memory_schedule")["next"] == "2026-03-06T23:00:00+00:00"


def test_run_now_hands_over_the_material_and_records_no_run(home, agent):
    home.write("daily/2026-03-05.md", "Moved carts to Valkey.")
    reply = agent.call("memory_schedule", action="run_now")
    assert reply["dream"]["material"][0]["text"] == "Moved carts to Valkey.\n"
    assert reply["runs"] == []


@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *"])
@pytest.mark.parametrize(("month", "first_day"), [(3, 7), (11, 1)])
def test_a_daily_run_happens_once_a_day_across_clock_changes(cron, month, first_day):
    now = clock.to_ms(datetime(2026, month, first_day, tzinfo=NEW_YORK))
    due, days = schedule.next_run(cron, now, NEW_YORK), []
    for moment in range(now, now + 3 * clock.DAY - 7_200_000, 600_000):
        if due <= moment:
            days.append(clock.local(moment, NEW_YORK).day)
            due = schedule.next_run(cron, moment, NEW_YORK)
    assert days == [first_day, first_day + 1, first_day + 2]
