"""Marches rays through a 3D texture of densities, with trilinear sampling."""

import taichi as ti

KIND, SIZES, TOLERANCE = "3D r32f", {"small": 32, "large": 256}, 1e-2
STEPS = 64


def build(n):
    side = n // 2
    density, light = ti.Texture(ti.Format.r32f, (side,) * 3), ti.field(ti.f32, (n, n))

    @ti.kernel
    def fill(density: ti.types.rw_texture(3, fmt=ti.Format.r32f, lod=0)):
        for at in ti.grouped(ti.ndrange(side, side, side)):
            density.store(at, ti.Vector([ti.sin(20 * (at / side - 0.5).norm()) ** 2, 0, 0, 0]))

    @ti.kernel
    def march(density: ti.types.texture(3)):
        for i, j in light:
            direction, through = ti.Vector([i / n - 0.5, j / n - 0.5, 1.0]).normalized(), 1.0
            for k in range(STEPS):
                through *= 1 - 0.03 * density.sample_lod(ti.Vector([0.5, 0.5, 0.0]) + direction * k / STEPS, 0.0).r
            light[i, j] = through

    fill(density)
    return lambda: march(density), light.to_numpy
