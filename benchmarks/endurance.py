"""How much the process grows over a long run: `python endurance.py [--launches N] [--cycles N]`. Linux only.

Exits with 1 if either part grows it by `--most` megabytes or more.
"""

import argparse
import resource
import sys
from pathlib import Path

import numpy as np

import tiercel as ti

WARM_UP = {"launches": 2000, "cycles": 30}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def launches(numbers):
    """Most take the native route; one in a hundred has a strided array, and goes through Python."""
    array = np.ones(64, np.float32)
    for number in numbers:
        total = scale(array if number % 100 else array[::2], 1.0)
    assert total in (32, 64)


@ti.kernel
def scale(array: ti.types.ndarray(), factor: float) -> float:
    total = 0.0
    for i in array:
        array[i] *= factor
        total += array[i]
    return total


def cycles(numbers):
    """Each makes a field and an ndarray, compiles a kernel that differs from all before it, and drops them."""
    for number in numbers:
        cycle(number)


def cycle(number):
    field, array = ti.field(ti.i32, shape=2**16), ti.ndarray(ti.i32, shape=2**16)

    @ti.kernel
    def fill(copy: ti.types.ndarray()):
        for i in field:
            field[i] = i + number
            copy[i] = field[i]

    fill(array)
    assert array[1000] == 1000 + number


def growth(run, count):
    warm_up = WARM_UP[run.__name__]
    run(range(warm_up))
    before = resident_megabytes()
    run(range(warm_up, warm_up + count))
    grown = resident_megabytes() - before
    print(f"{count:,} {run.__name__} grow the process by {grown:.1f} MB", flush=True)
    return grown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=10_000_000)
    parser.add_argument("--cycles", type=int, default=2000)
    parser.add_argument("--most", type=float, default=20)
    options = parser.parse_args()
    ti.init(arch=ti.cpu, offline_cache=False)
    return int(max(growth(launches, options.launches), growth(cycles, options.cycles)) >= options.most)


if __name__ == "__main__":
    sys.exit(main())
