"""Gradients across launches, and through whatever overwrites memory between them."""

import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from autodiff.gradients import check, differences, gradient, uniform, variable

import tiercel as ti

both_ways = pytest.mark.parametrize("checkpoint", [False, True], ids=["recorded", "checkpointed"])


@ti.kernel
def square(x: ti.template()):
    for i in ti.grouped(x):
        x[i] = 0.9 * x[i] * x[i] + 0.1


@ti.kernel
def add_sines(x: ti.template(), loss: ti.template()):
    for i in ti.grouped(x):
        loss[None] += ti.sin(x[i])


def peak_bytes(run):
    run()
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@both_ways
def test_a_simulation_without_a_time_axis(loss, checkpoint):
    x, v = variable(uniform(7, 2), ti.math.vec2), variable(np.zeros((7, 2)), ti.math.vec2)

    @ti.kernel
    def step():
        for i in x:
            for j in range(7):
                v[i] += 0.1 * (x[j] - x[i]) / ((x[j] - x[i]).norm_sqr() + 0.5)
        for i in x:
            v[i] *= 0.9
            x[i] += 0.1 * v[i] * v[i].norm()
        for i in x:
            loss[None] += x[i].x * v[i].y

    def run():
        v.fill(0)
        for _ in range(9):
            step()

    check(run, loss, x, checkpoint=checkpoint)


@both_ways
def test_indices_and_constants_that_are_overwritten(loss, checkpoint):
    x, choice, weight = variable(uniform(5)), ti.field(int, ()), ti.field(float, 5)
    buffer = np.zeros(5)

    @ti.kernel
    def pick(extra: ti.types.ndarray()):
        loss[None] += weight[choice[None]] * extra[choice[None]] * x[choice[None]] ** 2

    def run():
        for k in range(4):
            choice[None], buffer[:] = k, k + 1
            weight.from_numpy(uniform(5, seed=k))
            pick(buffer)

    check(run, loss, x, checkpoint=checkpoint)
    assert (choice[None], buffer[0]) == (3, 4)


@both_ways
def test_writes_from_python_cut_and_copies_carry_the_gradient(loss, checkpoint):
    x, y = (
        variable(uniform(4, 2), ti.math.vec2),
        ti.Vector.field(2, float, 4, offset=-2, needs_grad=True, needs_dual=True),
    )
    first = y.get_scalar_field(0)

    def run():
        y.copy_from(x)
        square(y)
        y[-1][0] = 0.5
        y[0] = [0.1, 0.2]
        square(y)
        add_sines(first, loss)
        add_sines(y.get_scalar_field(1), loss)
        first.fill(2)
        add_sines(first, loss)

    assert check(run, loss, x, checkpoint=checkpoint)[1, 0] == 0


def test_an_input_set_under_the_tape_gets_its_gradient(loss):
    x = variable(np.zeros(3))

    @ti.kernel
    def use(t: int):
        loss[None] += x[t] ** 2

    with ti.ad.Tape(loss):
        for t in range(3):
            x[t] = t + 1
            use(t)
        with pytest.warns(RuntimeWarning, match="not differentiated"):
            loss[None] += 1
    assert x.grad.to_numpy().tolist() == [2, 4, 6]


@both_ways
def test_step_numbers_kept_in_fields(loss, checkpoint):
    x, clock, lags = variable(uniform(4, 3)), ti.field(int, ()), ti.field(int)
    ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(lags)

    @ti.kernel
    def step():
        for i in range(3):
            x[(clock[None] + 1) % 4, i] = ti.sin(x[clock[None] % 4, i]) * x[lags[0], i]
        clock[None] += 1
        for i in range(3):
            x[clock[None] % 4, i] *= x[lags[3], i]
            loss[None] += x[clock[None] % 4, i]

    def run():
        clock[None] = 0
        for t in range(6):
            step()
            lags[3] = t % 4

    check(run, loss, x, before=lags.snode.parent(2).deactivate_all, checkpoint=checkpoint)


