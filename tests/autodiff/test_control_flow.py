"""Gradients through everything that one kernel can hold."""

import numpy as np
import pytest
from autodiff.gradients import check, gradient, uniform, variable

import tiercel as ti
from tiercel.autodiff import checkpoints
from tiercel.autodiff.activity import Activity
from tiercel.autodiff.demands import Demands
from tiercel.autodiff.outline import Outline
from tiercel.autodiff.prepare import prepare
from tiercel.autodiff.reverse import reverse
from tiercel.ir import Buffer, Builder, Kernel, Memory, Space, ops
from tiercel.ir.types import f32, i32
from tiercel.targets.interpreter import Interpreter


def test_while_break_continue_and_early_return(loss):
    x = variable(uniform(19))

    @ti.func
    def settle(h, n):
        for k in range(n):
            if k % 3 == 1:
                continue
            h = ti.sin(h) + 0.3 * h
            if h > 1.25:
                return h * h
        return h

    @ti.kernel
    def run():
        for i in x:
            h = x[i]
            while True:
                h = 1.1 * settle(h, i % 5) + 0.01 * x[(i + 1) % 19]
                if h > 1.5:
                    break
            loss[None] += h

    check(run, loss, x, 1e-5)


def test_statements_between_loops_share_variables(loss):
    x = variable(uniform(21))

    @ti.kernel
    def run():
        total, top = 0.0, 0.0
        for i in x:
            total += x[i] ** 2
            ti.atomic_max(top, x[i])
        scale = top / ti.sqrt(total)
        for i in x:
            loss[None] += ti.exp(x[i] * scale)
        loss[None] *= scale

    check(run, loss, x)


@pytest.mark.parametrize("size", [4, 24], ids=["in registers", "in memory"])
def test_local_vectors_with_run_time_indices(loss, size):
    x = variable(uniform(9))

    @ti.kernel
    def run(steps: int):
        for i in x:
            table = ti.Vector.zero(float, size) + 0.5
            for k in range(steps + i):
                if x[i] > 0.5:
                    table[(3 * k + i) % size] *= ti.sin(table[k % size] + x[i])
            loss[None] += table.norm()

    check(lambda: run(30), loss, x)


