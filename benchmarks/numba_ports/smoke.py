"""Every plane has a ghost border that repeats its edge, so that stencils need no clamping."""

import numpy as np
from numba import float32, prange, uint32

from numba_ports import inline, parallel, serial


@serial
def repeat_edges(plane):
    for i in range(len(plane)):
        plane[i, 0], plane[i, -1] = plane[i, 1], plane[i, -2]
    for j in range(len(plane)):
        plane[0, j], plane[-1, j] = plane[1, j], plane[-2, j]


@inline
def sample(plane, x, y):
    i, j = uint32(x), uint32(y)
    low = plane[i, j] + (plane[i + 1, j] - plane[i, j]) * (x - float32(i))
    high = plane[i, j + 1] + (plane[i + 1, j + 1] - plane[i, j + 1]) * (x - float32(i))
    return low + (high - low) * (y - float32(j))


@parallel
def advect(u, v, moved_u, moved_v, divergence):
    n = len(u) - 2
    for i in prange(n):
        for j in range(n):
            x = min(max(float32(i + 1) - float32(1.5) * u[i + 1, j + 1], float32(1)), float32(n))
            y = min(max(float32(j + 1) - float32(1.5) * v[i + 1, j + 1], float32(1)), float32(n))
            moved_u[i + 1, j + 1] = sample(u, x, y)
            moved_v[i + 1, j + 1] = sample(v, x, y)
    repeat_edges(moved_u)
    repeat_edges(moved_v)
    for i in prange(n):
        west, east, row, out = moved_u[i], moved_u[i + 2], moved_v[i + 1], divergence[i + 1]
        for j in range(n):
            out[j + 1] = float32(0.5) * (east[j + 1] - west[j + 1] + row[j + 2] - row[j])


@parallel
def sweep(old, new, divergence):
    n = len(old) - 2
    for i in prange(n):
        west, row, east, source, out = old[i], old[i + 1], old[i + 2], divergence[i + 1], new[i + 1]
        for j in range(n):
            out[j + 1] = float32(0.25) * (west[j + 1] + east[j + 1] + row[j] + row[j + 2] - source[j + 1])
    repeat_edges(new)


@parallel
def project(u, v, moved_u, moved_v, pressure):
    n = len(u) - 2
    for i in prange(n):
        west, row, east = pressure[i], pressure[i + 1], pressure[i + 2]
        for j in range(n):
            u[i + 1, j + 1] = moved_u[i + 1, j + 1] - float32(0.5) * (east[j + 1] - west[j + 1])
        for j in range(n):
            v[i + 1, j + 1] = moved_v[i + 1, j + 1] - float32(0.5) * (row[j + 2] - row[j])


@serial
def advance(u, v, moved_u, moved_v, pressure, scratch, divergence):
    advect(u, v, moved_u, moved_v, divergence)
    for _ in range(10):
        sweep(pressure, scratch, divergence)
        sweep(scratch, pressure, divergence)
    project(u, v, moved_u, moved_v, pressure)


def build(n):
    planes = tuple(np.zeros((7, n + 2, n + 2), np.float32))
    u, v, _, _, pressure, _, _ = (plane[1:-1, 1:-1] for plane in planes)
    x, y = np.meshgrid(*[np.linspace(0, 12, n, dtype=np.float32)] * 2, indexing="ij")
    u[:], v[:] = np.sin(y) + np.cos(x), np.cos(x + y)
    return lambda: advance(*planes), lambda: (np.stack([u, v], axis=-1), pressure)
