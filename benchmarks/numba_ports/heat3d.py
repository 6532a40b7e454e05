import numpy as np
from numba import float32, prange

from numba_ports import parallel


@parallel
def diffuse(old, new):
    inner = len(old) - 2
    for i in prange(inner):
        for j in range(inner):
            row, out = old[i + 1, j + 1], new[i + 1, j + 1]
            west, east, south, north = old[i, j + 1], old[i + 2, j + 1], old[i + 1, j], old[i + 1, j + 2]
            for k in range(inner):
                around = west[k + 1] + east[k + 1] + south[k + 1] + north[k + 1] + row[k] + row[k + 2]
                out[k + 1] = float32(0.4) * row[k + 1] + float32(0.1) * around


def build(n):
    a = np.random.default_rng(7).random((n, n, n), dtype=np.float32)
    b = np.zeros_like(a)

    def step():
        diffuse(a, b)
        diffuse(b, a)

    return step, lambda: a
