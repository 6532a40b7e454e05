#!/usr/bin/env python3
"""Time Tiercel on a GPU, with no peer: saxpy against a copy, then each workload at several block sizes.

    python gpu.py [NAME ...] [--arch cuda] [--size large] [--block-sizes 64 128 256]

Each answer is checked against Tiercel's on the CPU, whose time is shown too.
"""

from __future__ import annotations

import argparse
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

from compare import measure
from harness import HERE, check_answer, milliseconds

import tiercel as ti


@ti.kernel
def saxpy(a: ti.f32, x: ti.types.ndarray(), y: ti.types.ndarray()):
    for i in x:
        y[i] = a * x[i] + y[i]


def gigabytes_per_second(step: Callable[[], object], size: int) -> float:
    def timed(repeats: int) -> float:
        begun = time.perf_counter()
        for _ in range(repeats):
            step()
        ti.sync()
        return (time.perf_counter() - begun) / repeats

    timed(1)
    repeats = max(1, int(0.1 / timed(1)))
    return size / min(timed(repeats) for _ in range(3)) / 1e9


def bandwidth(arch: str, size: str) -> None:
    ti.init(getattr(ti, arch), enable_fallback=False)
    sys.modules["taichi"] = ti
    n = runpy.run_path(str(HERE / "workloads" / "saxpy.py"))["SIZES"][size]
    x, y = ti.ndarray(ti.f32, n), ti.ndarray(ti.f32, n)
    copy = gigabytes_per_second(lambda: y.copy_from(x), 8 * n)
    kernel = gigabytes_per_second(lambda: saxpy(0.5, x, y), 12 * n)
    print(f"saxpy {kernel:.1f} GB/s, device-to-device copy {copy:.1f} GB/s: {kernel / copy:.0%}")


def seconds_of(name: str, size: str, arch: str, block_sizes: list[int]) -> list[float]:
    """On the CPU, and then with each block size."""
    with tempfile.TemporaryDirectory() as scratch:
        common = scratch, "tiercel", str(HERE / "workloads" / f"{name}.py"), size
        runs = [measure(*common, "cpu", "run")]
        for block_size in block_sizes:
            os.environ["TI_DEFAULT_GPU_BLOCK_DIM"] = str(block_size)
            runs.append(measure(*common, arch, "run"))
            check_answer(arch, runs[-1]["answer"], runs[0]["answer"], runs[0]["tolerance"])
    return [run["seconds"] for run in runs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in HERE.glob("workloads/*.py")))
    parser.add_argument("--arch", default="cuda")
    parser.add_argument("--size", choices=["small", "large"], default="large")
    parser.add_argument("--block-sizes", nargs="+", type=int, default=[128])
    args = parser.parse_args()
    bandwidth(args.arch, args.size)
    print(f"{'ms':20}" + "".join(f"{x:>12}" for x in ["cpu", *args.block_sizes]))
    rows = []
    for name in args.names:
        try:
            rows.append(seconds_of(name, args.size, args.arch, args.block_sizes))
            print(f"{name:20}" + "".join(f"{milliseconds(x):>12}" for x in rows[-1]), flush=True)
        except Exception as error:  # Time on a GPU may be short, so the others still run.
            print(f"{name:20}{type(error).__name__}: {error}", flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':20}" + "".join(f"{milliseconds(x):>12}" for x in means))
    return int(len(rows) < len(args.names))


if __name__ == "__main__":
    sys.exit(main())