def test_each_tape_starts_the_gradients_of_ndarrays_afresh(loss):
    x = ti.ndarray(float, 1, needs_grad=True)

    @ti.kernel
    def triple(x: ti.types.ndarray()):
        x[0] *= 3
        loss[None] += x[0]

    assert [gradient(lambda: triple(x), loss, x)[0] for _ in range(2)] == [3, 3]
    assert gradient(lambda: triple(x), loss, x, clear_gradients=False)[0] == 12


def test_an_ndarray_of_structs(loss):
    items = ti.ndarray(ti.types.struct(mass=float, speed=float), 1, needs_grad=True)
    items.mass[0], items.speed[0] = 2, 3

    @ti.kernel
    def energy(items: ti.types.ndarray()):
        loss[None] += items[0].mass * items[0].speed ** 2

    for _ in range(2):
        with ti.ad.Tape(loss):
            energy(items)
    assert (items.grad[0].mass, items.grad[0].speed) == (9, 12)


def test_arrays_that_overlap(loss):
    x = ti.ndarray(float, 6, needs_grad=True, needs_dual=True)
    x.from_numpy(uniform(6))

    @ti.kernel
    def shift(source: ti.types.ndarray(), target: ti.types.ndarray()):
        for i in range(5):
            target[i + 1] = source[i] * source[i + 1]

    check(lambda: (shift(x, x), add_sines(x, loss)), loss, x)


def test_a_time_axis_costs_no_copies_and_checkpoints_cost_few(loss):
    steps, size = 100, 20_000
    history, state = ti.field(float, (steps + 1, size), needs_grad=True), variable(np.full(size, 0.5))

    @ti.kernel
    def advance(source: int, target: int):
        for i in range(1, size):
            history[target, i] = ti.sin(history[source, i - 1])

    clock = ti.field(int, ())

    @ti.kernel
    def tick():
        t = clock[None] % steps
        for i in range(size):
            history[t + 1, i] = ti.sin(history[t, i])
        clock[None] += 1

    def peak(step, **options):
        return peak_bytes(lambda: gradient(lambda: [step(t) for t in range(steps)], loss, state, **options)) / (
            8 * size
        )

    assert peak(lambda t: advance(t, t + 1)) < 2
    assert peak(lambda _: tick()) < 3
    assert peak(lambda _: square(state)) > steps
    assert peak(lambda _: square(state), checkpoint=True) < 3.2 * steps**0.5


@both_ways
def test_custom_gradients_see_their_inputs_and_may_clear_gradients(loss, checkpoint):
    x, scratch = variable(uniform(5)), variable(np.zeros(5))

    @ti.kernel
    def spread():
        for i in x:
            scratch[i] = ti.cos(x[i])
            scratch.grad[i] = 0

    @ti.kernel
    def gather(y: ti.template()):
        for i in x:
            y[i] += scratch[i] ** 2

    y = variable(np.zeros(5))

    @ti.ad.grad_replaced
    def both():
        spread()
        gather(y)

    @ti.ad.grad_for(both)
    def _():
        spread()
        gather.grad(y)
        spread.grad()

    def run():
        y.fill(0)
        for _ in range(3):
            both()
            square(x)
        add_sines(y, loss)

    check(run, loss, x, checkpoint=checkpoint)


def test_no_grad_and_stop_grad(loss):
    x, constant = variable([0.5]), ti.field(float, ())

    @ti.kernel
    def partly():
        constant[None] = x[0]
        loss[None] += constant[None]
        for i in x:
            ti.stop_grad(x)
            loss[None] += x[i]
        loss[None] += 2 * x[0]

    def run():
        partly()
        ti.ad.no_grad(add_sines)(x, loss)

    assert gradient(run, loss, x) == [2]
    with ti.ad.FwdMode(loss, x):
        run()
    assert loss.dual[None] == 2


