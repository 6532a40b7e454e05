import numpy as np
from numba import float32, prange

from numba_ports import parallel, serial

DX, DY = np.indices((3, 3)).reshape(2, 9) - 1
WEIGHTS = np.array([4 / 9, 1 / 9, 1 / 36])[abs(DX) + abs(DY)]


@serial
def advance_row(old, new, i):
    """Planes have a ghost column on each side, so only the row index wraps."""
    n = old.shape[1]
    rho, ux, uy = np.zeros(n, np.float32), np.zeros(n, np.float32), np.zeros(n, np.float32)
    for k in range(9):
        f, ex, ey = old[k, (i - DX[k]) % n, 1 - DY[k] :], float32(DX[k]), float32(DY[k])
        for j in range(n):
            rho[j] += f[j]
            ux[j] += ex * f[j]
            uy[j] += ey * f[j]
    for j in range(n):
        ux[j] /= rho[j]
        uy[j] /= rho[j]
    for k in range(9):
        f, ex, ey = old[k, (i - DX[k]) % n, 1 - DY[k] :], float32(DX[k]), float32(DY[k])
        out, weight = new[k, i], float32(WEIGHTS[k])
        for j in range(n):
            along, square = ex * ux[j] + ey * uy[j], ux[j] * ux[j] + uy[j] * uy[j]
            rest = weight * rho[j] * (float32(1) + along * (float32(3) + float32(4.5) * along) - float32(1.5) * square)
            out[j + 1] = f[j] + float32(1.2) * (rest - f[j])
        out[0], out[n + 1] = out[n], out[1]


@parallel
def advance(old, new):
    for i in prange(old.shape[1]):
        advance_row(old, new, i)


def build(n):
    cells = (np.random.default_rng(8).uniform(0.9, 1.1, (n, n, 9)) * WEIGHTS).astype(np.float32)
    a = np.ascontiguousarray(np.pad(cells.transpose(2, 0, 1), [(0, 0), (0, 0), (1, 1)], "wrap"))
    b = np.zeros_like(a)

    def step():
        advance(a, b)
        advance(b, a)

    return step, lambda: a[:, :, 1:-1].transpose(1, 2, 0)
