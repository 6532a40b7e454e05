"""Particle densities after a counting sort by cell, so that three cells of a row are one range of particles."""

import numpy as np
import taichi as ti

KIND, SIZES = "particles", {"small": 1000, "large": 60_000}


def build(n):
    cells = int((n / 8) ** 0.5)
    points, ordered = (ti.Vector.field(2, ti.f32, shape=n) for _ in range(2))
    density, order = ti.field(ti.f32, shape=n), ti.field(ti.i32, shape=n)
    starts = ti.field(ti.i32, shape=cells * cells + 1)
    points.from_numpy(np.random.default_rng(6).uniform(0, 0.999, (n, 2)).astype(np.float32))

    @ti.func
    def home(p):
        cell = int(points[p] * cells)
        return cell.x * cells + cell.y

    @ti.kernel
    def step():
        starts.fill(0)
        for p in points:
            starts[home(p)] += 1
        ti.loop_config(serialize=True)
        for c in range(cells * cells):
            starts[c + 1] += starts[c]
        for p in points:
            slot = ti.atomic_sub(starts[home(p)], 1) - 1
            order[slot], ordered[slot] = p, points[p]
        for p in ordered:
            i, j = int(ordered[p] * cells)
            total = 0.0
            for row in range(ti.max(i - 1, 0), ti.min(i + 2, cells)):
                for k in range(starts[row * cells + ti.max(j - 1, 0)], starts[row * cells + ti.min(j + 2, cells)]):
                    q = (ordered[k] - ordered[p]).norm() * cells
                    total += ti.max(1 - q, 0) ** 4 * (1 + 4 * q)
            density[order[p]] = total

    return step, density.to_numpy
