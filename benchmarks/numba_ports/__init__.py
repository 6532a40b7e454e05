"""Workloads rewritten for Numba. Each has the build(n) of its namesake, with the same inputs and answer.

They are tuned by hand as far as Numba allows. Constants are float32, since a Python float would widen the
arithmetic. Components have a plane each. Inner loops count from zero over row views, so that LLVM can drop the
test for a negative index and vectorise.
"""

import numba

_OPTIONS = {"fastmath": True, "error_model": "numpy", "cache": bool(numba.config.CACHE_DIR)}
parallel = numba.njit(parallel=True, **_OPTIONS)
serial = numba.njit(**_OPTIONS)
inline = numba.njit(inline="always", **_OPTIONS)
