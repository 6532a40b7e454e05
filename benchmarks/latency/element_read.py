"""One read of x[i] from Python."""

import numpy as np
import taichi as ti

KIND, SIZES = "python", {"small": 16, "large": 16}


def build(n):
    x = ti.field(ti.f32, shape=n)
    x.from_numpy(np.arange(n, dtype=np.float32))

    def read():
        return x[7]

    return read, read
