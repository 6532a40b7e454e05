"""Fitting a Gaussian mixture: parallel loops of only six iterations, each of which reads every sample."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "batched", {"small": 1000, "large": 100_000}, 2e-3


def build(n):
    components = 6
    rng = np.random.default_rng(7)
    centres = rng.uniform(-3, 3, (components, 3))
    samples = ti.Vector.field(3, ti.f32, shape=n)
    mean = ti.Vector.field(3, ti.f32, shape=components)
    covariance = ti.Matrix.field(3, 3, ti.f32, shape=components)
    weight = ti.field(ti.f32, shape=components)
    share = ti.field(ti.f32, shape=(components, n))
    samples.from_numpy((centres[rng.integers(0, components, n)] + rng.normal(0, 1, (n, 3))).astype(np.float32))
    mean.from_numpy((centres + rng.normal(0, 0.5, centres.shape)).astype(np.float32))
    covariance.from_numpy(np.tile(np.eye(3, dtype=np.float32), (components, 1, 1)))
    weight.fill(1 / components)

    @ti.kernel
    def expect():
        for k in range(components):
            precision = covariance[k].inverse()
            scale = weight[k] / ti.sqrt((2 * ti.math.pi) ** 3 * covariance[k].determinant())
            for i in range(n):
                d = samples[i] - mean[k]
                share[k, i] = scale * ti.exp(-0.5 * d.dot(precision @ d)) + 1e-20
        for i in range(n):
            total = 0.0
            for k in range(components):
                total += share[k, i]
            for k in range(components):
                share[k, i] /= total

    @ti.kernel
    def maximise():
        for k in range(components):
            total, centre = 0.0, ti.Vector.zero(ti.f32, 3)
            for i in range(n):
                total += share[k, i]
                centre += share[k, i] * samples[i]
            centre /= total
            spread = ti.Matrix.zero(ti.f32, 3, 3)
            for i in range(n):
                d = samples[i] - centre
                spread += share[k, i] * d.outer_product(d)
            weight[k], mean[k] = total / n, centre
            covariance[k] = spread / total + 1e-3 * ti.Matrix.identity(ti.f32, 3)

    def step():
        expect()
        maximise()

    return step, lambda: (weight.to_numpy(), mean.to_numpy(), covariance.to_numpy())
