import math

import numpy as np
from numba import prange

from numba_ports import inline, parallel


@inline
def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    series = 0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    tail = 0.3989422804 * math.exp(-0.5 * d * d) * k * series
    return 1 - tail if d > 0 else tail


@parallel
def calls(spot, strike, years, price, rate, sigma):
    for i in prange(len(spot)):
        spread = sigma * math.sqrt(years[i])
        d = (math.log(spot[i] / strike[i]) + (rate + 0.5 * sigma * sigma) * years[i]) / spread
        price[i] = spot[i] * normal_cdf(d) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d - spread)


def build(n):
    rng = np.random.default_rng(2)
    arrays = rng.uniform(10, 50, n), rng.uniform(10, 50, n), rng.uniform(0.5, 2, n), np.empty(n)
    return lambda: calls(*arrays, 0.03, 0.25), lambda: arrays[-1]
