#!/usr/bin/env python3
"""Runs random programs against plain Python, and prints the smallest form of each that fails."""

import argparse
import faulthandler
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "gpu"))

from fuzzer.running import FAMILIES, report
from fuzzer.settings import SETTINGS

_LONGEST_SEED = 120  # Seconds, past which it counts as a hang.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--setting", choices=SETTINGS, help="by default, each program takes the next in turn")
    parser.add_argument("--most-failures", type=int, default=5)
    options = parser.parse_args()
    faulthandler.enable()
    failures = done = 0
    for seed in range(options.first, options.first + options.count):
        done += 1
        faulthandler.dump_traceback_later(_LONGEST_SEED, exit=True)
        print(f"\rseed {seed}", end=" ", file=sys.stderr)
        if found := report(options.family, seed, options.setting):
            print(found, flush=True)
            failures += 1
        if failures == options.most_failures:
            break
    print(f"{done} programs from seed {options.first} on: {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
