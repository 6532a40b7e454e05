"""Colliding grains in 2D on a struct field: a counting sort by cell, then equal and opposite atomic forces."""

import math

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "particles", {"small": 24, "large": 180}, 1e-3


def build(side):
    vec2 = ti.math.vec2
    n, cells = side * side, side * 3 // 4
    dt, stiffness, damping = 1e-3, 2e3, 4.0
    width = side / cells

    @ti.dataclass
    class Grain:
        position: vec2
        velocity: vec2
        force: vec2
        radius: ti.f32
        mass: ti.f32

    grains = Grain.field(shape=n)
    count, first, cursor = (ti.field(ti.i32, shape=(cells, cells)) for _ in range(3))
    before_row = ti.field(ti.i32, shape=cells)
    order = ti.field(ti.i32, shape=n)
    rng = np.random.default_rng(1)
    start = rng.permutation(np.indices((side, side)).reshape(2, -1).T) + rng.uniform(0.4, 0.6, (n, 2))
    radius = rng.uniform(0.42, 0.58, n).astype(np.float32)
    grains.position.from_numpy(start.astype(np.float32))
    grains.radius.from_numpy(radius)
    grains.mass.from_numpy(math.pi * radius**2)

    @ti.func
    def cell_of(i):
        return ti.math.clamp(ti.floor(grains[i].position / width, int), 0, cells - 1)

    @ti.func
    def collide(i, j):
        d = grains[j].position - grains[i].position
        distance = d.norm(1e-12)
        overlap = grains[i].radius + grains[j].radius - distance
        if overlap > 0:
            normal = d / distance
            reduced = grains[i].mass * grains[j].mass / (grains[i].mass + grains[j].mass)
            closing = (grains[i].velocity - grains[j].velocity).dot(normal)
            f = (stiffness * overlap + damping * ti.sqrt(reduced) * closing) * normal
            grains[i].force -= f
            grains[j].force += f

    @ti.kernel
    def sort():
        count.fill(0)
        for i in grains:
            count[cell_of(i)] += 1
        for a in range(cells):
            total = 0
            for b in range(cells):
                first[a, b] = total
                total += count[a, b]
            before_row[a] = total
        running = 0
        ti.loop_config(serialize=True)
        for a in range(cells):
            in_row = before_row[a]
            before_row[a] = running
            running += in_row
        for a, b in first:
            first[a, b] += before_row[a]
            cursor[a, b] = first[a, b]
        for i in grains:
            order[ti.atomic_add(cursor[cell_of(i)], 1)] = i

    @ti.kernel
    def contacts():
        for i in grains:
            grains[i].force = vec2(0, -1.0) * grains[i].mass
        for i in grains:
            home = cell_of(i)
            for a in range(ti.max(home.x - 1, 0), ti.min(home.x + 2, cells)):
                for b in range(ti.max(home.y - 1, 0), ti.min(home.y + 2, cells)):
                    for slot in range(first[a, b], cursor[a, b]):
                        j = order[slot]
                        if i < j:
                            collide(i, j)

    @ti.kernel
    def advance():
        for i in grains:
            g = grains[i]
            g.velocity += dt * g.force / g.mass
            g.position += dt * g.velocity
            for d in ti.static(range(2)):
                if g.position[d] < g.radius:
                    g.position[d] = g.radius
                    g.velocity[d] *= -0.3
                elif g.position[d] > side - g.radius:
                    g.position[d] = side - g.radius
                    g.velocity[d] *= -0.3
            grains[i] = g

    def step():
        sort()
        contacts()
        advance()

    return step, lambda: (grains.velocity.to_numpy(), count.to_numpy())
