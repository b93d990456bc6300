import json
from datetime import datetime

import pytest

from dsh_memory_mcp.base import clock
from dsh_memory_mcp.memory import Caller, Memory
from dsh_memory_mcp.provider import usage
from tests.fake_provider import Reply, provider_fixture  # noqa: F401
from tests.support import fact, jsonl

MILLION = {"inputTokens": 10**6, "outputTokens": 10**6, "cacheReadTokens": 10**6}


@pytest.fixture(autouse=True)
def in_august(monkeypatch, time_machine):
    monkeypatch.setenv("DSH_MEMORY_DREAM_TIME_ZONE", "Asia/Shanghai")
    time_machine.move_to(datetime.fromisoformat("2026-08-20T12:00+08:00").timestamp())


def call(at="2026-08-18T20:00", **fields):
    return {"ts": clock.to_ms(datetime.fromisoformat(f"{at}+08:00")), "label": "recall"} | MILLION | fields


def test_every_billed_call_is_logged_in_the_plugins_format(home, provider):
    home.write_facts(fact("The cache is flaky."))
    as_openai = {"prompt_tokens": 90, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 30}}
    provider.answer(Reply(" "), Reply(" ", usage=None), Reply({"findings": []}, usage=as_openai))
    home.report("review")
    rows = [list(json.loads(line).items())[1:] for line in (home.facts / "usage.jsonl").read_bytes().splitlines()]
    keys = ("label", "inputTokens", "outputTokens", "cacheReadTokens", "model")
    expected = [("review", 400, 50, 600, "deepseek-v4-pro"), ("review", 60, 9, 30, "deepseek-v4-pro")]
    assert rows == [list(zip(keys, row, strict=True)) for row in expected]


@pytest.mark.parametrize(
    ("row", "yuan"),
    [
        (call("2026-08-16T23:59", model="deepseek-v4-flash"), 3.02),
        (call("2026-08-17T00:00", model="deepseek-v4-flash"), 6.05),
        (call("2026-08-17T09:00"), 10.04),
        (call("2026-08-17T12:00"), 5.02),
        (call("2026-08-14T10:00"), 10.04),
        (call("2026-08-15T10:00"), 5.02),  # Saturday
        (call("2026-08-16T15:00"), 5.02),
        (call("2026-08-17T17:59", label="review"), 36.3),
        (call("2026-01-05T10:00", model="deepseek-v4-pro"), 9.025),
        (call(model="llama"), None),
    ],
)
def test_a_call_costs_what_its_period_and_hour_say(home, row, yuan):
    home.write_rows(home.facts / "usage.jsonl", [row])
    assert home.report("usage", "--days", 365)["total"]["costYuan"] == yuan


def test_the_plugins_log_is_summed_by_day_and_hour_without_a_write(home):
    home.copy_samples()
    before = home.snapshot()
    report = home.report("usage")
    assert len(report["days"]) == 14 and list(report["days"])[-1] == "2026-08-20"
    assert {day: spent["calls"] for day, spent in report["days"].items() if spent["calls"]} == {
        "2026-08-16": 2,
        "2026-08-18": 3,
    }
    assert report["labels"]["review"]["costYuan"] == pytest.approx((5200 * 4.5 + 940 * 13.5) / 1e6)
    assert home.report("usage", "--days", 3)["total"]["calls"] == 3
    assert usage.hours(Memory.open(Caller("test")), "2026-08-18")["10"].inputTokens == 2400
    home.report("pricing")
    assert home.snapshot() == before


def test_a_bad_row_is_named_and_a_file_saved_on_windows_is_read(home):
    home.write(home.facts / "usage.jsonl", "\ufeff" + jsonl([call(), {"ts": "x"}, call()]).replace("\n", "\r\n\r\n"))
    report = home.report("usage")
    assert report["total"]["calls"] == 2
    assert [notice.rpartition("usage.jsonl")[2][:3] for notice in report["notices"]] == [":3:"]


def test_an_existing_table_is_kept_and_a_model_that_it_lacks_has_the_built_in_price(home):
    home.copy_samples()
    path = home.facts / "pricing.json"
    path.write_bytes(edited := path.read_bytes().replace(b": 1.5", b": 7"))
    for model, yuan in [("deepseek-v4-flash", 11.55), ("deepseek-flash", 5.02)]:
        home.write_rows(home.facts / "usage.jsonl", [call(model=model)])
        assert home.report("usage")["total"]["costYuan"] == yuan
    home.report("pricing")
    assert path.read_bytes() == edited


def test_pricing_seeds_a_table_whose_edits_take_effect(home):
    home.report("pricing")
    path = home.facts / "pricing.json"
    table = json.loads(path.read_bytes())
    table["periods"][0]["peakWindowsBeijing"] = [[20, 21]]
    path.write_text(json.dumps(table))
    home.write_rows(home.facts / "usage.jsonl", [call()])
    assert "20-21" in home.cli("pricing").stdout
    assert home.report("usage")["total"]["costYuan"] == 10.04


@pytest.mark.parametrize("damage", [(b"0.02", b"-1"), (b"CNY", b"USD"), (b'"source"', b'"x"'), (b"}", b"")])
def test_a_damaged_table_stops_costing_and_keeps_its_bytes(home, damage):
    home.copy_samples()
    path = home.facts / "pricing.json"
    path.write_bytes(damaged := path.read_bytes().replace(*damage))
    report = home.report("usage")
    assert report["total"]["costYuan"] is None and report["total"]["calls"] == 5
    assert "pricing.json" in report["costError"]
    assert home.cli("pricing").exit_code == 1 and path.read_bytes() == damaged
