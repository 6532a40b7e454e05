"""Processor time to compile and first run very large kernels: `python compile_time.py [tiercel|taichi] [NAME ...]`."""

import importlib
import os
import sys
import time

os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
ti = importlib.import_module(sys.argv[1] if len(sys.argv) > 1 else "tiercel")
ti.init(arch=ti.cpu, offline_cache=False)

SIDE = 19
table = ti.field(ti.f32, shape=(4, SIDE, SIDE))
line = ti.field(ti.f32, shape=64)


@ti.kernel
def multiply():
    for n in range(4):
        a = ti.Matrix([[table[n, i, j] for j in range(SIDE)] for i in range(SIDE)])
        product = a @ a.transpose()
        for i, j in ti.static(ti.ndrange(SIDE, SIDE)):
            table[n, i, j] = product[i, j]


@ti.kernel
def arithmetic(count: ti.template()):
    for i in line:
        total = line[i]
        for k in ti.static(range(count)):
            total = total * 0.999 + k
        line[i] = total


@ti.kernel
def accesses(count: ti.template()):
    for k in ti.static(range(count)):
        line[k % 64] += line[(7 * k + 1) % 64] * 0.5


CASES = {"matrices": multiply}
for count in (5_000, 10_000):
    CASES[f"arithmetic-{count}"] = lambda count=count: arithmetic(count)
    CASES[f"accesses-{count}"] = lambda count=count: accesses(count)

arithmetic(1)
for name in sys.argv[2:] or CASES:
    start = time.process_time()
    CASES[name]()
    ti.sync()
    print(f"{name:20}{time.process_time() - start:8.2f} s", flush=True)
