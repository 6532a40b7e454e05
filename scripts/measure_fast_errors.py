"""Measures the worst error of the `fast_` functions of `ti.libdevice` against NumPy in f64, as a Markdown table."""

import numpy as np
from measure_errors import F32, F64, apply

import tiercel as ti

POINTS = 1_000_000

# Each function's reference, and a range for each argument.
FAST = {
    "fast_sinf": (np.sin, (-np.pi, np.pi)),
    "fast_cosf": (np.cos, (-np.pi, np.pi)),
    "fast_tanf": (np.tan, (-1.5, 1.5)),
    "fast_tanhf": (np.tanh, (-9, 9)),
    "fast_expf": (np.exp, (-80, 80)),
    "fast_exp10f": (lambda x: 10**x, (-35, 35)),
    "fast_logf": (np.log, (0.01, 50)),
    "fast_log2f": (np.log2, (0.01, 50)),
    "fast_log10f": (np.log10, (0.01, 50)),
    "fast_powf": (np.power, (0.1, 4), (0.1, 4)),
    "fast_dividef": (np.divide, (0.1, 4), (0.1, 4)),
}


def main():
    ti.init(ti.cpu, fast_math=False)
    rng = np.random.default_rng(0)
    print("| function | arguments | worst error, ulps |\n| --- | --- | --- |")
    for name, (reference, *spans) in FAST.items():
        args = [rng.uniform(*span, POINTS).astype(F32) for span in spans]
        got, true = apply(getattr(ti.libdevice, name), F32, *args), reference(*(x.astype(F64) for x in args))
        ulps = np.abs(got - true) / np.spacing(np.abs(true).astype(F32))
        print(f"| `{name}` | {spans[0][0]:.3g} to {spans[0][1]:.3g} | {ulps.max():.1f} |")


if __name__ == "__main__":
    main()
