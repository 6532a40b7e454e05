"""One write of x[i] from Python."""

import taichi as ti

KIND, SIZES = "python", {"small": 16, "large": 16}


def build(n):
    x = ti.field(ti.f32, shape=n)

    def write():
        x[7] = 2.5

    return write, x.to_numpy
