"""Fills an rgba8 texture, and draws it through a smooth warp with bilinear sampling."""

import taichi as ti

KIND, SIZES, TOLERANCE = "2D rgba8", {"small": 64, "large": 1024}, 1e-2


def build(n):
    texture, pixels = ti.Texture(ti.Format.rgba8, (n, n)), ti.Vector.field(4, ti.f32, (n, n))

    @ti.kernel
    def fill(texture: ti.types.rw_texture(2, fmt=ti.Format.rgba8, lod=0)):
        for i, j in ti.ndrange(n, n):
            texture.store(ti.Vector([i, j]), ti.Vector([i / n, j / n, (i // 8 + j // 8) % 2, 1.0]))

    @ti.kernel
    def draw(texture: ti.types.texture(2)):
        for i, j in pixels:
            uv = ti.Vector([i, j]) / n
            pixels[i, j] = texture.sample_lod(uv + 0.4 * uv.yx * (1 - uv.yx), 0.0)

    def step():
        fill(texture)
        draw(texture)

    return step, pixels.to_numpy
