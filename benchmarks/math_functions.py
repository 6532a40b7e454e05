"""Times the transcendental and special functions of `ti.libdevice` against NumPy and SciPy, on one thread.

    python benchmarks/math_functions.py [NAME ...]

Both sides read the same million arguments and write to an array that already exists. The answers are compared.
"""

import argparse
import statistics
import timeit
from functools import partial

import numpy as np
from scipy import special

import tiercel as ti

SIZE = 1_000_000
MEAN_TARGET, WORST_TARGET = 4, 0.8

# Each function's peer, and a range for each argument.
PEERS = {
    "exp": (np.exp, (-20, 20)),
    "exp2": (np.exp2, (-20, 20)),
    "exp10": (special.exp10, (-10, 10)),
    "expm1": (np.expm1, (-5, 5)),
    "log": (np.log, (0.01, 100)),
    "log2": (np.log2, (0.01, 100)),
    "log10": (np.log10, (0.01, 100)),
    "log1p": (np.log1p, (-0.9, 10)),
    "pow": (np.power, (0.1, 10), (-5, 5)),
    "sin": (np.sin, (-10, 10)),
    "cos": (np.cos, (-10, 10)),
    "tan": (np.tan, (-10, 10)),
    "asin": (np.arcsin, (-1, 1)),
    "acos": (np.arccos, (-1, 1)),
    "atan": (np.arctan, (-10, 10)),
    "atan2": (np.arctan2, (-10, 10), (-10, 10)),
    "sinh": (np.sinh, (-5, 5)),
    "cosh": (np.cosh, (-5, 5)),
    "tanh": (np.tanh, (-5, 5)),
    "asinh": (np.arcsinh, (-10, 10)),
    "acosh": (np.arccosh, (1, 10)),
    "atanh": (np.arctanh, (-0.99, 0.99)),
    "cbrt": (np.cbrt, (-100, 100)),
    "hypot": (np.hypot, (-10, 10), (-10, 10)),
    "erf": (special.erf, (-4, 4)),
    "erfc": (special.erfc, (-4, 8)),
    "erfcx": (special.erfcx, (-2, 20)),
    "erfinv": (special.erfinv, (-0.9999, 0.9999)),
    "erfcinv": (special.erfcinv, (0.0001, 1.9999)),
    "normcdf": (special.ndtr, (-6, 6)),
    "normcdfinv": (special.ndtri, (0.0001, 0.9999)),
    "lgamma": (special.gammaln, (0.01, 30)),
    "tgamma": (special.gamma, (0.01, 30)),
    "j0": (special.j0, (0, 30)),
    "j1": (special.j1, (0, 30)),
    "y0": (special.y0, (0.01, 30)),
    "y1": (special.y1, (0.01, 30)),
    "jn": (special.jv, 5, (0, 30)),
    "yn": (special.yn, 5, (0.5, 30)),
    "cyl_bessel_i0": (special.i0, (-20, 20)),
    "cyl_bessel_i1": (special.i1, (-20, 20)),
}


def kernel_for(function, arity):
    array = ti.types.ndarray(ndim=1)

    @ti.kernel
    def each(out: array, x: array, y: array):
        for i in out:
            out[i] = function(*(x[i], y[i])[:arity])

    return each


def best_time(call):
    once = timeit.timeit(call, number=1)
    return min(timeit.repeat(call, number=1, repeat=5 if once < 0.05 else 2))


def times(name, dtype):
    """Seconds for ours and for the peer."""
    peer, *ranges = PEERS[name]
    rng = np.random.default_rng(0)
    args = [
        np.full(SIZE, span, np.int32) if isinstance(span, int) else rng.uniform(*span, SIZE).astype(dtype)
        for span in ranges
    ]
    ours, theirs = np.empty(SIZE, dtype), np.empty(SIZE, dtype)
    kernel = kernel_for(getattr(ti.libdevice, name), len(args))
    result = best_time(partial(kernel, ours, args[0], args[-1])), best_time(partial(peer, *args, out=theirs))
    tolerance = 1000 * np.finfo(dtype).eps
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(PEERS))
    ti.init(ti.cpu, cpu_max_num_threads=1)
    print("| function | f32, ns | speed-up | f64, ns | speed-up |\n| --- | --- | --- | --- | --- |")
    ratios = []
    for name in parser.parse_args().names:
        cells = [f"`{name}`"]
        for dtype in (np.float32, np.float64):
            ours, theirs = times(name, dtype)
            ratios.append(theirs / ours)
            cells += [f"{ours / SIZE * 1e9:.2f}", f"{ratios[-1]:.1f}"]
        print("|", " | ".join(cells), "|", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}x, worst {min(ratios):.2f}x")
    return mean < MEAN_TARGET or min(ratios) < WORST_TARGET


if __name__ == "__main__":
    raise SystemExit(main())
