import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tiercel as ti


@pytest.fixture(autouse=True)
def _frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_a_field_that_one_thread_has_yet_to_place_does_not_stop_another():
    @ti.kernel
    def answer() -> int:
        return 42

    x = ti.field(int)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(answer).result() == 42
    ti.root.dense(ti.i, 3).place(x)


@ti.kernel
def squares(x: ti.template(), loss: ti.template()):
    for i in x:
        loss[None] += x[i] ** 2


@ti.kernel
def pick(a: ti.types.ndarray(), k: int) -> int:
    return a[k]


def test_threads_make_fields_compile_launch_fail_and_differentiate_at_once():
    together = threading.Barrier(3)

    def work(me):
        x, loss, a = ti.field(float), ti.field(float, (), needs_grad=True), np.full(me, me, np.int32)
        together.wait()
        ti.root.dense(ti.i, 50 * me).place(x, x.grad)
        x.fill(me)
        for _ in range(40):
            others = [ti.field(float, 2) for _ in range(5)]
            with ti.ad.Tape(loss):
                squares(x, loss)
            assert (x.grad.to_numpy() == 2 * me).all() and loss[None] == 50 * me**3
            assert [pick(a, 0) for _ in others] == [me] * 5
            with pytest.raises(IndexError, match=f"index {me} "):
                pick(a, me)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 2, 3]))


def test_a_tape_spares_the_gradients_of_another_thread_until_it_needs_them():
    x, y, loss, other_loss = (ti.field(float, shape, needs_grad=True) for shape in (4, 4, (), ()))
    x.fill(3)

    def differentiate(field, result):
        with ti.ad.Tape(result):
            squares(field, result)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(differentiate, x, other_loss).result()
        differentiate(y, loss)
        assert x.grad[0] == 6
        differentiate(x, loss)
        assert x.grad[0] == 6
    differentiate(y, loss)
    assert x.grad[0] == 0
