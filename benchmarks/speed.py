"""Speed and memory over stdio, as ratios to baselines in the same run.

python benchmarks/speed.py [--sizes 1000 10000 100000] [--reme COMMAND] [--keep FOLDER]
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from statistics import median

from harness import BARE_SERVER, TEAM, Home, Server, append_rows, fact_row, seconds, start_up, write_text
from rivals import Baseline, ReMe

SEARCHES, WRITES, STARTS = 100, 40, 7
PEER_UP_TO = 10_000  # ReMe needs a file for each item


class Language:
    """Made-up text with the word frequencies of real text: the sample's words first, then a long tail."""

    def __init__(self):
        self._chance = random.Random(1)
        sample = " ".join(fact["text"] for fact in TEAM["facts"])
        real = [word for word, _ in Counter(Baseline.words(sample)).most_common()]
        syllables = re.findall("..", "badekifolumanepirosutavezo")
        self._words = real + ["".join(self._chance.choices(syllables, k=4)) for _ in range(30_000)]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def sentence(self, length):
        return " ".join(self._chance.choices(self._words, cum_weights=self._weights, k=length))


def fill(home, size, language):
    """Half facts, 45% dialog turns and 5% note files, spread over a year. Returns their texts."""
    texts = [language.sentence(20) for _ in range(size)]
    if home.facts.exists():
        return texts
    for number, text in enumerate(texts):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=365 * number / size)
        if number % 20 == 0:
            write_text(home.notes / f"digest/wiki/topic-{number}.md", text + "\n")
        elif number % 2:
            row = fact_row(number, text, createdAt=int(moment.timestamp() * 1000))
            append_rows(home.facts / f"2026-{moment:%m}-{moment.day // 7 + 1:02}.lessons.remember.jsonl", [row])
        else:
            turn = {"role": "user", "at": moment.isoformat(), "text": text}
            append_rows(home.notes / f"session/dialog/{number // 200}.jsonl", [turn])
    return texts


def measure(home, size, reme):
    language = Language()
    texts = fill(home, size, language)
    questions = [language.sentence(9) for _ in range(SEARCHES)]
    figures = {}
    words_only = Home(home.path, DSH_MEMORY_SEMANTIC="off")
    figures["index words, ms per item"] = 1000 * seconds(words_only.lmemory, "index") / size
    figures["index vectors, ms per item"] = 1000 * seconds(home.lmemory, "index") / size

    starts = [(start_up(home, BARE_SERVER), start_up(home)) for _ in range(STARTS)]
    figures["start-up / bare SDK server"] = median(ours / bare for bare, ours in starts)

    baseline = Baseline(texts)
    with Server(home) as server:
        figures["tools/list, characters"] = len(json.dumps(server.tools))
        time.sleep(3)
        figures["idle, MB"] = server.megabytes()
        server.call("memory_search", query="warm-up")
        pairs = [
            (
                seconds(baseline.scorer.get_scores, baseline.words(each)),
                seconds(server.call, "memory_search", query=each),
            )
            for each in questions
        ]
        bare, search = (median(times) for times in zip(*pairs, strict=True))
        figures |= {
            "rank-bm25 scoring, ms": 1000 * bare,
            "search, ms": 1000 * search,
            "search / rank-bm25": search / bare,
        }
        facts = [
            {"entry": f"{language.sentence(20)} {time.time()}", "cues": language.sentence(8)} for _ in range(WRITES)
        ]
        figures["remember, ms"] = 1000 * median(
            seconds(server.call, "remember", type="lessons", layer="user", **each) for each in facts
        )
        figures["with model and vectors, MB"] = server.megabytes()
        figures["of which the server itself, MB"] = server.megabytes(children=False)

    if reme and size <= PEER_UP_TO:
        with ReMe(home, reme, texts) as peer:
            figures["ReMe: search / rank-bm25"] = median(seconds(peer.search, each, 5) for each in questions) / bare
            figures["ReMe: start-up / bare SDK server"] = peer.start_up / median(bare for bare, _ in starts)
            figures["ReMe: MB"] = peer.megabytes()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--reme", help="the reme command, installed from reme-ai[as] in an environment of its own")
    parser.add_argument(
        "--keep", type=Path, help="build the stores here, or reuse them; their indexing is then not timed"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        columns = [
            measure(Home(Path(options.keep or scratch, str(size))), size, options.reme) for size in options.sizes
        ]
    for figures in columns:
        figures["remember / its time at the first size"] = figures["remember, ms"] / columns[0]["remember, ms"]
    print("| Items |", " | ".join(f"{size:,}" for size in options.sizes), "|\n|" + "---|" * (len(columns) + 1))
    for name in columns[0]:
        values = (figures.get(name) for figures in columns)
        print(
            f"| {name} |",
            " | ".join("" if value is None else f"{value:,.{2 if value < 10 else 0}f}" for value in values),
            "|",
        )


if __name__ == "__main__":
    main()
