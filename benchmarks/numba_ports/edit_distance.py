import numpy as np

from numba_ports import serial


@serial
def distance(s, t, cost):
    for j in range(len(t) + 1):
        cost[0, j] = j
    for i in range(len(s)):
        above, row, letter = cost[i], cost[i + 1], s[i]
        row[0] = left = i + 1
        for j in range(len(t)):
            left = min(min(above[j] + (letter != t[j]), above[j + 1] + 1), left + 1)
            row[j + 1] = left
    return cost[-1, -1]


def build(n):
    a, b = np.random.default_rng(11).integers(0, 4, (2, n), dtype=np.int32)
    cost = np.zeros((n + 1, n + 1), np.int32)
    return lambda: distance(a, b, cost), lambda: cost
