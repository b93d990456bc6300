"""What importing and indexing a folder of Markdown costs, and what ten times as many files cost.

python benchmarks/documents.py FOLDER...
"""

import argparse
import json
import tempfile
from pathlib import Path

import psutil
from harness import Home

STEPS = ("import", "second import", "index")


def measured(home, *arguments):
    """A command's report and its processor time."""
    before = psutil.Process().cpu_times()
    report = json.loads(home.lmemory(*arguments, "--json").stdout)
    after = psutil.Process().cpu_times()
    return report, after.children_user + after.children_system - before.children_user - before.children_system


def seconds_for(texts, copies):
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder, DSH_MEMORY_SEMANTIC="off", DSH_MEMORY_RESIDENT="off")
        documents = home.path / "documents"
        for copy in range(copies):
            (documents / str(copy)).mkdir(parents=True)
            for number, text in enumerate(texts):
                (documents / str(copy) / f"{number}.md").write_bytes(text + f"\ncopy {copy}\n".encode())
        (first, importing), (second, again) = (measured(home, "import", documents) for _ in range(2))
        assert (first["notes"], second["notes"]) == (copies * len(texts), 0), (first, second)
        return importing, again, measured(home, "index")[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    found = (file for folder in parser.parse_args().folders for file in sorted(folder.rglob("*.md")))
    texts = [file.read_bytes() for file in found if file.is_file() and file.stat().st_size]
    print(f"{len(texts):,} files, {sum(map(len, texts)) / 1e6:.1f} MB, and ten times as many")
    for step, once, tenfold in zip(STEPS, seconds_for(texts, 1), seconds_for(texts, 10), strict=True):
        print(f"{step:<14} {once:6.2f} s {tenfold:6.2f} s {tenfold / once:5.1f}")


if __name__ == "__main__":
    main()
