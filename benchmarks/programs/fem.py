"""Neo-Hookean tetrahedra: gather four corners, invert a matrix, and assemble forces and energy with atomics."""

import itertools

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "scatter", {"small": 5, "large": 24}, 1e-3


def cube_of_tetrahedra(n):
    number = np.arange((n + 1) ** 3).reshape((n + 1,) * 3)
    paths = [np.cumsum([(0, 0, 0), *axes], axis=0) for axes in itertools.permutations(np.eye(3, dtype=int))]
    corners = [[number[i : i + n, j : j + n, k : k + n].ravel() for i, j, k in path] for path in paths]
    return np.indices(number.shape).reshape(3, -1).T, np.transpose(corners, (2, 0, 1)).reshape(-1, 4)


@ti.data_oriented
class Solid:
    def __init__(self, points, tetrahedra):
        self.dt, self.mu, self.lam = 5e-3, 100.0, 150.0
        self.x, self.v, self.force = (ti.Vector.field(3, ti.f32, shape=len(points)) for _ in range(3))
        self.mass = ti.field(ti.f32, shape=len(points))
        self.corners = ti.Vector.field(4, ti.i32, shape=len(tetrahedra))
        self.inverse_rest = ti.Matrix.field(3, 3, ti.f32, shape=len(tetrahedra))
        self.volume = ti.field(ti.f32, shape=len(tetrahedra))
        self.energy = ti.field(ti.f32, shape=())
        self.x.from_numpy(points.astype(np.float32))
        self.corners.from_numpy(tetrahedra.astype(np.int32))
        self.record_rest_shape()

    @ti.func
    def edges(self, corners):
        return ti.Matrix.cols([self.x[corners[k]] - self.x[corners[3]] for k in ti.static(range(3))])

    @ti.kernel
    def record_rest_shape(self):
        for e in self.corners:
            shape = self.edges(self.corners[e])
            self.inverse_rest[e] = shape.inverse()
            self.volume[e] = abs(shape.determinant()) / 6
            for k in range(4):
                self.mass[self.corners[e][k]] += self.volume[e] / 4

    @ti.kernel
    def assemble(self):
        self.energy[None] = 0
        for i in self.force:
            self.force[i] = [0, 0, 0]
        for e in self.corners:
            corners = self.corners[e]
            F = self.edges(corners) @ self.inverse_rest[e]
            log_j = ti.log(ti.max(F.determinant(), 0.01))
            inverse_t = F.inverse().transpose()
            stress = self.mu * (F - inverse_t) + self.lam * log_j * inverse_t
            H = -self.volume[e] * stress @ self.inverse_rest[e].transpose()
            for k in ti.static(range(3)):
                f = ti.Vector([H[0, k], H[1, k], H[2, k]])
                self.force[corners[k]] += f
                self.force[corners[3]] -= f
            density = self.mu / 2 * ((F.transpose() @ F).trace() - 3) - self.mu * log_j + self.lam / 2 * log_j**2
            self.energy[None] += self.volume[e] * density

    @ti.kernel
    def advance(self):
        for i in self.x:
            self.v[i] += self.dt * self.force[i] / self.mass[i]
            self.v[i] *= ti.exp(-0.05 * self.dt)
            self.x[i] += self.dt * self.v[i]

    def step(self):
        self.assemble()
        self.advance()


def build(n):
    points, tetrahedra = cube_of_tetrahedra(n)
    solid = Solid(points, tetrahedra)
    solid.x.from_numpy((points + np.random.default_rng(2).uniform(-0.08, 0.08, points.shape)).astype(np.float32))
    return solid.step, lambda: (solid.v.to_numpy(), solid.energy[None])
