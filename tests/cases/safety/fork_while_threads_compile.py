"""A child that is forked while another thread compiles and launches can do both itself."""

import itertools
import os
import signal
import threading
import time

import taichi as ti

ti.init(arch=ti.cpu, offline_cache=False, cpu_max_num_threads=2)


@ti.kernel
def total(step: ti.template()) -> ti.i64:
    result = ti.i64(0)
    for i in range(2_000_000):
        result += i % 2 * step
    return result


def compile_until_stopped():
    for step in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
        total(step)


total(0)
stop = threading.Event()
thread = threading.Thread(target=compile_until_stopped, daemon=True)
thread.start()
for _ in range(5):
    time.sleep(0.007)
    if not (child := os.fork()):
        signal.alarm(100)
        os._exit(total(-3) != -3_000_000)
    assert os.waitpid(child, 0)[1] == 0
stop.set()
thread.join()
