"""The gradient of a few steps of 3D MPM with a time axis, whose stress needs a singular value decomposition.

Taichi cannot differentiate its 3D `ti.svd`, so its users keep the factors in fields and write that gradient by hand.
Both sides run that form. With DIRECT_SVD=1, which only Tiercel can run, the scatter calls `ti.svd` itself.
"""

import os

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "autodiff", {"small": 500, "large": 20_000}, 1e-3
DIRECT = bool(os.environ.get("DIRECT_SVD"))


def build(n):
    cells, steps = 16 if n < 10_000 else 32, 4
    dt, shear, bulk = 1e-3, 20.0, 30.0
    x, v = (ti.Vector.field(3, ti.f32, (steps + 1, n), needs_grad=True) for _ in range(2))
    affine, strain, lefts, sigmas, rights = (
        ti.Matrix.field(3, 3, ti.f32, (steps + 1, n), needs_grad=True) for _ in range(5)
    )
    momentum, flow = (ti.Vector.field(3, ti.f32, (steps, cells, cells, cells), needs_grad=True) for _ in range(2))
    mass = ti.field(ti.f32, (steps, cells, cells, cells), needs_grad=True)
    loss = ti.field(ti.f32, (), needs_grad=True)
    rng = np.random.default_rng(4)
    x.from_numpy(rng.uniform(0.3, 0.7, (steps + 1, n, 3)).astype(np.float32))
    v.from_numpy(rng.normal(0, 1, (steps + 1, n, 3)).astype(np.float32))
    # Distinct singular values, since the gradient by hand divides by their differences.
    strain.from_numpy((np.diag([1.2, 1, 0.8]) + rng.normal(0, 0.02, (steps + 1, n, 3, 3))).astype(np.float32))

    @ti.func
    def stencil(p):
        corner = int(p * cells - 0.5)
        f = p * cells - corner
        return corner, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def deform(t: ti.i32):
        for p in range(n):
            strain[t + 1, p] = (ti.Matrix.identity(ti.f32, 3) + dt * affine[t, p]) @ strain[t, p]

    @ti.kernel
    def factor(t: ti.i32):
        for p in range(n):
            lefts[t, p], sigmas[t, p], rights[t, p] = ti.svd(strain[t + 1, p])

    @ti.kernel
    def factor_gradient(t: ti.i32):
        for p in range(n):
            left, s, right = lefts[t, p], sigmas[t, p], rights[t, p]
            a, b = left.transpose() @ lefts.grad[t, p], right.transpose() @ rights.grad[t, p]
            inner = ti.Matrix.zero(ti.f32, 3, 3)
            for i, j in ti.static(ti.ndrange(3, 3)):
                if ti.static(i == j):
                    inner[i, i] = sigmas.grad[t, p][i, i]
                else:
                    spin = (a[i, j] - a[j, i]) * s[j, j] + (b[i, j] - b[j, i]) * s[i, i]
                    inner[i, j] = spin / (s[j, j] ** 2 - s[i, i] ** 2)
            strain.grad[t + 1, p] += left @ inner @ right.transpose()

    decompose = ti.ad.grad_replaced(lambda t: factor(t))
    ti.ad.grad_for(decompose)(lambda t: factor_gradient(t))

    @ti.kernel
    def scatter(t: ti.i32):
        for p in range(n):
            corner, f, w = stencil(x[t, p])
            eye, deformation = ti.Matrix.identity(ti.f32, 3), strain[t + 1, p]
            left, sigma, right = lefts[t, p], sigmas[t, p], rights[t, p]
            if ti.static(DIRECT):
                left, sigma, right = ti.svd(deformation)
            volume = sigma[0, 0] * sigma[1, 1] * sigma[2, 2]
            stress = 2 * shear * (deformation - left @ right.transpose()) @ deformation.transpose()
            push = affine[t, p] - 4 * dt * cells * cells * (stress + bulk * volume * (volume - 1) * eye)
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[offset[0]][0] * w[offset[1]][1] * w[offset[2]][2]
                momentum[t, corner + offset] += weight * (v[t, p] + push @ ((offset - f) / cells))
                mass[t, corner + offset] += weight

    @ti.kernel
    def update(t: ti.i32):
        for i, j, k in ti.ndrange(cells, cells, cells):
            flow[t, i, j, k] = momentum[t, i, j, k] / (mass[t, i, j, k] + 1e-3) - ti.Vector([0, 9.8 * dt, 0])

    @ti.kernel
    def gather(t: ti.i32):
        for p in range(n):
            corner, f, w = stencil(x[t, p])
            u, c = ti.Vector.zero(ti.f32, 3), ti.Matrix.zero(ti.f32, 3, 3)
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[offset[0]][0] * w[offset[1]][1] * w[offset[2]][2]
                node = flow[t, corner + offset]
                u += weight * node
                c += 4 * cells * weight * node.outer_product(offset - f)
            v[t + 1, p], affine[t + 1, p] = u, c
            x[t + 1, p] = x[t, p] + dt * u

    @ti.kernel
    def measure():
        for p in range(n):
            loss[None] += v[steps, p].norm_sqr()

    def step():
        momentum.fill(0)
        mass.fill(0)
        with ti.ad.Tape(loss):
            for t in range(steps):
                deform(t)
                if not DIRECT:
                    decompose(t)
                scatter(t)
                update(t)
                gather(t)
            measure()

    return step, lambda: (v.grad.to_numpy()[0], strain.grad.to_numpy()[0])
