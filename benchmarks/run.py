#!/usr/bin/env python3
"""Run the benchmark suite, print its tables, and save them as JSON and as bar charts.

    python run.py [PART[:NAME,NAME...] ...] [--against taichi quadrants] [--rounds 3] [--out FOLDER]

With no PART, all of them run. Each replaces its own entry in FOLDER/results.json and keeps the
others. FOLDER/PART.svg charts one part, and FOLDER/results.svg every part saved so far.
"""

from __future__ import annotations

import argparse
import datetime
import json
import os
import platform
import shlex
import sys
from pathlib import Path

import chart
import compare
import taichi_examples
from harness import HERE

WORKLOADS, PROGRAMS, LATENCY = (os.path.relpath(HERE / name) for name in ("workloads", "programs", "latency"))
PARTS = {  # title, script, and its arguments
    "large": ("Workloads, large inputs", compare, []),
    "small": ("Workloads, small inputs", compare, ["--size", "small"]),
    "cold": ("First step, nothing cached", compare, ["--measure", "cold"]),
    "warm": ("Import and first step, cached", compare, ["--measure", "warm"]),
    "programs": ("Programs in everyday styles", compare, ["--folder", PROGRAMS]),
    "numba": ("Workloads ported to Numba", compare, ["--against", "numba", "--folder", WORKLOADS, PROGRAMS]),
    "examples": ("Taichi's own examples, one frame", taichi_examples, []),
    "latency": ("One call from Python", compare, ["--folder", LATENCY]),
}


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{models[0] if models else platform.processor() or platform.machine()}, {cores} logical cores"


def run_part(part: str, names: list[str], common: list[str]) -> dict:
    title, script, own = PARTS[part]
    argv = [*names, *common, *own]  # a part's own options come last, and so win
    print(f"\n== {title}", flush=True)
    return script.compare(argv) | {
        "title": title,
        "command": shlex.join([Path(script.__file__).name, *argv]),
        "machine": machine(),
        "python": platform.python_version(),
        "date": datetime.date.today().isoformat(),
    }


def save(part: str, table: dict, folder: Path) -> None:
    path = folder / "results.json"
    results = (json.loads(path.read_text()) if path.exists() else {}) | {part: table}
    path.write_text(json.dumps(results, indent=1) + "\n")
    (folder / f"{part}.svg").write_text(chart.draw([table]), "utf-8")
    (folder / "results.svg").write_text(chart.draw([results[name] for name in PARTS if name in results]), "utf-8")


def main() -> int:
    listing = "parts:\n" + "\n".join(f"  {part:10}{title}" for part, (title, _, _) in PARTS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--against", nargs="+", default=["taichi"], choices=["taichi", "quadrants"])
    parser.add_argument("--rounds", default="3")
    parser.add_argument("--out", type=Path, default=HERE.parent / "build" / "benchmarks")
    args = parser.parse_args()
    chosen = {part: names.replace(",", " ").split() for part, _, names in (p.partition(":") for p in args.parts)}
    if unknown := [part for part in chosen if part not in PARTS]:
        parser.error(f"no part is named {', '.join(unknown)}; choose from {', '.join(PARTS)}")

    args.out.mkdir(parents=True, exist_ok=True)
    passed = True
    for part, names in chosen.items():
        peers = ["taichi"] if part == "examples" else args.against  # the examples import Taichi's inner modules
        table = run_part(part, names, ["--rounds", args.rounds, "--against", *peers])
        save(part, table, args.out)
        passed &= table["passed"]
    print(f"\nSaved results.json and the charts in {args.out}")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