def test_recursion(loss):
    x = variable(uniform(6))

    @ti.real_func
    def fold(h: float, n: int) -> float:
        if n == 0:
            return h
        return ti.sin(fold(h * x[n], n - 1)) * fold(h, n // 2)

    @ti.kernel
    def run():
        for i in x:
            loss[None] += fold(x[i], i)

    check(run, loss, x)


def test_a_loop_far_longer_than_the_checkpoint_stack(loss):
    rate, steps = variable([1e-6, -2e-6, 3e-6]), 300_000

    @ti.kernel
    def run():
        for i in rate:
            balance = 1.0
            for _ in range(steps + i):
                balance *= 1 + rate[i]
            loss[None] += balance

    counts = steps + np.arange(3)
    np.testing.assert_allclose(gradient(run, loss, rate), counts * (1 + rate.to_numpy()) ** (counts - 1), rtol=1e-9)


def test_iterations_of_a_parallel_loop_that_depend_on_each_other(loss):
    x, y = variable(uniform(12)), variable(np.zeros(13))

    @ti.kernel
    def run():
        for i in range(12):
            y[i + 1] = ti.sin(y[i] + x[i])
        loss[None] = y[12]

    check(run, loss, x)


def test_product_and_minimum_reductions(loss):
    x, low = variable(uniform(10)), variable(0.0)

    @ti.kernel
    def run():
        loss[None], low[None] = 1, 9
        for i in x:
            loss[None] *= x[i]
            ti.atomic_min(low[None], x[i])
        loss[None] += low[None] ** 2

    check(run, loss, x)


def test_branches_not_taken_give_no_nan(loss):
    x, data = variable([0.0, -1.0, 2.0]), variable([np.nan, 1.0, np.inf])

    @ti.kernel
    def run():
        for i in x:
            root, inverse, product = ti.sqrt(x[i]), 1 / x[i], x[i] * data[i]
            loss[None] += ti.select(x[i] > 0, ti.log(x[i]), 0) + ti.sqrt(ti.max(x[i] - 1, 0))
            if x[i] > 0:
                loss[None] += root * inverse
            if i == 1:
                loss[None] += product

    slope = 0.5 + 0.5 - 0.5 * 2**-1.5
    np.testing.assert_allclose(gradient(run, loss, x), [0, 1, slope])
    with ti.ad.FwdMode(loss, x, seed=[1, 1, 1]):
        run()
    assert loss.dual[None] == pytest.approx(1 + slope)


def test_random_numbers_are_replayed(loss):
    x, y = variable(uniform(40)), variable(np.zeros(40))

    @ti.kernel
    def run(scale: float):
        for i in x:
            h = x[i]
            while ti.random() < 0.6:
                h *= scale * ti.random()
            y[i] = h
            loss[None] += h

    np.testing.assert_allclose(gradient(lambda: run(1), loss, x) * x.to_numpy(), y.to_numpy())
    with pytest.raises(ti.TaichiCompilationError, match="random numbers"):
        run.grad(1)
    x.grad.fill(0)
    run(2)
    run.grad(2)
    np.testing.assert_allclose(x.grad.to_numpy() * x.to_numpy(), y.to_numpy())
    with pytest.raises(ti.TaichiCompilationError, match="random numbers"):
        run.grad(3)


def test_slots_taken_with_an_atomic_counter(loss):
    x, packed, count = variable(uniform(30)), variable(np.zeros(30)), ti.field(int, ())

    @ti.kernel
    def run():
        count[None] = 0
        for i in x:
            if x[i] > 0.7:
                packed[ti.atomic_add(count[None], 1)] = x[i]
        for k in range(count[None]):
            loss[None] += packed[k] ** 3

    check(run, loss, x)
    check(run, loss, x, checkpoint=True)
    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)cannot be computed again.*packed\[ti.atomic_add"):
        run.grad()


def test_what_cannot_be_differentiated_names_its_line(loss):
    x = variable(uniform(3))

    @ti.kernel
    def through_bits():
        loss[None] = ti.bit_cast(ti.bit_cast(x[0], ti.u64) + 1, ti.f64)

    @ti.kernel
    def from_gradient():
        loss[None] = x[0] * x.grad[1]

    @ti.kernel
    def overwrites_repeatedly():
        for i in x:
            for _ in range(3):
                x[i] = ti.sin(x[i])

    for kernel, line in [(through_bits, "bit_cast"), (from_gradient, r"x\.grad\[1\]"), (overwrites_repeatedly, "sin")]:
        with pytest.raises(ti.TaichiCompilationError, match=rf"(?s)test_control_flow\.py.*{line}"):
            kernel.grad()


def test_a_bare_gradient_reads_memory_as_it_is_and_checks_its_indices(loss):
    x = variable([3.0])

    @ti.kernel
    def square(i: int):
        x[i] = x[i] ** 2

    x.grad[0] = 1
    with pytest.warns(RuntimeWarning, match="reads memory as it is now"):
        square.grad(0)
    assert (x[0], x.grad[0]) == (3, 6)
    with pytest.raises(IndexError, match=r"x\[i\]"):
        square.grad(1)


def nested_loops(depth, step):
    kernel = Kernel("nested", memories=[Memory(Space.FIELD), Memory(Space.FIELD)])
    x, adjoint = (Buffer(memory, f32, (), ()) for memory in kernel.memories)
    with Builder(kernel) as b:
        count, h = b.arg(i32), b.variable(b.load(x))

        def nest(left):
            with b.loop(0, count):
                h.set(step(h.get(), b.load(x)))
                if left:
                    nest(left - 1)

        nest(depth - 1)
        b.store(x, [], h.get())
    return reverse(Demands(Activity(Outline(prepare(kernel, {x: adjoint}).kernel), {x: adjoint})))


def test_a_sum_needs_no_checkpoints_and_nesting_multiplies_no_code():
    summed = [inst.op for inst in nested_loops(4, lambda h, x: h + ops.SIN(x)).walk()]
    assert (summed.count(ops.FOR), summed.count(ops.DECLARE), summed.count(ops.SIN)) == (4, 0, 0)
    deep = nested_loops(8, lambda h, x: ops.TANH(h * x))
    assert sum(inst.op is ops.TANH for inst in deep.walk()) <= 8 * (8 + 1)


@pytest.mark.parametrize(("count", "most_runs"), [(0, 0), (1, 0), (5, 1), (15, 2), (35, 3), (200, 6)])
def test_checkpoints_visit_every_state_within_the_binomial_bound(monkeypatch, count, most_runs):
    monkeypatch.setattr(checkpoints, "MOST_SLOTS", 4)
    kernel = Kernel("schedule", memories=[Memory(Space.FIELD)])
    tally = Buffer(kernel.memories[0], i32, (2, 200), (800, 4))
    with Builder(kernel) as b:
        state, visits = b.variable(b.const(i32, 0)), b.variable(b.const(i32, 0))

        def advance(k):
            state.set(state.get() + 3)
            b.atomic(ops.ADD, tally, [0, k], 1)

        def visit(k):
            b.store(tally, [1, visits.update(ops.ADD, b.const(i32, 1))], state.get())

        checkpoints.last_to_first(b.arg(i32), None, [state], [], advance, visit)
    runs, seen = found = np.zeros((2, 200), np.int32)
    Interpreter().compile(kernel).launch([count], [found])
    assert seen[:count].tolist() == [3 * k for k in reversed(range(count))]
    assert runs.max() == most_runs
