import numpy as np
from numba import float32, get_num_threads, prange

from numba_ports import parallel, serial


@serial
def reduce_share(x, y):
    # Numba's floating-point maximum keeps a loop scalar. Floats that are not negative order as their bits do.
    dot, peak = float32(0), np.int32(0)
    for i in range(len(x)):
        dot += x[i] * y[i]
        peak = max(peak, np.float32(abs(x[i] - y[i])).view(np.int32))
    return dot, np.int32(peak).view(np.float32)


@parallel
def reduce(x, y, threads):
    dot, peak = float32(0), float32(0)
    for t in prange(threads):
        first, last = t * len(x) // threads, (t + 1) * len(x) // threads
        share_dot, share_peak = reduce_share(x[first:last], y[first:last])
        dot += share_dot
        peak = max(peak, share_peak)
    return 40 * dot / len(x) + peak


def build(n):
    rng = np.random.default_rng(9)
    x, y, threads = rng.random(n, dtype=np.float32), rng.random(n, dtype=np.float32), get_num_threads()
    return (lambda: reduce(x, y, threads),) * 2
