"""Sand and rubber by MLS-MPM in 2D: ti.svd for each particle, and a branch on its material."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "scatter", {"small": 16, "large": 128}, 1e-3
SAND, RUBBER = 0, 1


def build(cells):
    vec2, mat2 = ti.math.vec2, ti.math.mat2
    n, dx = 2 * cells * cells, 1 / cells
    dt, shear, lame, friction = 0.01 * dx, 400.0, 300.0, 0.35
    position, velocity = ti.Vector.field(2, float, n), ti.Vector.field(2, float, n)
    affine, strain = ti.Matrix.field(2, 2, float, n), ti.Matrix.field(2, 2, float, n)
    material = ti.field(int, n)
    node_velocity, node_mass = ti.Vector.field(2, float, (cells, cells)), ti.field(float, (cells, cells))
    rng = np.random.default_rng(13)
    start = rng.uniform(0.2, 0.8, (n, 2)).astype(np.float32)
    position.from_numpy(start)
    velocity.from_numpy(np.sin(9 * start[:, ::-1]) - 2 * (start - 0.5))
    strain.from_numpy((0.98 * np.eye(2) + rng.normal(0, 0.01, (n, 2, 2))).astype(np.float32))
    material.from_numpy(np.where(start[:, 1] > 0.6, RUBBER, SAND).astype(np.int32))

    @ti.func
    def spline(p):
        corner = (position[p] / dx - 0.5).cast(int)
        f = position[p] / dx - corner
        return corner, f, ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])

    @ti.func
    def drucker_prager(stretch):
        deviation = stretch - stretch.sum() / 2
        excess = deviation.norm() + (lame + shear) / shear * stretch.sum() * friction
        result = stretch
        if stretch.sum() >= 0:
            result = vec2(0.0)
        elif excess > 0:
            result = stretch - excess * deviation.normalized(1e-12)
        return result

    @ti.kernel
    def particles_to_grid():
        for p in position:
            U, sigma, V = ti.svd((ti.math.eye(2) + dt * affine[p]) @ strain[p])
            stretch = ti.log(ti.max(vec2(sigma[0, 0], sigma[1, 1]), 0.05))
            if material[p] == SAND:
                stretch = drucker_prager(stretch)
            strain[p] = U @ mat2(ti.exp(stretch.x), 0, 0, ti.exp(stretch.y)) @ V.transpose()
            principal = 2 * shear * stretch + lame * stretch.sum()
            stress = U @ mat2(principal.x, 0, 0, principal.y) @ U.transpose()
            push = affine[p] - 4 * dt / dx**2 * stress
            corner, f, w = spline(p)
            for i, j in ti.static(ti.ndrange(3, 3)):
                node = corner + ti.Vector([i, j])
                node_velocity[node] += w[i, 0] * w[j, 1] * (velocity[p] + push @ (vec2(i, j) - f) * dx)
                node_mass[node] += w[i, 0] * w[j, 1]

    @ti.kernel
    def update_grid(gravity: float):
        for node in ti.grouped(node_mass):
            if node_mass[node] > 0:
                node_velocity[node] /= node_mass[node]
                node_velocity[node].y -= dt * gravity
                for d in ti.static(range(2)):
                    if node[d] < 3 and node_velocity[node][d] < 0:
                        node_velocity[node] = [0, 0]
                    if node[d] > cells - 4 and node_velocity[node][d] > 0:
                        node_velocity[node][d] = 0

    @ti.kernel
    def grid_to_particles():
        for p in position:
            corner, f, w = spline(p)
            velocity[p], affine[p] = vec2(0.0), mat2(0.0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = w[i, 0] * w[j, 1] * node_velocity[corner.x + i, corner.y + j]
                velocity[p] += share
                affine[p] += 4 / dx * share.outer_product(vec2(i, j) - f)
            position[p] = ti.math.clamp(position[p] + dt * velocity[p], dx, 1 - 2 * dx)

    def step():
        node_velocity.fill(0)
        node_mass.fill(0)
        particles_to_grid()
        update_grid(9.8)
        grid_to_particles()

    return step, lambda: (velocity.to_numpy(), affine.to_numpy(), strain.to_numpy() - np.eye(2))
