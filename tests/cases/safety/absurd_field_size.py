"""A field of 4 TB or 4 PB raises MemoryError or RuntimeError within 2 s, at the latest on first use.
The process can then start again with a sensible size."""

import time

import taichi as ti

for side in (10_000, 100_000):
    ti.init(arch=ti.cpu)
    start = time.process_time()
    try:
        huge = ti.field(ti.f32, shape=(side, side, side))
        huge[side - 1, side - 1, side - 1] = 1.0
    except (MemoryError, RuntimeError):
        assert time.process_time() - start < 2, "the error was slow to come"
    else:
        raise AssertionError(f"a field of {side}^3 cells raised nothing")

ti.init(arch=ti.cpu)
small = ti.field(ti.f32, shape=(10, 10, 10))
small.fill(2)
assert small.to_numpy().sum() == 2000
