"""Filters on u8 NumPy images: greyscale, a separable Gaussian blur, Sobel edges and a bilinear enlargement."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "image", {"small": 48, "large": 400}, 2e-3


def build(n):
    photo = np.random.default_rng(6).integers(0, 256, (n, n * 4 // 3, 3), dtype=np.uint8)
    grey, across, blurred, edges = (np.zeros(photo.shape[:2], np.uint8) for _ in range(4))
    enlarged = np.zeros((n * 3 // 2, n * 2), np.uint8)
    radius = 3
    weights = ti.field(ti.f32, shape=2 * radius + 1, offset=-radius)
    for k in range(-radius, radius + 1):
        weights[k] = np.exp(-0.3 * k * k)
    image = ti.types.ndarray(ti.u8, ndim=2)

    @ti.kernel
    def to_grey(source: ti.types.ndarray(ti.u8, ndim=3), out: image):
        for i, j in out:
            r, g, b = int(source[i, j, 0]), int(source[i, j, 1]), int(source[i, j, 2])
            out[i, j] = ti.cast((77 * r + 150 * g + 29 * b) >> 8, ti.u8)

    @ti.kernel
    def blur(source: image, scratch: image, out: image):
        height, width = source.shape[0], source.shape[1]
        for i, j in ti.ndrange(height, width):
            total, weight = 0.0, 0.0
            for k in range(ti.max(0, j - radius), ti.min(width, j + radius + 1)):
                total += source[i, k] * weights[k - j]
                weight += weights[k - j]
            scratch[i, j] = ti.cast(total / weight + 0.5, ti.u8)
        for i, j in ti.ndrange(height, width):
            total, weight = 0.0, 0.0
            for k in range(-radius, radius + 1):
                total += scratch[ti.math.clamp(i + k, 0, height - 1), j] * weights[k]
                weight += weights[k]
            out[i, j] = ti.cast(total / weight + 0.5, ti.u8)

    @ti.kernel
    def sobel(source: image, out: image):
        for i, j in ti.ndrange((1, source.shape[0] - 1), (1, source.shape[1] - 1)):
            mask = ti.Matrix([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
            gx, gy = 0, 0
            for a, b in ti.static(ti.ndrange(3, 3)):
                gx += mask[a, b] * source[i + a - 1, j + b - 1]
                gy += mask[b, a] * source[i + a - 1, j + b - 1]
            out[i, j] = ti.u8(ti.min(ti.sqrt(gx * gx + gy * gy) + 0.5, 255))

    @ti.kernel
    def resize(source: image, out: image, scale: ti.f32):
        for i, j in out:
            y, x = i / scale, j / scale
            top, left = int(y), int(x)
            bottom, right = ti.min(top + 1, source.shape[0] - 1), ti.min(left + 1, source.shape[1] - 1)
            upper = ti.math.mix(float(source[top, left]), float(source[top, right]), x - left)
            lower = ti.math.mix(float(source[bottom, left]), float(source[bottom, right]), x - left)
            out[i, j] = ti.u8(ti.math.mix(upper, lower, y - top) + 0.5)

    def step():
        to_grey(photo, grey)
        blur(grey, across, blurred)
        sobel(blurred, edges)
        resize(edges, enlarged, 1.5)

    return step, lambda: (grey, blurred, edges, enlarged)
