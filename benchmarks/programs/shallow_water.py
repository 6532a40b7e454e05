"""Finite volumes with HLL fluxes, in f64 throughout, with the time step found by an atomic minimum."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "stencil", {"small": 32, "large": 400}, 1e-10
OPTIONS = {"default_fp": ti.f64}


def build(n):
    g, dx = 9.81, 1 / n
    state, flux_x, flux_y = (ti.Vector.field(3, float, shape=(n + 2, n + 2)) for _ in range(3))
    dt = ti.field(float, shape=())
    u, w = np.meshgrid(*[np.linspace(-1, 1, n + 2)] * 2, indexing="ij")
    state.from_numpy(np.stack([1 + np.exp(-8 * (u * u + w * w)), 0.2 * w, -0.2 * u], axis=-1))

    @ti.func
    def physical_flux(q, axis: ti.template()):
        f = q * q[axis] / q[0]
        f[axis] += 0.5 * g * q[0] ** 2
        return f

    @ti.func
    def hll(left, right, axis: ti.template()):
        ul, ur = left[axis] / left[0], right[axis] / right[0]
        cl, cr = ti.sqrt(g * left[0]), ti.sqrt(g * right[0])
        slow, fast = ti.min(ul - cl, ur - cr), ti.max(ul + cl, ur + cr)
        fl, fr = physical_flux(left, axis), physical_flux(right, axis)
        f = fl
        if fast <= 0:
            f = fr
        elif slow < 0:
            f = (fast * fl - slow * fr + slow * fast * (right - left)) / (fast - slow)
        return f

    @ti.kernel
    def reflect_at_walls():
        for k in range(1, n + 1):
            state[0, k] = state[1, k] * ti.Vector([1, -1, 1])
            state[n + 1, k] = state[n, k] * ti.Vector([1, -1, 1])
            state[k, 0] = state[k, 1] * ti.Vector([1, 1, -1])
            state[k, n + 1] = state[k, n] * ti.Vector([1, 1, -1])

    @ti.kernel
    def choose_dt():
        dt[None] = 1e5
        for i, j in ti.ndrange((1, n + 1), (1, n + 1)):
            q = state[i, j]
            ti.atomic_min(dt[None], 0.4 * dx / (q.yz.norm() / q.x + ti.sqrt(g * q.x)))

    @ti.kernel
    def compute_fluxes():
        for i, j in state:
            if i > 0 and j > 0:
                flux_x[i, j] = hll(state[i - 1, j], state[i, j], 1)
                flux_y[i, j] = hll(state[i, j - 1], state[i, j], 2)

    @ti.kernel
    def update():
        for i, j in ti.ndrange((1, n + 1), (1, n + 1)):
            state[i, j] -= dt[None] / dx * (flux_x[i + 1, j] - flux_x[i, j] + flux_y[i, j + 1] - flux_y[i, j])

    def step():
        reflect_at_walls()
        choose_dt()
        compute_fluxes()
        update()

    return step, lambda: (state.to_numpy(), dt[None])
