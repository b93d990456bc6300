"""The long torture run, in a throwaway home. The test suite runs the same code briefly."""

import argparse
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.reliability.torture import Torture
from tests.support import Home

MAX_SMALL_DISK = 256 * 1024 * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--kills", type=int, default=200, help="of servers that run on their own")
    parser.add_argument("--resident-kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--small-disk", metavar="DIR", help="a file system of up to 256 MiB, which is filled at times")
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > MAX_SMALL_DISK:
        parser.error(f"{options.small_disk} is on a disk of over 256 MiB. Mount a small tmpfs there.")

    for title, kills, resident in (("Servers", options.kills, False), ("The resident", options.resident_kills, True)):
        if kills:
            print(title, flush=True)
            run(options, kills, resident)


def run(options: argparse.Namespace, kills: int, resident: bool) -> None:
    with tempfile.TemporaryDirectory(dir=options.small_disk) as folder:
        path = Path(folder).resolve() / "home"
        for name in [name for name in os.environ if name.startswith("DSH_")]:
            del os.environ[name]
        os.environ.update(HOME=str(path), USERPROFILE=str(path), DSH_MEMORY_SEMANTIC="off", DSH_MEMORY_RESIDENT="off")
        home, started = Home(path), time.monotonic()
        fill_disk = bool(options.small_disk) and not resident
        torture = Torture(
            home, writers=options.writers, kills=kills, seed=options.seed, fill_disk=fill_disk, resident=resident
        )
        threading.Thread(target=show_progress, args=[torture], daemon=True).start()
        counts = torture.run()
    for name, count in sorted(counts.items()):
        print(f"{count:>7,}  {name}")
    print(f"Nothing was lost, half written or left behind, in {time.monotonic() - started:.0f} s.")


def show_progress(torture: Torture) -> None:
    while not torture.over.wait(30):
        print(f"{torture.counts['kills']} of {torture.kills} kills", file=sys.stderr)


if __name__ == "__main__":
    main()
