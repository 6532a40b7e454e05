"""Power iteration on a sparse matrix in compressed rows of uneven length."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "memory", {"small": 500, "large": 200_000}, 1e-3


def build(n):
    rng = np.random.default_rng(12)
    lengths = 3 + rng.geometric(1 / 12, n)
    rows = np.repeat(np.arange(n), lengths)
    starts, columns = ti.field(ti.i32, shape=n + 1), ti.field(ti.i32, shape=len(rows))
    values = ti.field(ti.f32, shape=len(rows))
    x, y = ti.field(ti.f32, shape=n), ti.field(ti.f32, shape=n)
    starts.from_numpy(np.cumsum([0, *lengths], dtype=np.int32))
    columns.from_numpy((rows + rng.integers(-2000, 2000, len(rows))).astype(np.int32) % n)
    values.from_numpy(rng.random(len(rows), dtype=np.float32))
    x.fill(1)

    @ti.kernel
    def multiply():
        for i in range(n):
            y[i] = 0
            for k in range(starts[i], starts[i + 1]):
                y[i] += values[k] * x[columns[k]]

    @ti.kernel
    def normalise():
        squares = 0.0
        for i in y:
            squares += y[i] ** 2
        for i in x:
            x[i] = y[i] / ti.sqrt(squares)

    def step():
        multiply()
        normalise()

    return step, x.to_numpy
