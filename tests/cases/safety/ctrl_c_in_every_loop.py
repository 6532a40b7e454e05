"""Ctrl-C ends every kind of endless launch within a second of processor time a thread, and the next launch works."""

import asyncio
import contextlib
import io
import os
import signal
import threading
import time

import numpy as np
import taichi as ti

signal.signal(signal.SIGINT, signal.default_int_handler)
ti.init(arch=ti.cpu, cpu_max_num_threads=2)


@ti.kernel
def count(n: ti.i64) -> ti.i64:
    total = ti.i64(0)
    for i in range(n):
        total += i ^ (i >> 3)
    return total


@ti.kernel
def pairs(a: ti.types.ndarray()) -> float:
    total = 0.0
    for i, j in ti.ndrange(a.shape[0], a.shape[0]):
        total += ti.sin(a[i] - a[j])
    return total


@ti.kernel
def rows(a: ti.types.ndarray()) -> float:
    total = 0.0
    for i in a:
        for j in range(a.shape[0]):
            total += a[i] * a[j]
    return total


@ti.kernel
def heavy_cells(a: ti.types.ndarray()) -> float:
    total = 0.0
    for i, j in a:
        total += ti.sin(a[i, j] + j)
    return total


@ti.real_func
def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@ti.kernel
def recurse(n: int) -> int:
    return fibonacci(n)


@ti.kernel
def chatter(n: int):
    while n:
        print(n)


def interrupted(kernel, endless, presses=1):
    pressed = []

    def press():
        for _ in range(presses):
            start = time.process_time()
            while time.process_time() < start + 0.15:
                time.sleep(0.01)
            pressed.append(time.process_time())
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()
    try:
        kernel(endless)
    except KeyboardInterrupt:
        assert len(pressed) == presses and time.process_time() - pressed[-1] < 2, kernel
    else:
        raise AssertionError(f"{kernel} ended")


few, many = np.ones(3, np.float32), np.ones(300_000, np.float32)
trials = [
    (count, 9, 2**60),
    (pairs, few, np.ones(10**7, np.float32)),
    (rows, few, np.tile(many, 5)),
    (heavy_cells, np.broadcast_to(few, (3, 3)), np.broadcast_to(many, (10**9, len(many)))),
    (recurse, 9, 99),
    (chatter, 0, 1),
]
for kernel, short, endless in trials:
    expected = kernel(short)
    with contextlib.redirect_stdout(io.StringIO()):
        interrupted(kernel, endless)
    assert kernel(short) == expected

for _ in range(300):
    count(9)
signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does before each cell.
interrupted(count, 2**60)


async def under_another_handler():
    interrupted(count, 2**60, presses=2)


with contextlib.suppress(KeyboardInterrupt):  # asyncio's handler heard the presses too.
    asyncio.run(under_another_handler())

# The main thread waits its turn behind a kernel that is still running when the interpreter exits.
threading.Thread(target=count, args=(2**60,), daemon=True).start()
start = time.process_time()
while time.process_time() < start + 0.1:
    time.sleep(0.01)
interrupted(count, 9)
