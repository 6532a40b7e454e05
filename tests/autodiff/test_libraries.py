"""Library routines pass a derivative on, or refuse it."""

import numpy as np
import pytest
from autodiff.gradients import check, gradient, uniform, variable

import tiercel as ti


@ti.kernel
def weigh(x: ti.template(), loss: ti.template()):
    for i in x:
        loss[None] += i * x[i] ** 2


def test_sorting_and_prefix_sums(loss):
    x = variable(uniform(7))

    def run():
        ti.algorithms.parallel_sort(x)
        ti.algorithms.PrefixSumExecutor(7).run(x)
        weigh(x, loss)

    check(run, loss, x)


def test_sorting_structs_by_key(loss):
    keys, items = ti.field(int, 3), ti.Struct.field({"mass": float}, shape=3, needs_grad=True)
    keys.from_numpy(np.array([2, 0, 1]))
    items.mass.fill(0.5)

    def run():
        ti.algorithms.parallel_sort(keys, items)
        weigh(items.mass, loss)

    assert list(gradient(run, loss, items.mass)) == [2, 0, 1]


def test_a_solver_is_refused_unless_it_needs_no_gradient(loss):
    b, x = variable(uniform(3)), variable(np.zeros(3))

    def solve():
        ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(lambda p, q: q.copy_from(p)), b, x)

    with pytest.raises(ti.TaichiCompilationError, match=r"cannot pass through ti\.linalg"), ti.ad.Tape(loss):
        solve()
    with ti.ad.Tape(loss):
        ti.ad.no_grad(solve)()
    np.testing.assert_allclose(x.to_numpy(), b.to_numpy())
