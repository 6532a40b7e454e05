"""Weakly compressible SPH in 3D on a struct field: a cell list, then two passes over the neighbours."""

import math

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "particles", {"small": 6, "large": 17}, 1e-3


def build(side):
    vec3 = ti.math.vec3
    n, spacing = side**3, 0.05
    h, dt, rest, stiffness, viscosity = 2 * spacing, 2e-4, 1000.0, 2e4, 0.05
    mass, box = rest * spacing**3, (side + 1) * spacing
    cells, room = math.ceil(box / h), 32

    @ti.dataclass
    class Particle:
        x: vec3
        v: vec3
        a: vec3
        density: ti.f32
        pressure: ti.f32

    particles = Particle.field(shape=n)
    count = ti.field(ti.i32, shape=(cells,) * 3)
    members = ti.field(ti.i32, shape=(cells, cells, cells, room))
    lattice = np.indices((side,) * 3).reshape(3, -1).T + 1 + np.random.default_rng(0).uniform(-0.2, 0.2, (n, 3))
    particles.x.from_numpy((lattice * spacing).astype(np.float32))

    @ti.func
    def cubic(r):
        q, k, w = r / h, 8 / (math.pi * h**3), 0.0
        if q <= 0.5:
            w = k * (6 * q**3 - 6 * q**2 + 1)
        elif q <= 1:
            w = k * 2 * ti.pow(1 - q, 3.0)
        return w

    @ti.func
    def cubic_gradient(d):
        r, k, g = d.norm(), 48 / (math.pi * h**3), vec3(0.0)
        q = r / h
        if r > 1e-5 and q <= 1:
            g = k * (q * (3 * q - 2) if q <= 0.5 else -((1 - q) ** 2)) * d / (r * h)
        return g

    @ti.func
    def add_density(i, j, total: ti.template()):
        total += mass * cubic((particles[i].x - particles[j].x).norm())

    @ti.func
    def add_acceleration(i, j, total: ti.template()):
        p, q = particles[i], particles[j]
        d = p.x - q.x
        push = p.pressure / p.density**2 + q.pressure / q.density**2
        drag = 10 * viscosity / q.density * (p.v - q.v).dot(d) / (d.norm_sqr() + 0.01 * h * h)
        total += mass * (drag - push) * cubic_gradient(d)

    @ti.func
    def for_neighbours(i, task: ti.template(), total: ti.template()):
        home = int(particles[i].x / h)
        for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
            cell = home + offset
            if (cell >= 0).all() and (cell < cells).all():
                for k in range(ti.min(count[cell], room)):
                    j = members[cell, k]
                    if i != j and (particles[i].x - particles[j].x).norm() < h:
                        task(i, j, total)

    @ti.kernel
    def fill_cells():
        for i in particles:
            cell = int(particles[i].x / h)
            slot = ti.atomic_add(count[cell], 1)
            if slot < room:
                members[cell, slot] = i

    @ti.kernel
    def compute_pressure():
        for i in particles:
            density = mass * cubic(0.0)
            for_neighbours(i, add_density, density)
            particles[i].density = ti.max(density, rest)
            particles[i].pressure = stiffness * (ti.pow(particles[i].density / rest, 7.0) - 1)

    @ti.kernel
    def compute_forces():
        for i in particles:
            a = vec3(0.0, -9.8, 0.0)
            for_neighbours(i, add_acceleration, a)
            particles[i].a = a

    @ti.kernel
    def advance():
        for i in particles:
            particles[i].v += dt * particles[i].a
            particles[i].x += dt * particles[i].v
            for d in ti.static(range(3)):
                if not 0.01 <= particles[i].x[d] <= box - 0.01:
                    particles[i].x[d] = ti.math.clamp(particles[i].x[d], 0.01, box - 0.01)
                    particles[i].v[d] *= -0.3

    def step():
        count.fill(0)
        fill_cells()
        compute_pressure()
        compute_forces()
        advance()

    return step, lambda: (particles.density.to_numpy(), particles.v.to_numpy())
