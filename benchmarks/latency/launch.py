"""One call of a kernel with a scalar and two small NumPy arrays."""

import functools

import numpy as np
import taichi as ti

KIND, SIZES = "launch", {"small": 16, "large": 16}


def build(n):
    x, y = np.arange(n, dtype=np.float32), np.zeros(n, np.float32)

    @ti.kernel
    def shift(by: ti.f32, source: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in source:
            out[i] = source[i] + by

    return functools.partial(shift, 0.5, x, y), y.copy
