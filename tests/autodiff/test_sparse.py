"""Gradients of sparse fields, whose set of active cells grows under the tape."""

import numpy as np
import pytest
from autodiff.gradients import check, uniform, variable

import tiercel as ti

TREES = {
    "pointer": lambda: ti.root.pointer(ti.i, 4).pointer(ti.i, 4).dense(ti.i, 4),
    "bitmasked": lambda: ti.root.pointer(ti.i, 8).bitmasked(ti.i, 8),
    "hash": lambda: ti.root.hash(ti.i, 16).dense(ti.i, 4),
}


def sparse_field(node):
    field = ti.field(float)
    node.place(field, field.grad, field.dual)
    return field


@pytest.mark.parametrize("checkpoint", [False, True], ids=["recorded", "checkpointed"])
@pytest.mark.parametrize("tree", TREES)
def test_each_loop_is_reversed_over_the_cells_that_it_saw(loss, tree, checkpoint):
    x, grid = variable(uniform(5)), sparse_field(TREES[tree]())

    @ti.kernel
    def step(t: int):
        for i in grid:
            grid[i] = ti.sin(grid[i] + x[0])
        for p in x:
            grid[(13 * p + 5 * t) % 64] += x[p] * x[(p + 1) % 5]
        for i in grid:
            loss[None] += x[1] * (grid[i] + grid[(i + 9) % 64] + 1) ** 2

    def run():
        for t in range(3):
            step(t)
            grid[63 - 9 * t] = 0.5

    check(run, loss, x, before=ti.root.deactivate_all, checkpoint=checkpoint)


def test_lists(loss):
    x, items = variable(uniform(12)), sparse_field(ti.root.dense(ti.i, 2).dynamic(ti.j, 64, chunk_size=4))

    @ti.kernel
    def run():
        for p in x:
            items[p % 2].append(x[p] ** 2)
        for i, j in items:
            loss[None] += items[i, j] * x[i] / items[i].length()

    check(lambda: (run(), run()), loss, x, before=ti.root.deactivate_all)


def test_a_bare_gradient(loss):
    x, grid = variable(uniform(5)), sparse_field(TREES["pointer"]())

    @ti.kernel
    def run():
        for p in x:
            grid[13 * p] += 3 * x[p]
        for i in grid:
            loss[None] += grid[i] ** 2

    run()
    loss.grad[None] = 1
    run.grad()
    np.testing.assert_allclose(x.grad.to_numpy(), 18 * x.to_numpy())
