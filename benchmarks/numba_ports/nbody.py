import numpy as np
from numba import float32, prange

from numba_ports import parallel


@parallel
def advance(position, velocity):
    x, y, z = position[0], position[1], position[2]
    n = len(x)
    kick = float32(0.02 / n)
    for i in prange(n):
        ax, ay, az = float32(0), float32(0), float32(0)
        for j in range(n):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + float32(1e-2)
            pull = float32(1) / (square * np.sqrt(square))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        velocity[0, i] += ax * kick
        velocity[1, i] += ay * kick
        velocity[2, i] += az * kick
    for axis in range(3):
        for i in range(n):
            position[axis, i] += velocity[axis, i] * float32(0.02)


def build(n):
    start = np.random.default_rng(0).random((n, 3), dtype=np.float32)
    position, velocity = start.T.copy(), np.zeros((3, n), np.float32)
    return lambda: advance(position, velocity), lambda: (velocity.T, position.T - start)
