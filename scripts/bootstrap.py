"""Set up a virtual environment in this checkout, then run the demo or the tests. Needs only Python and git.

usage: python scripts/bootstrap.py demo | test [pytest options] | setup
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "demo": (".", ["scripts/demo.py"]),
    "test": (".[dev]", ["-m", "pytest", "-n", "2", "-m", "not browser"]),
    "setup": (".[dev,benchmarks]", ["--version"]),
}


def main(task, options):
    package, arguments = TASKS[task]
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print("Installing into .venv ...", flush=True)
    install = ["-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", package]
    return subprocess.call([PYTHON, *install], cwd=ROOT) or subprocess.call([PYTHON, *arguments, *options], cwd=ROOT)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip can check)
        sys.exit("Python 3.11 or newer is needed.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], sys.argv[2:]))