@both_ways
def test_grad_check_passes_a_right_gradient_and_catches_a_wrong_one(loss, checkpoint):
    x = variable(uniform(3))
    start = x.to_numpy()
    with ti.ad.Tape(loss, grad_check=[x], checkpoint=checkpoint):
        square(x)
        add_sines(x, loss)
    np.testing.assert_allclose(x.to_numpy(), 0.9 * start**2 + 0.1)
    with pytest.raises(AssertionError, match=r"at \[0\]"), ti.ad.Tape(loss, grad_check=[x], checkpoint=checkpoint):
        ti.ad.no_grad(square)(x)
        add_sines(x, loss)


def test_validation_reports_only_the_cells_that_were_read():
    ti.init(arch=ti.cpu, debug=True)
    x, loss = variable(uniform(4)), variable(0.0)

    @ti.kernel
    def move(source: int, target: int):
        x[target] = 2 * x[source]

    with ti.ad.Tape(loss, validation=True):
        move(0, 1)
        move(1, 2)
    with (
        pytest.raises(ti.TaichiAssertionError, match=r"(?s)index \[0\].*x\[target\]"),
        ti.ad.Tape(loss, validation=True),
    ):
        move(0, 1)
        move(1, 0)


def test_a_kernel_prints_once_however_often_it_is_run(loss, capsys):
    x = variable(uniform(3))

    @ti.kernel
    def chatty() -> int:
        print("step")
        for i in x:
            for _ in range(i + 2):
                x[i] = ti.sin(x[i])
        return 7

    for checkpoint in (False, True):
        with ti.ad.Tape(loss, checkpoint=checkpoint):
            assert chatty() == 7
        assert capsys.readouterr().out == "step\n"


def test_hessian_vector_product_through_overwriting_and_at_a_minimum(loss):
    x, start, vector = variable(uniform(4)), uniform(4), uniform(4, seed=1)

    @ti.kernel
    def mix():
        for i in range(2):
            for j in range(3):
                x[2 * i] = ti.sin(x[2 * i] * x[2 * i + 1] + j)

    def run():
        mix()
        square(x)
        add_sines(x, loss)

    def slope(values):
        x.from_numpy(values)
        return np.vdot(gradient(run, loss, x), vector)

    expected = differences(slope, start)
    x.from_numpy(start)
    np.testing.assert_allclose(ti.ad.hessian_vector_product(run, loss, x, vector), expected, rtol=1e-6)

    @ti.kernel
    def bowl():
        for i in x:
            loss[None] += (ti.exp(x[i]) - 1) ** 2

    x.fill(0)
    np.testing.assert_allclose(ti.ad.hessian_vector_product(bowl, loss, [x], [vector]), [2 * vector])


def test_gradients_placed_late_or_beside_other_layouts(loss):
    x, y = ti.Vector.field(2, float), ti.field(float)
    for k in range(2):
        ti.root.dense(ti.i, 4).place(x.get_scalar_field(k))
    ti.root.dense(ti.i, 2).dense(ti.i, 2).place(y)
    x.fill([2, 3])

    @ti.kernel
    def run():
        for i in y:
            y[i] = x[i].x * x[i].y
        for i in y:
            loss[None] += y[i] * i

    with ti.ad.Tape(loss):
        run()
    ti.root.lazy_grad()
    assert gradient(run, loss, x).tolist() == [[3 * i, 2 * i] for i in range(4)]


def test_other_threads_stay_off_the_tape_and_tapes_do_not_nest(loss):
    x = variable([0.0])
    with ti.ad.Tape(loss):
        thread = threading.Thread(target=add_sines, args=(x, loss))
        thread.start()
        thread.join()
        add_sines(x, loss)
        with pytest.raises(ti.TaichiRuntimeError, match="inside another"), ti.ad.FwdMode(loss, x):
            pass
    assert x.grad[0] == 1


def test_a_differentiated_field_is_freed_when_dropped(loss):
    x = variable(uniform(4))
    gradient(lambda field=x: (square(field), add_sines(field, loss)), loss, x)
    storages = [weakref.ref(each._open().allocations[0].storage) for each in (x, x.grad)]
    del x
    gc.collect()
    assert [storage() for storage in storages] == [None, None]
