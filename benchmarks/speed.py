"""Speed and memory over stdio, as ratios to baselines in the same run.

python benchmarks/speed.py [--baseline CHECKOUT] [--sizes 1000 100000 1000000] [--keep FOLDER] [--reme COMMAND]
"""

import argparse
import json
import random
import re
import sys
import sysconfig
import tempfile
import time
import tomllib
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles

from harness import BARE_SERVER, Home, Server, append_rows, fact_row, seconds, start_up, write_text
from rivals import Baseline, ReMe

SEARCHES, WRITES, STARTS = 200, 40, 7
TURNS_IN_A_DIALOG, FACTS_IN_A_FILE = 100, 400
PROSE = re.compile(r"(?<![\w,] )\b[A-Z][a-z]* (?:[\w'`(),/-]+ ){5,30}[\w`)]+\.(?= )")


class Language:
    """Real sentences: those in the docstrings, comments and documents of this Python and its packages."""

    def __init__(self, cache):
        if not cache.exists():
            folders = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")}
            paths = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".md", ".rst")]
            texts = (" ".join(path.read_text("utf-8", "replace").replace("#", " ").split()) for path in paths)
            write_text(cache, "\n".join(sorted({each for text in texts for each in PROSE.findall(text)})))
        sentences = cache.read_text("utf-8").split("\n")
        self._chance = random.Random(1)
        self._chance.shuffle(sentences)
        # No store holds the questions, so none is a match of rare words alone.
        self.questions = [" ".join(each.split()[:12]) for each in sentences[:SEARCHES]]
        self.sentences = sentences[SEARCHES:]

    def text(self):
        return " ".join(self._chance.choices(self.sentences, k=2))[:300]


def fill(home, size, language):
    """Half facts, 45% dialog turns and 5% note files, spread over a year."""
    if home.facts.exists():
        return
    for first in range(0, size, 2 * FACTS_IN_A_FILE):
        rows = defaultdict(list)
        for number in range(first, min(first + 2 * FACTS_IN_A_FILE, size)):
            moment, text = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=365 * number / size), language.text()
            if number % 20 == 0:
                write_text(home.notes / f"digest/wiki/topic-{number}.md", text + "\n")
            elif number % 2:
                file = home.facts / f"{moment:%Y-%m}-01.part{first}.lessons.remember.jsonl"
                rows[file].append(fact_row(number, text, createdAt=int(moment.timestamp() * 1000)))
            else:
                turn = {"role": "assistant" if number % 4 else "user", "at": moment.isoformat(), "text": text}
                rows[home.notes / f"session/dialog/{number // (2 * TURNS_IN_A_DIALOG)}.jsonl"].append(turn)
        for file, lines in rows.items():
            append_rows(file, lines)


def server_of(checkout):
    """The command that runs another version's server."""
    script = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]["dsh-memory-mcp"]
    module, function = script.split(":")
    source = str(checkout.resolve() / "src")
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {source!r}); import {module} as m; m.{function}()"]


def by_keywords(folder, sizes, baseline, language):
    """All servers take turns at each question, so that they meet the same load."""
    homes = {size: Home(folder / str(size), DSH_MEMORY_SEMANTIC="off") for size in sizes}
    figures = {size: {} for size in sizes}
    for size, home in homes.items():
        is_new = not (home.path / ".dsh" / "cache").exists()
        fill(home, size, language)
        taken = seconds(home.lmemory, "index")
        figures[size]["index words, ms per item"] = 1000 * taken / size if is_new else None
    with ExitStack() as stack:
        for home in homes.values():
            stack.callback(home.lmemory, "stop")
        servers = {size: stack.enter_context(Server(home)) for size, home in homes.items()}
        if baseline:
            home = Home(folder / f"baseline-{sizes[0]}", DSH_MEMORY_SEMANTIC="off")
            fill(home, sizes[0], Language(folder / "sentences.txt"))
            servers["baseline"] = stack.enter_context(Server(home, server_of(baseline)))
        for pause in (5, 0):  # in which a new server prepares
            for server in servers.values():
                server.call("memory_search", query="warm-up")
            time.sleep(pause)
        times, floor = {name: [] for name in servers}, []
        for question in language.questions:
            for name, server in servers.items():
                times[name].append(1000 * seconds(server.call, "memory_search", query=question))
            # The call, the settings, the project and the look for edits: what no ranking can save.
            floor.append(1000 * seconds(servers[sizes[0]].call, "memory_search", query="qzxqzx"))
        lookups = {size: [] for size in sizes}
        for number in range(1, min(sizes[0], 2 * SEARCHES), 2):
            for size in sizes:
                lookups[size].append(seconds(servers[size].call, "memory-find", id=fact_row(number, "")["id"]))
    first = times[sizes[0]]
    for size in sizes:
        figures[size] |= {
            "keyword search, ms": median(times[size]),
            "its 90th percentile, ms": ninetieth(times[size]),
            "keyword search / its time at the first size": median(times[size]) / median(first),
            "90th percentile / that at the first size": ninetieth(times[size]) / ninetieth(first),
            "a fact by id / its time at the first size": median(lookups[size]) / median(lookups[sizes[0]]),
        }
    if baseline:
        figures[sizes[0]]["keyword search / the baseline's"] = median(first) / median(times["baseline"])
        figures[sizes[0]]["a search that matches nothing / the same"] = median(floor) / median(times["baseline"])
    return figures


