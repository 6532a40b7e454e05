"""Two threads against one, and what a step loses when another process keeps a core busy. It needs Linux.

The process keeps to two cores. A time is the mean over a third of a second, the best of three.
"""

import importlib
import os
import subprocess
import sys
import time

import tiercel as ti

ti.dropin.install()
COMPUTE = ["mandelbrot", "nbody", "option_prices", "path_trace", "ray_march", "svd3"]
OTHERS = ["heat3d", "mpm", "smoke"]


def step_time(name, threads):
    ti.init(cpu_max_num_threads=threads)
    workload = importlib.import_module(f"workloads.{name}")
    step, _ = workload.build(workload.SIZES["large"])
    step()
    means = []
    for _ in range(3):
        start, count = time.perf_counter(), 0
        while time.perf_counter() < start + 1 / 3:
            step()
            count += 1
        means.append((time.perf_counter() - start) / count)
    return 1e3 * min(means)


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(f"{'ms':16}{'1 thread':>10}{'2 threads':>10}{'gain':>8}{'busy core':>12}{'loss':>8}")
    for name in COMPUTE + OTHERS:
        one, two = step_time(name, 1), step_time(name, 2)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                crowded = step_time(name, 2)
            finally:
                rival.kill()
        print(f"{name:16}{one:10.3f}{two:10.3f}{one / two:8.2f}{crowded:12.3f}{crowded / two:8.2f}")


if __name__ == "__main__":
    main()
