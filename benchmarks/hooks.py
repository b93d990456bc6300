"""A cold hook's time in a large store against a bare SDK server's start-up, and the memory that a large import takes.

python benchmarks/hooks.py [--items 100000] [--megabytes 200] [--rounds 15]
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

import psutil
from harness import BARE_SERVER, LMEMORY, TEAM, Home, append_rows, fact_row, start_up

PROMPTS = {
    "English prompt": "Why do the gateway webhooks arrive out of order?",
    "Chinese prompt": "主支付渠道连续失败的话，什么时候切到备用渠道？",
    "long prompt": " ".join(fact["text"] for fact in TEAM["facts"] if fact["text"].isascii()),
}
WORDS = [word for fact in TEAM["facts"] for word in fact["text"].split() if len(word) < 20]
chance = random.Random(1)


def sentence(words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words))


def fill(home: Home, items: int, fact_share: float) -> None:
    """A tenth of the facts are rules. Files hold 200 items each."""
    facts = int(items * fact_share)
    for start in range(0, facts, 200):
        rows = (
            fact_row(
                n,
                TEAM["facts"][n]["text"] if n < len(TEAM["facts"]) else sentence(20),
                createdAt=1_700_000_000_000 + n * 60_000,
                type="lessons" if n % 10 else "rules",
            )
            for n in range(start, start + 200)
        )
        append_rows(home.facts / f"2026-01-01.p{start}.lessons.remember.jsonl", rows)
    for start in range(facts, items, 200):
        turns = ({"role": "user", "at": "2026-01-01T09:00:00Z", "text": sentence(30)} for _ in range(200))
        append_rows(home.notes / "session" / "dialog" / f"s{start}.jsonl", turns)


def line(role: str, content: object, project: Path) -> dict[str, object]:
    place = {"uuid": str(uuid.uuid4()), "timestamp": "2026-03-05T09:00:00.000Z", "cwd": str(project)}
    return {"type": role, "message": {"role": role, "content": content}} | place


def hook_time(home: Home, payload: dict[str, str], answers: bool) -> float:
    began = time.perf_counter()
    result = home.lmemory("hook", "claude-code", "--deadline", 600, input=json.dumps(payload).encode())
    assert bool(result.stdout) == answers, result
    assert b"gave up" not in result.stderr, result
    return time.perf_counter() - began


def time_hooks(home: Home, items: int, fact_share: float, rounds: int) -> None:
    fill(home, items, fact_share)
    home.lmemory("index")
    times = defaultdict(list)
    for number in range(rounds):  # interleaved, so that other load falls on all alike
        transcript = home.path / f"{number}.jsonl"
        append_rows(transcript, [line(role, sentence(40), home.project) for role in ("user", "assistant") * 10])
        common = {"cwd": str(home.project), "session_id": str(number), "transcript_path": str(transcript)}
        times["bare SDK server"].append(start_up(home, BARE_SERVER))
        for name, prompt in PROMPTS.items():
            asked = {"hook_event_name": "UserPromptSubmit", "prompt": prompt, "session_id": f"{number} {name}"}
            times[name].append(hook_time(home, common | asked, True))
        times["session start"].append(hook_time(home, common | {"hook_event_name": "SessionStart"}, True))
        times["turn end"].append(hook_time(home, common | {"hook_event_name": "Stop"}, False))
    print(f"{items:,} items, {fact_share:.0%} of them facts; median of {rounds}")
    for name, seconds in times.items():
        ratio = statistics.median(own / bare for own, bare in zip(seconds, times["bare SDK server"], strict=True))
        print(f"  {name:<16} {statistics.median(seconds):.3f} s  {ratio:.2f} of bare")


def measure_import(home: Home, megabytes: int) -> None:
    """One transcript of nothing but dialog is the worst case: real ones are mostly tool output."""
    transcript = home.path / "large.jsonl"
    while not transcript.exists() or transcript.stat().st_size < megabytes * 1_000_000:
        append_rows(transcript, [line(role, sentence(120), home.project) for role in ("user", "assistant") * 500])
    for run in ("first", "second"):
        began, peak = time.perf_counter(), 0
        command = [LMEMORY, "import", str(transcript), "--json"]
        process = psutil.Popen(command, cwd=home.path, env=home.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        turns, seconds = json.load(process.stdout)["turns"], time.perf_counter() - began
        print(f"{run} import of {megabytes} MB: {turns:,} turns, {seconds:.1f} s, peak {peak / 1e6:.0f} MB")


def in_new_home(measure, *arguments) -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure(Home(folder, DSH_MEMORY_SEMANTIC="off", DSH_MEMORY_RESIDENT="off"), *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000, help="0 leaves the hooks out")
    parser.add_argument("--megabytes", type=int, default=200, help="0 leaves the import out")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    for fact_share in (0.1, 1.0) if options.items else ():
        in_new_home(time_hooks, options.items, fact_share, options.rounds)
    if options.megabytes:
        in_new_home(measure_import, options.megabytes)


if __name__ == "__main__":
    main()
