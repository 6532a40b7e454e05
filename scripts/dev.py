#!/usr/bin/env python3
"""Sets up `.venv` with Tiercel installed in it, and runs one of the project's tasks there.

demo   run a simulation and save a picture of it
test   run the tests; further arguments go to pytest
lint   ruff, mypy and the layering check
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": [["python", "-m", "tiercel.examples.fluid"]],
    "test": [["python", "-m", "pytest", "-q", "-n", "auto"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
}


def run(tool, *arguments):
    status = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, check=False).returncode
    if status:
        sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    if not TOOLS.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    package = "." if chosen.task == "demo" else ".[dev]"
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", package)
    for command in TASKS[chosen.task]:
        run(*command, *chosen.arguments)


if __name__ == "__main__":
    main()
