"""A padded convolution layer and max pooling on ti.ndarray, with every size known only at launch."""

import numpy as np
import taichi as ti

KIND, SIZES = "compute", {"small": 8, "large": 48}


def build(n):
    batch, inputs, outputs = 2, 12, 16
    rng = np.random.default_rng(11)
    x, weights = ti.ndarray(ti.f32, (batch, inputs, n, n)), ti.ndarray(ti.f32, (outputs, inputs, 3, 3))
    y, pooled = ti.ndarray(ti.f32, (batch, outputs, n, n)), ti.ndarray(ti.f32, (batch, outputs, n // 2, n // 2))
    x.from_numpy(rng.normal(0, 1, x.shape).astype(np.float32))
    weights.from_numpy(rng.normal(0, 0.1, weights.shape).astype(np.float32))
    tensor = ti.types.ndarray(ti.f32, ndim=4)

    @ti.kernel
    def convolve(x: tensor, w: tensor, y: tensor):
        for b, o, i, j in y:
            total = 0.0
            for c in range(w.shape[1]):
                for p, q in ti.ndrange(w.shape[2], w.shape[3]):
                    row, column = i + p - w.shape[2] // 2, j + q - w.shape[3] // 2
                    if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
                        total += w[o, c, p, q] * x[b, c, row, column]
            y[b, o, i, j] = ti.max(total, 0.0)

    @ti.kernel
    def max_pool(x: tensor, y: tensor):
        for b, c, i, j in y:
            peak = -1e30
            for p, q in ti.static(ti.ndrange(2, 2)):
                peak = ti.max(peak, x[b, c, 2 * i + p, 2 * j + q])
            y[b, c, i, j] = peak

    def step():
        convolve(x, weights, y)
        max_pool(y, pooled)

    return step, pooled.to_numpy
