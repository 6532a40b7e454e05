import numpy as np
from numba import float32, parallel_chunksize, prange

from numba_ports import parallel, serial

ZERO, H = np.float32(0), np.float32(1e-2)
SKY, CLAY = np.float32([0.5, 0.7, 0.9]), np.float32([0.9, 0.6, 0.4])


@serial
def length(x, y, z):
    return np.sqrt(x * x + y * y + z * z)


@serial
def distance(x, y, z):
    ball = length(x + float32(0.7), y, z - float32(3)) - float32(0.6)
    qx = abs(x - float32(0.8)) - float32(0.4)
    qy = abs(y + float32(0.1)) - float32(0.5)
    qz = abs(z - float32(3.2)) - float32(0.4)
    box = length(max(qx, ZERO), max(qy, ZERO), max(qz, ZERO)) + min(max(qx, qy, qz), ZERO)
    return min(ball, box, y + float32(0.6))


@serial
def light(x, y, z):
    gx = distance(x + H, y, z) - distance(x - H, y, z)
    gy = distance(x, y + H, z) - distance(x, y - H, z)
    gz = distance(x, y, z + H) - distance(x, y, z - H)
    return max((float32(0.5) * (gx - gz) + float32(0.7) * gy) / length(gx, gy, gz), float32(0.1))


@parallel
def render(image):
    n = len(image)
    for i in prange(n):
        for j in range(n):
            u, v = float32(i / n - 0.5), float32(j / n - 0.5)
            scale = float32(1) / length(u, v, float32(0.8))
            x, y, z, t = u * scale, v * scale, float32(0.8) * scale, ZERO
            for _ in range(64):
                d = distance(x * t, y * t, z * t)
                if d < float32(1e-3) or t > float32(12):
                    break
                t += d
            lit = light(x * t, y * t, z * t) if t < float32(12) else ZERO
            for channel in range(3):
                image[i, j, channel] = CLAY[channel] * lit if t < float32(12) else SKY[channel]


def build(n):
    image = np.zeros((n, n, 3), np.float32)

    def step():
        with parallel_chunksize(8):  # rows differ in cost
            render(image)

    return step, lambda: image
