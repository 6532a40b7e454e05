"""Errors, printing, recursion and the cache, where launches do not wait."""

import threading

import numpy as np
import pytest

import tiercel as ti
from tiercel.runtime.program import program


def test_an_error_comes_at_the_next_synchronisation_and_the_device_goes_on(gpu):
    x, total = ti.field(ti.i32, 300), ti.field(ti.i32, ())

    @ti.kernel
    def shift(by: int):
        for i in x:
            x[i + by] = 1
            total[None] += 1
        total[None] += 1000

    shift(1)
    shift(0)  # It does not run.
    with pytest.raises(IndexError, match=r"(?s)index 300 is out of bounds.*shape \(300,\).*x\[i \+ by\]"):
        ti.sync()
    assert total[None] < 300  # Neither the thread that failed nor what followed has added its part.
    total[None] = 0
    shift(0)
    assert total[None] == 1300


def test_an_error_outlives_its_kernel(gpu):
    x = ti.field(ti.i32, 3)

    def launch_and_forget():
        @ti.kernel
        def divide(n: int):
            x[0] = 1 // n

        divide(0)

    launch_and_forget()
    with pytest.raises(ZeroDivisionError):
        x.to_numpy()


def test_debug_makes_each_launch_raise_its_own_error(gpu):
    ti.init(gpu, debug=True, offline_cache=False)

    @ti.kernel
    def insist(x: float, n: ti.i64):
        assert x < 0, f"{x} and {n}"

    with pytest.raises(AssertionError, match=r"1\.50* and -5000000000"):
        insist(1.5, -5_000_000_000)


def test_prints_of_all_threads_arrive(gpu, capsys):
    @ti.kernel
    def talk():
        print("first")
        for i in range(200):
            print(i, ti.u8(i), i * 0.5)

    talk()
    talk()
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == lines[201] == "first" and len(lines) == 402
    assert sorted(tuple(map(float, x.split())) for x in lines[1:201]) == [(i, i, i / 2) for i in range(200)]


def test_printing_too_much_warns(gpu, capsys):
    @ti.kernel
    def talk(n: int):
        for i in range(n):
            print(*[i] * 63)

    with pytest.warns(UserWarning, match="the rest is lost"):
        talk(17_000)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 2**20 // 64 - 1 and all(len(set(line.split())) == 1 for line in lines)
    talk(2)
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_recursion_stops_before_the_stack_ends(cuda):
    @ti.real_func
    def depth(n: int) -> int:
        if n == 0:
            return 0
        return depth(n - 1) + 1

    @ti.kernel
    def dive(n: int) -> int:
        return depth(n)

    with pytest.raises(RecursionError, match="cuda_stack_limit"):
        dive(1500)
    assert dive(20) == 20


def test_a_float_too_large_for_its_argument_is_infinite(gpu):
    @ti.kernel
    def both(x: ti.f32, y: ti.f16, flag: ti.u1) -> ti.f32:
        return x + y if flag else 0

    assert (both(1e300, 1, True), both(1, -1e6, True), both(1, 2, False)) == (np.inf, -np.inf, 0)


def test_threads_launch_side_by_side(gpu):
    @ti.kernel
    def triangle(n: int) -> int:
        total = 0
        for i in range(n):
            total += i
        return total

    results = {}
    workers = [
        threading.Thread(target=lambda n=n: results.update({n: {triangle(n) for _ in range(10)}})) for n in (10, 20, 30)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            action(worker)
    assert results == {10: {45}, 20: {190}, 30: {435}}


def test_the_cache_serves_a_second_program(gpu, tmp_path, monkeypatch):
    @ti.kernel
    def last(x: ti.types.ndarray(), k: int) -> int:
        for i in x:
            x[i] = i
        return x[k]

    device_type = type(program().device)
    for plan in (device_type.plan, None):
        monkeypatch.setattr(device_type, "plan", plan)
        ti.init(gpu, offline_cache_file_path=str(tmp_path))
        assert last(np.zeros(500, np.int32), 499) == 499
        with pytest.raises(IndexError, match="index 500"):
            last(np.zeros(500, np.int32), 500)
