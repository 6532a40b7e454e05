import numpy as np
from numba import float32, get_num_threads, int32, prange, uint32

from numba_ports import parallel


@parallel
def count(values, private, bins):
    threads = len(private)
    for t in prange(threads):
        mine, share = private[t], values[t * len(values) // threads : (t + 1) * len(values) // threads]
        mine[:] = 0
        for i in range(len(share)):
            mine[uint32(min(max(int32(share[i] * float32(256)), 0), 255))] += 1
    for b in range(len(bins)):
        bins[b] = 0
        for t in range(threads):
            bins[b] += private[t, b]


def build(n):
    samples = np.random.default_rng(5).normal(0.5, 0.12, n).astype(np.float32)
    private, bins = np.zeros((get_num_threads(), 256), np.int32), np.zeros(256, np.int32)
    return lambda: count(samples, private, bins), lambda: bins
