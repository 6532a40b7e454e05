"""MLS-MPM on a sparse 3D grid, with the particles listed by block so that both transfers stay local."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "sparse", {"small": 4000, "large": 200_000}, 1e-3


def build(n):
    side, leaf, dt, stiffness = 256, 4, 1e-4, 400.0
    volume = (0.5 / side) ** 3
    x, v = ti.Vector.field(3, ti.f32, n), ti.Vector.field(3, ti.f32, n)
    affine, dilation = ti.Matrix.field(3, 3, ti.f32, n), ti.field(ti.f32, n)
    grid_v, grid_m, listed = ti.Vector.field(3, ti.f32), ti.field(ti.f32), ti.field(ti.i32)
    grid = ti.root.pointer(ti.ijk, side // (8 * leaf))
    block = grid.pointer(ti.ijk, 8)
    block.dense(ti.ijk, leaf).place(grid_v, grid_m)
    block.dynamic(ti.l, 1 << 16, chunk_size=512).place(listed)

    rng = np.random.default_rng(1)
    x.from_numpy((0.3 + (n * volume) ** (1 / 3) * rng.random((n, 3))).astype(np.float32))
    v.from_numpy(rng.normal(0, 0.3, (n, 3)).astype(np.float32))
    dilation.fill(1)

    @ti.func
    def stencil(p):
        base = int(x[p] * side - 0.5)
        fx = x[p] * side - base
        return base, fx, ti.Matrix.rows([0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2])

    @ti.kernel
    def list_particles():
        for p in x:
            ti.append(listed.parent(), ti.rescale_index(grid_m, block, int(x[p] * side - 0.5)), p)

    @ti.kernel
    def to_grid():
        for entry in ti.grouped(listed):
            p = listed[entry]
            base, fx, w = stencil(p)
            stress = -dt * 4 * stiffness * volume * (dilation[p] - 1) * side * side
            moment = ti.Matrix.identity(ti.f32, 3) * stress + volume * affine[p]
            momentum = volume * v[p]
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[offset[0], 0] * w[offset[1], 1] * w[offset[2], 2]
                grid_v[base + offset] += weight * (momentum + moment @ ((offset - fx) / side))
                grid_m[base + offset] += weight * volume

    @ti.kernel
    def update_grid():
        for cell in ti.grouped(grid_m):
            if grid_m[cell] > 0:
                velocity = grid_v[cell] / grid_m[cell] - ti.Vector([0, dt * 9.8, 0])
                leaving = (cell < 3) & (velocity < 0) | (cell > side - 4) & (velocity > 0)
                grid_v[cell] = ti.select(leaving, 0, velocity)

    @ti.kernel
    def to_particles():
        for entry in ti.grouped(listed):
            p = listed[entry]
            base, fx, w = stencil(p)
            velocity, gradient = ti.Vector.zero(ti.f32, 3), ti.Matrix.zero(ti.f32, 3, 3)
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                part = w[offset[0], 0] * w[offset[1], 1] * w[offset[2], 2] * grid_v[base + offset]
                velocity += part
                gradient += 4 * side * part.outer_product(offset - fx)
            v[p], affine[p] = velocity, gradient
            x[p] += dt * velocity
            dilation[p] *= 1 + dt * gradient.trace()

    def step():
        grid.deactivate_all()
        list_particles()
        to_grid()
        update_grid()
        to_particles()

    step.parts = grid.deactivate_all, list_particles, to_grid, update_grid, to_particles
    return step, lambda: (x.to_numpy(), v.to_numpy(), dilation.to_numpy())
