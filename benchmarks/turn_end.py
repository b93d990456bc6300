"""What ending a turn costs in sessions of growing length, as a ratio to the shortest.

python benchmarks/turn_end.py [--turns 10 2000 20000] [--rounds 15]
"""

import argparse
import json
import statistics
import tempfile
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import psutil
from harness import Home, append_rows


def exchange(home, number, at):
    place = {"cwd": str(home.project), "timestamp": at.isoformat()}
    said = {"user": f"Why does job {number} retry its upload?", "assistant": f"Job {number} times out. " * 20}
    return [
        {"type": role, "uuid": str(uuid.uuid4()), "message": {"role": role, "content": text}} | place
        for role, text in said.items()
    ]


def end_turn(home, session, rows):
    """The processor time of the hook, which does all the work itself."""
    transcript = home.path / f"{session}.jsonl"
    append_rows(transcript, rows)
    given = {"hook_event_name": "Stop", "session_id": session, "transcript_path": str(transcript)}
    before = psutil.Process().cpu_times()
    result = home.lmemory("hook", "claude-code", "--deadline", 600, input=json.dumps(given).encode())
    assert b"gave up" not in result.stderr, result
    after = psutil.Process().cpu_times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[10, 2000, 20_000])
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home, seconds = Home(folder, DSH_MEMORY_SEMANTIC="off", DSH_MEMORY_RESIDENT="off"), defaultdict(list)
        for turns in options.turns:
            began = datetime.now(UTC) - timedelta(seconds=turns)
            past = (exchange(home, number, began + timedelta(seconds=number)) for number in range(turns // 2))
            end_turn(home, str(turns), [row for rows in past for row in rows])
        for number in range(options.rounds):  # interleaved, so that other load falls on all alike
            for turns in options.turns:
                seconds[turns].append(end_turn(home, str(turns), exchange(home, number, datetime.now(UTC))))
        stored = sum(len(file.read_bytes().splitlines()) for file in home.notes.glob("session/dialog/*.jsonl"))
        assert stored == sum(turns // 2 * 2 + 2 * options.rounds for turns in options.turns), stored
    shortest = statistics.median(seconds[min(seconds)])
    for turns, times in seconds.items():
        print(f"{turns:>7,} turns  {statistics.median(times):.3f} s  {statistics.median(times) / shortest:.2f}")


if __name__ == "__main__":
    main()
