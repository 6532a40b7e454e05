import numpy as np
from numba import float32, parallel_chunksize, prange

from numba_ports import parallel


@parallel
def paint(image, left, width):
    n = len(image)
    for i in prange(n):
        cx = left + width * float32(i) / float32(n)
        for j in range(n):
            cy = width * (float32(j) / float32(n) - float32(0.5))
            x, y, count = float32(0), float32(0), 0
            while x * x + y * y < float32(4) and count < 100:
                x, y = x * x - y * y + cx, (x + x) * y + cy
                count += 1
            image[i, j] = count


def build(n):
    image, left, width = np.zeros((n, n), np.float32), np.float32(-2.1), np.float32(2.8)

    def step():
        with parallel_chunksize(8):  # rows differ in cost
            paint(image, left, width)

    return step, lambda: image
