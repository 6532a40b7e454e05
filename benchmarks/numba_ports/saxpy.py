import numpy as np
from numba import prange

from numba_ports import parallel


@parallel
def saxpy(a, x, y):
    for i in prange(len(x)):
        y[i] += a * x[i]


def build(n):
    a, x, y = np.float32(0.5), np.linspace(0, 1, n, dtype=np.float32), np.ones(n, dtype=np.float32)
    return lambda: saxpy(a, x, y), lambda: y[::97]
