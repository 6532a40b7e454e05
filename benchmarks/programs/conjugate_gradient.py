"""Eight conjugate-gradient iterations on a small grid: a step of fifty tiny kernels, with scalars read in Python."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "launch", {"small": 16, "large": 96}, 1e-3


def build(n):
    b, x, r, p, product = (ti.field(ti.f32, shape=(n, n)) for _ in range(5))
    total = ti.field(ti.f32, shape=())
    b.from_numpy(np.random.default_rng(8).normal(0, 1, (n, n)).astype(np.float32))

    @ti.kernel
    def start():
        for i, j in b:
            x[i, j] = 0
            r[i, j] = b[i, j]
            p[i, j] = b[i, j]

    @ti.kernel
    def apply_laplacian():
        for i, j in p:
            value = 4 * p[i, j]
            if i > 0:
                value -= p[i - 1, j]
            if i < n - 1:
                value -= p[i + 1, j]
            if j > 0:
                value -= p[i, j - 1]
            if j < n - 1:
                value -= p[i, j + 1]
            product[i, j] = value

    @ti.kernel
    def dot(u: ti.template(), v: ti.template()):
        total[None] = 0
        for cell in ti.grouped(u):
            total[None] += u[cell] * v[cell]

    @ti.kernel
    def add_scaled(out: ti.template(), u: ti.template(), scale: ti.f32, v: ti.template()):
        for cell in ti.grouped(out):
            out[cell] = u[cell] + scale * v[cell]

    def step():
        start()
        dot(r, r)
        residual = total[None]
        for _ in range(8):
            apply_laplacian()
            dot(p, product)
            alpha = residual / total[None]
            add_scaled(x, x, alpha, p)
            add_scaled(r, r, -alpha, product)
            dot(r, r)
            residual, previous = total[None], residual
            add_scaled(p, r, residual / previous, p)

    return step, lambda: (x.to_numpy(), r.to_numpy())
