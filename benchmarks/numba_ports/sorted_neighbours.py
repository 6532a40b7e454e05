"""Numba has no atomics on the CPU, so one thread sorts by cell. Three cells of a row are then one range."""

import numpy as np
from numba import float32, prange

from numba_ports import parallel, serial


@serial
def sort_by_cell(points, cells):
    home, starts = np.empty(len(points), np.uint32), np.zeros(cells * cells + 1, np.int64)
    for p in range(len(points)):
        home[p] = int(points[p, 0] * float32(cells)) * cells + int(points[p, 1] * float32(cells))
        starts[home[p]] += 1
    starts = np.cumsum(starts)
    order, x, y = np.empty_like(home), np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    for p in range(len(points)):
        slot = starts[home[p]] = starts[home[p]] - 1
        order[slot], x[slot], y[slot] = p, points[p, 0], points[p, 1]
    return starts, order, x, y


@parallel
def densities(points, cells, density):
    starts, order, x, y = sort_by_cell(points, cells)
    for i in prange(cells):
        for j in range(cells):
            for p in range(starts[i * cells + j], starts[i * cells + j + 1]):
                total, px, py = float32(0), x[p], y[p]
                for row in range(max(np.int64(i) - 1, 0), min(np.int64(i) + 2, cells)):
                    first, last = starts[row * cells + max(j - 1, 0)], starts[row * cells + min(j + 2, cells)]
                    for k in range(np.uint64(first), np.uint64(last)):
                        q = np.sqrt((x[k] - px) ** 2 + (y[k] - py) ** 2) * float32(cells)
                        total += max(float32(1) - q, float32(0)) ** 4 * (float32(1) + float32(4) * q)
                density[order[p]] = total


def build(n):
    points, density = np.random.default_rng(6).uniform(0, 0.999, (n, 2)).astype(np.float32), np.zeros(n, np.float32)
    return lambda: densities(points, int((n / 8) ** 0.5), density), lambda: density