def with_meaning(folder, size, reme, language):
    """In one process with its model, and on a store of its own, since this writes."""
    home = Home(folder / f"meaning-{size}", DSH_MEMORY_RESIDENT="off")
    is_new = not home.facts.exists()
    fill(home, size, language)
    Home(home.path, DSH_MEMORY_SEMANTIC="off", DSH_MEMORY_RESIDENT="off").lmemory("index")
    taken = seconds(home.lmemory, "index")
    figures = {"index vectors, ms per item": 1000 * taken / size if is_new else None}

    starts = [(start_up(home, BARE_SERVER), start_up(home)) for _ in range(STARTS)]
    figures["start-up / bare SDK server"] = median(ours / bare for bare, ours in starts)

    texts = [language.text() for _ in range(size)]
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
            for each in language.questions
        ]
        bare, search = (median(times) for times in zip(*pairs, strict=True))
        figures |= {
            "rank-bm25 scoring, ms": 1000 * bare,
            "search with meaning, ms": 1000 * search,
            "search with meaning / rank-bm25": search / bare,
        }
        facts = [{"entry": f"{language.text()[:250]} {time.time()}", "cues": cues} for cues in language.questions]
        figures["remember, ms"] = 1000 * median(
            seconds(server.call, "remember", type="lessons", layer="user", **each) for each in facts[:WRITES]
        )
        figures["with model and vectors, MB"] = server.megabytes()
        figures["of which the server itself, MB"] = server.megabytes(children=False)

    if reme:
        with ReMe(home, reme, texts) as peer:
            times = [seconds(peer.search, each, 5) for each in language.questions]
            figures["ReMe: search / rank-bm25"] = median(times) / bare
            figures["ReMe: start-up / bare SDK server"] = peer.start_up / median(bare for bare, _ in starts)
            figures["ReMe: MB"] = peer.megabytes()
    return figures


def ninetieth(times):
    return quantiles(times, n=10)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--baseline", type=Path, help="a checkout of another version, to time at the first size")
    parser.add_argument("--meaning-up-to", type=int, default=10_000, help="the largest store that gets vectors")
    parser.add_argument("--reme", help="the reme command, installed from reme-ai[as] in an environment of its own")
    parser.add_argument(
        "--keep", type=Path, help="build the stores here, or reuse them; their indexing is then not timed"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch)
        language = Language(folder / "sentences.txt")
        columns = by_keywords(folder, options.sizes, options.baseline, language)
        for size in options.sizes:
            if size <= options.meaning_up_to:
                columns[size] |= with_meaning(folder, size, options.reme, language)
    print(f"Each item is two of {len(language.sentences):,} sentences.\n")
    print("| Items |", " | ".join(f"{size:,}" for size in columns), "|\n|" + "---|" * (len(columns) + 1))
    for name in columns[options.sizes[0]]:
        values = (figures.get(name) for figures in columns.values())
        print(
            f"| {name} |",
            " | ".join("" if value is None else f"{value:,.{2 if value < 10 else 0}f}" for value in values),
            "|",
        )


if __name__ == "__main__":
    main()
