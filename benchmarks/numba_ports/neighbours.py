"""Numba has no atomics on the CPU, so one thread fills the cells."""

import numpy as np
from numba import float32, prange

from numba_ports import parallel, serial


@serial
def fill_cells(points, filled, members):
    filled[:] = 0
    cells = float32(len(filled))
    for p in range(len(points)):
        i, j = np.uint32(points[p, 0] * cells), np.uint32(points[p, 1] * cells)
        members[i, j, filled[i, j]] = p
        filled[i, j] += 1


@parallel
def densities(points, filled, members, density):
    fill_cells(points, filled, members)
    cells = len(filled)
    for p in prange(len(points)):
        total, px, py = float32(0), points[p, 0], points[p, 1]
        i, j = int(px * float32(cells)), int(py * float32(cells))
        for a in range(np.uint64(max(i - 1, 0)), np.uint64(min(i + 2, cells))):
            for b in range(np.uint64(max(j - 1, 0)), np.uint64(min(j + 2, cells))):
                for k in range(filled[a, b]):
                    other = members[a, b, k]
                    q = np.sqrt((points[other, 0] - px) ** 2 + (points[other, 1] - py) ** 2) * float32(cells)
                    total += max(float32(1) - q, float32(0)) ** 4 * (float32(1) + float32(4) * q)
        density[p] = total


def build(n):
    points, density = np.random.default_rng(6).uniform(0, 0.999, (n, 2)).astype(np.float32), np.zeros(n, np.float32)
    cells = int((n / 8) ** 0.5)
    filled, members = np.zeros((cells, cells), np.uint32), np.zeros((cells, cells, 40), np.uint32)
    return lambda: densities(points, filled, members, density), lambda: density
