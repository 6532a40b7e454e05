"""Large local matrices and deep recursion work on the pool's threads, and on a thread with a small stack."""

import threading
from concurrent.futures import ThreadPoolExecutor

import taichi as ti

threading.stack_size(512 << 10)
ti.init(arch=ti.cpu, cpu_max_num_threads=2)


@ti.kernel
def tables(n: int) -> int:
    total = 0
    for i in range(8):
        a, b, c = ti.Vector.zero(ti.i64, 2**17), ti.Vector.zero(ti.i64, 2**17), ti.Vector.zero(ti.i64, 2**17)
        a[n], b[n], c[n] = i, i, i
        total += a[i] + b[i] + c[i]
    return total


@ti.real_func
def descend(n: int) -> int:
    notes = ti.Vector.zero(int, 500)
    notes[n % 500] = 1
    return 0 if n == 0 else descend(n - 1) + notes[n % 500]


@ti.kernel
def depths(n: int) -> int:
    total = 0
    for _ in range(8):
        total += descend(n)
    return total


def work():
    assert tables(5) == 15 and depths(1999) == 8 * 1999
    assert all(depths(1) == 8 for _ in range(250))
    try:
        depths(-1)
    except RecursionError as error:
        assert "descend(n - 1)" in str(error)
    else:
        raise AssertionError("runaway recursion raised nothing")


work()
with ThreadPoolExecutor(1) as pool:
    pool.submit(work).result()
