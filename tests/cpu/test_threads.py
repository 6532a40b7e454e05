"""Loops that are long enough to be shared among threads."""

import numpy as np
import pytest

from tiercel.ir import Buffer, Builder, Kernel, Memory, Site, Space, ops
from tiercel.ir.types import TYPES, f32, i32, u32
from tiercel.targets.cpu import CpuDevice
from tiercel.targets.device import DeviceOptions

THREADS = [1, 2, 5]


def launch(threads, build, *arrays):
    """Runs `build(builder, *buffers)` on the arrays."""
    kernel = Kernel("test", memories=[Memory(Space.FIELD) for _ in arrays])
    types = {type.numpy: type for type in TYPES.values()}
    buffers = [
        Buffer(memory, types[x.dtype], x.shape, x.strides, solid=True)
        for memory, x in zip(kernel.memories, arrays, strict=True)
    ]
    with Builder(kernel) as b:
        kernel.body.yields = build(b, *buffers) or []
    return CpuDevice(DeviceOptions(threads=threads, verify=True)).compile(kernel).launch([], arrays)


@pytest.mark.parametrize("threads", THREADS)
def test_every_cell_of_a_box_is_visited_once(threads):
    def build(b, counts):
        with b.parallel([(1, 40), (2, 67), (3, 131)]) as indices:
            b.atomic(ops.ADD, counts, indices, 1)

    counts, expected = np.zeros((2, 41, 70, 133), np.int32)
    expected[1:40, 2:67, 3:131] = 1
    launch(threads, build, counts)
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize(
    ("bins", "dtype", "combine"),
    [(7, "i4", "add"), (20_001, "f4", "add"), (3001, "f8", "add"), (900_000, "i8", "add"), (50, "i2", "max")],
)
def test_scatter_loses_no_update(threads, bins, dtype, combine):
    def build(b, keys, totals):
        with b.parallel([(0, keys.shape[0])]) as (i,):
            b.atomic(ops.Op.table[combine], totals, [b.load(keys, [i])], (i % 5).cast(totals.type))

    keys = np.random.default_rng(0).integers(0, bins, 300_007, np.int32)
    totals, expected = np.ones((2, bins), dtype)
    for _ in range(2):  # The second launch finds the private copies zeroed again.
        launch(threads, build, keys, totals)
        {"add": np.add, "max": np.maximum}[combine].at(expected, keys, (np.arange(len(keys)) % 5).astype(dtype))
    np.testing.assert_array_equal(totals, expected)


@pytest.mark.parametrize("threads", THREADS)
def test_tickets_are_unique(threads):
    def build(b, counter, tickets):
        with b.parallel([(0, tickets.shape[0])]) as (i,):
            b.store(tickets, [i], b.atomic(ops.ADD, counter, [0], 1))

    counter, tickets = np.zeros(1, np.int32), np.zeros(200_001, np.int32)
    launch(threads, build, counter, tickets)
    np.testing.assert_array_equal(np.sort(tickets), np.arange(len(tickets)))


def test_sums_and_random_numbers_do_not_depend_on_threads():
    def build(b, x, noise):
        total = b.variable(b.const(f32, 0))
        with b.parallel([(0, x.shape[0])]) as (i,):
            total.update(ops.ADD, b.load(x, [i]))
            b.store(noise, [i], b.random())
        return [total.get()]

    x = np.random.default_rng(1).uniform(1, 2, 3_000_001).astype(np.float32)
    outcomes = set()
    for threads in THREADS:
        noise = np.zeros(len(x), u32.numpy)
        outcomes.add((*launch(threads, build, x, noise), noise.tobytes()))
    ((total, _),) = outcomes
    assert total == np.float32(x.sum(dtype=np.float64))


@pytest.mark.parametrize("threads", THREADS)
def test_a_failure_on_any_thread_ends_the_launch(threads):
    def build(b, x):
        with b.parallel([(0, x.shape[0])]) as (i,):
            b.check(b.load(x, [i]).eq(0), lambda: Site("cell {}".format, ValueError), i)

    x = np.zeros(1_000_000, i32.numpy)
    for bad in (3, 999_999):
        x[bad] = 1
        with pytest.raises(ValueError, match=f"cell {bad}$"):
            launch(threads, build, x)
        x[bad] = 0
        launch(threads, build, x)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("shape", [(300_001,), (403, 517), (5, 60_001)])
def test_stencil_of_atomics(threads, shape):
    def build(b, x):
        with b.parallel([(2, n - 2) for n in shape]) as (i, *rest):
            for shift in (-2, 0, 1):
                b.atomic(ops.ADD, x, [i + shift, *(j - shift for j in rest)], shift + 3)

    x, expected = np.zeros((2, *shape), np.int32)
    for shift in (-2, 0, 1):
        moves = [shift, -shift][: len(shape)]
        expected[tuple(slice(2 + k, n - 2 + k) for k, n in zip(moves, shape, strict=True))] += shift + 3
    launch(threads, build, x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("threads", THREADS)
def test_rows_reduced_by_an_inner_loop(threads):
    def build(b, x, out):
        with b.parallel([(0, x.shape[0])]) as (i,):
            total, least = b.variable(i), b.variable(b.const(i32, 40))
            with b.loop(1, x.shape[1]) as loop:
                cell = b.load(x, [i, loop.index])
                total.set(total.get() - cell)
                with b.when((cell & 1).eq(1)):
                    b.store(x, [i, loop.index], 0)
                    least.set(ops.MIN(cell, least.get()))
            b.store(out, [0, i], total.get())
            b.store(out, [1, i], least.get())

    x = np.random.default_rng(2).integers(0, 10_000, (700, 203), np.int32)
    before, out = x.copy()[:, 1:], np.zeros((2, 700), np.int32)
    launch(threads, build, x, out)
    np.testing.assert_array_equal(out[0], np.arange(700) - before.sum(1))
    np.testing.assert_array_equal(out[1], before.min(1, where=before % 2 == 1, initial=40))
    np.testing.assert_array_equal(x[:, 1:], before * (before % 2 == 0))


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("side", "count"), [(9, 21), (30, 100_003), (1500, 30_001)])
def test_scatter_to_several_fields_at_one_place(threads, dtype, side, count):
    def build(b, places, vectors, scalars):
        with b.parallel([(0, count)]) as (p,):
            i, j = b.load(places, [0, p]), b.load(places, [1, p])
            for k in range(5):
                b.atomic(ops.ADD, vectors, [i, j + 1, k], (p % 4 + k).cast(vectors.type))
            with b.when((p % 3).eq(0)):
                b.atomic(ops.ADD, scalars, [i, j], -2)
            b.atomic(ops.ADD, scalars, [i, j + 1], 1)

    i, j = places = np.random.default_rng(3).integers(0, side - 1, (2, count), np.int32)
    (vectors, more), (scalars, fewer) = np.ones((2, side, side, 5), dtype), np.ones((2, side, side), dtype)
    for _ in range(2):
        launch(threads, build, places, vectors, scalars)
        np.add.at(more, (i, j + 1), np.arange(count)[:, None] % 4 + np.arange(5))
        np.add.at(fewer, (i[::3], j[::3]), -2)
        np.add.at(fewer, (i, j + 1), 1)
    np.testing.assert_array_equal(vectors, more)
    np.testing.assert_array_equal(scalars, fewer)
