#!/usr/bin/env python3
"""Time a heat equation on split fields against one process on one thread, and check that the bits are the same.

mpiexec -n 2 python heat_on_ranks.py
"""

import time

import numpy as np

import tiercel as ti


@ti.kernel
def step(u: ti.template(), v: ti.template()):
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        v[i, j] = u[i, j] + 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])


def run(u, v, pairs):
    u.from_numpy(np.random.default_rng(0).random(u.shape, np.float32))
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(pairs):
            step(u, v), step(v, u)
        times.append((time.perf_counter() - start) / (2 * pairs))
    return 1e6 * min(times), u.to_numpy()


ti.init(ti.cpu, cpu_max_num_threads=1)
for n, pairs in (128, 200), (1024, 50), (4096, 5):
    grid = ti.distributed.Grid((n, n))
    split, answer = run(grid.field(ti.f32), grid.field(ti.f32), pairs)
    if grid.rank == 0:
        whole, expected = run(ti.field(ti.f32, (n, n)), ti.field(ti.f32, (n, n)), pairs)
        verdict = "the same bits" if np.array_equal(answer, expected) else "DIFFERENT"
        print(f"{n:5} x {n:<5} {grid.size} ranks {split:7.1f} us a step  one process {whole:7.1f} us  {verdict}")
