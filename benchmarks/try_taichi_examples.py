#!/usr/bin/env python3
"""Run every example that ships with Taichi under `tiercel run --frames 10`, on the CPU, and count those that work.

    python try_taichi_examples.py [NAME ...] [--pictures FOLDER]

A NAME is any part of a path. Each script runs unmodified, off screen, in a temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from taichi_examples import installed_examples

LEFT_OUT = {"patterns": "is a library", "taichi_ngp": "downloads a model"}
LENIENT = ("eulerfluid2d", "diff_sph", "differential_evolution")  # They index outside their fields.
SECONDS = 900


def failure_of(script: Path, picture: Path | None) -> str | None:
    """The last line of its error, if it has one."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
    environment |= {
        "TI_ARCH": "cpu",
        "MPLBACKEND": "agg",
        "TI_CHECK_OUT_OF_BOUND": str(int(script.stem not in LENIENT)),
    }
    command = [sys.executable, "-m", "tiercel", "run", "--frames", "10", "--record", picture or "last.png", script]
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            return f"still running after {SECONDS} s"
    errors = [line for line in done.stderr.splitlines() if "Error" in line and not line.startswith(" ")]
    return (errors or [f"exit status {done.returncode}"])[-1] if done.returncode else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[""], metavar="NAME")
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="keep the last frame of each there")
    chosen, folder, worked = parser.parse_args(), installed_examples(), []
    if chosen.pictures:
        chosen.pictures.mkdir(parents=True, exist_ok=True)
    for script in sorted(folder.rglob("*.py")):
        name = script.relative_to(folder).with_suffix("").as_posix()
        if not any(part in name for part in chosen.names):
            continue
        if script.stem in LEFT_OUT:
            print(f"{name:48} left out: it {LEFT_OUT[script.stem]}")
            continue
        failure = failure_of(script, chosen.pictures and chosen.pictures.absolute() / f"{name.replace('/', '-')}.png")
        worked.append(failure is None)
        note = " (with TI_CHECK_OUT_OF_BOUND=0)" * (script.stem in LENIENT)
        print(f"{name:48} {failure or 'runs'}{note}", flush=True)
    print(f"{sum(worked)} of {len(worked)} run")
    return not all(worked)


if __name__ == "__main__":
    sys.exit(main())
