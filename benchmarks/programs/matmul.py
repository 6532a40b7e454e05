"""A matrix product as first written: one sum for each entry, with no tiling."""

import numpy as np
import taichi as ti

KIND, SIZES = "compute", {"small": 32, "large": 300}


def build(n):
    a, b, c = (ti.field(ti.f32, shape=(n, n)) for _ in range(3))
    rng = np.random.default_rng(10)
    a.from_numpy(rng.normal(0, 1, (n, n)).astype(np.float32))
    b.from_numpy(rng.normal(0, 1, (n, n)).astype(np.float32))

    @ti.kernel
    def multiply():
        for i, j in c:
            total = 0.0
            for k in range(n):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    return multiply, c.to_numpy
