"""Every way of building loops gives PyTorch's answer."""

import math

import pytest
import torch
from torch_loops import SHAPES

import tiercel as ti

LOOSELY = {"rtol": 2e-4, "atol": 2e-5}


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("function", SHAPES, ids=lambda function: function.__name__)
def test_loops(same_as_eager, function, dynamic):
    assert not same_as_eager(function, *map(torch.randn, SHAPES[function]), dynamic=dynamic, **LOOSELY)


def test_one_dynamic_kernel_serves_every_size():
    def f(x, y):
        return (x + y.t()).softmax(1), x.sum(0), x.cumsum(1)

    compiled = torch.compile(f, backend=ti.pytorch.backend, dynamic=True)
    for rows, columns in [(700, 130), (2, 3), (17, 16), (33, 1000)]:
        x, y = torch.randn(rows, columns), torch.randn(columns, rows)
        with torch.compiler.set_stance("default" if rows == 700 else "fail_on_recompile"):
            torch.testing.assert_close(compiled(x, y), f(x, y), **LOOSELY)


def test_reductions_with_nan_and_ties(same_as_eager):
    def f(x):
        return x.amax(1), x.amin(0), x.argmax(1), x.argmin(0), x.t().argmax(), x.cummax(1), x.sum(1), x.isnan().all(1)

    x = torch.randint(0, 3, (20, 40)).float()
    x[3, 20] = x[3, 30] = x[7, 2] = math.nan
    x[5], x[6, 9] = -math.inf, math.inf
    assert not same_as_eager(f, x)


def test_long_sums_and_variances_do_not_drift():
    def f(x, offset):
        return x.sum(), x.view(-1, 40).sum(0), x.cumsum(0)[-1], offset.var(1)

    x, offset = torch.full((4_000_000,), 0.1), torch.randn(2, 5000) / 100 + 1e4
    exact = [y.float() for y in f(x.double(), offset.double())]
    torch.testing.assert_close(list(torch.compile(f, backend=ti.pytorch.backend)(x, offset)), exact, rtol=5e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scatter_loses_no_update(same_as_eager, dtype):
    def f(totals, where, x):
        return totals.index_put((where,), x, accumulate=True), totals[:, 0].scatter_add(0, where, x[:, 0])

    where = torch.randint(0, 400, (20_000,))
    assert not same_as_eager(f, torch.zeros(400, 20, dtype=dtype), where, torch.ones(20_000, 20, dtype=dtype))


def test_a_bad_index_raises_and_the_next_call_works():
    look_up = torch.compile(lambda table, where: table[where] + 1, backend=ti.pytorch.backend)
    table, where = torch.zeros(10, 4), torch.zeros(100, dtype=torch.long)
    for bad in (10, -11, 2**32):
        with pytest.raises(IndexError, match=f"index {bad} is out of range for a dimension of size 10"):
            look_up(table, where.index_fill(0, torch.tensor(77), bad))
    assert look_up(table, where - 10).eq(1).all()
