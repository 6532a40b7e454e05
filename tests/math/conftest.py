import numpy as np
import pytest

import tiercel as ti


@pytest.fixture(autouse=True)
def strict_program(_fresh_program):
    ti.init(ti.cpu, fast_math=False, offline_cache=False)
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[False, True], ids=["strict", "fast_math"])
def fast_math(request, strict_program):
    ti.init(ti.cpu, fast_math=request.param, offline_cache=False)
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
