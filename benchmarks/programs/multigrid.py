"""A multigrid V-cycle for Poisson's equation: red-black sweeps in place, on grids down to 8 by 8."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "stencil", {"small": 32, "large": 512}, 1e-3


@ti.data_oriented
class Multigrid:
    def __init__(self, n):
        self.levels = n.bit_length() - 3
        self.z = [ti.field(ti.f32, shape=(n >> level, n >> level)) for level in range(self.levels)]
        self.r = [ti.field(ti.f32, shape=(n >> level, n >> level)) for level in range(self.levels)]

    @ti.func
    def neighbour_sum(self, x, cell):
        total = 0.0
        for d in ti.static(range(2)):
            offset = ti.Vector.unit(2, d)
            if cell[d] > 0:
                total += x[cell - offset]
            if cell[d] < x.shape[d] - 1:
                total += x[cell + offset]
        return total

    @ti.kernel
    def smooth(self, level: ti.template(), phase: ti.i32):
        for cell in ti.grouped(self.z[level]):
            if cell.sum() & 1 == phase:
                self.z[level][cell] = (self.r[level][cell] + self.neighbour_sum(self.z[level], cell)) / 4

    @ti.kernel
    def restrict(self, level: ti.template()):
        for cell in ti.grouped(self.r[level]):
            residual = self.r[level][cell] - 4 * self.z[level][cell] + self.neighbour_sum(self.z[level], cell)
            self.r[level + 1][cell // 2] += 0.5 * residual

    @ti.kernel
    def prolongate(self, level: ti.template()):
        for cell in ti.grouped(self.z[level]):
            self.z[level][cell] += self.z[level + 1][cell // 2]

    def sweep(self, level, times):
        for _ in range(times):
            self.smooth(level, 0)
            self.smooth(level, 1)

    def cycle(self, level=0):
        if level == self.levels - 1:
            self.sweep(level, 10)
            return
        self.sweep(level, 2)
        self.z[level + 1].fill(0)
        self.r[level + 1].fill(0)
        self.restrict(level)
        self.cycle(level + 1)
        self.prolongate(level)
        self.sweep(level, 2)


def build(n):
    solver = Multigrid(n)
    solver.r[0].from_numpy(np.random.default_rng(3).normal(0, 1, (n, n)).astype(np.float32))
    return solver.cycle, solver.z[0].to_numpy
