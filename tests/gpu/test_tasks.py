"""How kernels are cut into tasks and spread over threads."""

import numpy as np
import pytest

import tiercel as ti
from tiercel.ir import Buffer, Builder, Kernel, Memory, Space, ops
from tiercel.ir.types import i32
from tiercel.passes.split_tasks import split_tasks
from tiercel.runtime.program import program
from tiercel.targets.interpreter import Interpreter


def launches_of(stand_in, kernel, *args):
    """The (blocks, block size) of each task."""
    ti.sync()
    stand_in.launches.clear()
    kernel(*args)
    ti.sync()
    return [launch[1:] for launch in stand_in.launches]


def test_cheap_values_and_fixed_cells_need_no_serial_task(stand_in):
    x, scale = ti.field(ti.f32, 1000), ti.field(ti.f32, ())

    @ti.kernel
    def ramp(n: int):
        step = scale[None] / n
        for i in range(n - 1):
            x[i] = i * step + ti.random() * 0

    scale[None] = 600
    assert launches_of(stand_in, ramp, 300) == [(3, 128)]
    assert launches_of(stand_in, ramp, -5) == [(1, 128)]
    np.testing.assert_allclose(x.to_numpy()[:300], [*range(0, 598, 2), 0], rtol=1e-6)


def test_a_bound_is_read_before_the_loop_changes_it(gpu):
    x, count = ti.field(ti.i32, 9000), ti.field(ti.i32, ())

    @ti.kernel
    def grow():
        for i in range(count[None]):
            x[ti.atomic_add(count[None], 1)] = i + 1

    count[None] = 4500
    grow()
    assert count[None] == 9000 and sorted(x.to_numpy()[4500:]) == list(range(1, 4501))


def nested_control():
    """Parallel loops within a branch, within loops that carry values."""
    kernel = Kernel("nested", memories=[Memory(Space.FIELD)])
    x = Buffer(kernel.memories[0], i32, (40,), (4,))
    with Builder(kernel) as b:
        rounds, one, other = b.arg(i32), b.variable(b.const(i32, 1)), b.variable(b.const(i32, 2))
        with b.when(rounds.ne(7)), b.loop(0, rounds) as outer:
            with b.repeat(outer.index.ne(1)) as inner:
                with b.when((one.get() & 1).eq(1)):
                    with b.parallel([(outer.index, 40)]) as (i,):
                        b.atomic(ops.ADD, x, [i], one.get() + i)
                    other.set(other.get() + b.load(x, [39]))
                one.set(one.get() + 1)
                inner.again = (one.get() & 3).ne(0)
            swapped = one.get(), other.get()
            other.set(swapped[0])
            one.set(swapped[1])
        kernel.body.yields = [one.get(), other.get()]
    return kernel


def test_control_flow_around_parallel_loops(gpu):
    executables = [device.compile(nested_control()) for device in (Interpreter(), program().device)]
    for rounds in (4, 7, 0, 1):
        arrays = np.zeros((2, 40), np.int32)
        expected, got = (each.launch([rounds], [array]) for each, array in zip(executables, arrays, strict=True))
        assert got == expected and (arrays[0] == arrays[1]).all() and arrays.any() == (rounds in (1, 4))


def test_a_kernel_without_effects_has_no_task():
    with Builder(Kernel("idle")) as b:
        b.arg(i32) + 1
    assert split_tasks(b.kernel).steps == []


@pytest.mark.parametrize("shape", [(1,), (70_001,), (3, 0), (37, 5, 211)])
def test_every_index_is_visited_once(gpu, shape):
    @ti.kernel
    def count(x: ti.types.ndarray()):
        ti.loop_config(block_dim=48)
        for index in ti.grouped(x):
            x[index] += 1 + index.sum()

    x = np.zeros(shape, np.int32)
    count(x)
    assert (x == 1 + np.indices(shape).sum(0)).all()


def test_a_loop_of_many_more_iterations_than_threads(gpu):
    @ti.kernel
    def total(rows: int, columns: int, depth: int) -> ti.i64:
        result = ti.i64(0)
        for i, j, k in ti.ndrange(rows, (-5, columns), depth):
            result += (i * 7 + j) * k
        return result

    for shape in [(101, 32, 97), (3, -4, 70_001), (70_001, -3, 3)]:
        i, j, k = np.ogrid[: shape[0], -5 : shape[1], : shape[2]]
        assert total(*shape) == ((i * 7 + j) * k).sum()


def test_bounds_at_the_ends_of_their_type(gpu):
    @ti.kernel
    def total(begin: ti.i32, end: ti.i32) -> ti.i64:
        result = ti.i64(0)
        for i in range(begin, end):
            result += i
        return result

    for begin, end in [(2**31 - 5000, 2**31 - 1), (-(2**31), -(2**31) + 77), (2**31 - 1, -(2**31))]:
        assert total(begin, end) == sum(range(begin, end))


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64, ti.i32, ti.u64])
def test_reductions(gpu, dtype):
    values = np.random.default_rng(0).integers(1, 100, 10_007).astype(dtype.numpy)
    out = ti.field(dtype, 4)

    @ti.kernel
    def reduce(x: ti.types.ndarray(), elsewhere: int):
        for i in x:
            out[0] += x[i]
            if x[i] > 100:
                out[elsewhere] += 1
        for i in x:
            ti.atomic_max(out[1], x[i])

    reduce(values, 10**9)
    assert list(out.to_numpy()) == [values.sum(), values.max(), 0, 0]


def test_a_reduction_makes_one_atomic_for_each_block(stand_in):
    @ti.kernel
    def total(x: ti.types.ndarray()) -> float:
        result = 0.0
        for i in x:
            result += x[i]
        return result

    assert total(np.ones(50_000, np.float32)) == 50_000
    before, _, after = stand_in.modules[-1].partition("barrier.red")
    assert "shfl.sync" in before and "atom.global.add" not in before and after.count("atom.global.add") == 1


def test_counters_are_gathered_in_shared_memory(gpu):
    bins = ti.field(ti.i32, (7, 50))

    @ti.kernel
    def count(x: ti.types.ndarray()):
        for i in x:
            bins[x[i] // 50, x[i] % 50] += 1

    values = np.random.default_rng(1).integers(0, 350, 20_000, np.int32)
    count(values)
    assert (bins.to_numpy().ravel() == np.bincount(values, minlength=350)).all()


@pytest.mark.parametrize("columns", [64, 45])
def test_a_warp_combines_what_its_lanes_add_to_one_cell(gpu, columns):
    @ti.kernel
    def sums(x: ti.types.ndarray(), out: ti.types.ndarray()):
        for i, j in x:
            if x[i, j] < 99:
                out[i] += x[i, j]

    x, out = np.random.default_rng(2).integers(0, 100, (30, columns)).astype(np.float32), np.zeros(30, np.float32)
    sums(x, out)
    assert (out == (x * (x < 99)).sum(1)).all()


def test_memory_instructions(stand_in):
    x, y = (ti.Vector.field(4, ti.f32, 100, layout=ti.Layout.AOS) for _ in range(2))
    bins, rows = ti.field(ti.i32, 10), ti.field(ti.f32, 10)

    @ti.kernel
    def work():
        for i in x:
            y[i] = 2 * x[i]
        for i in x:
            bins[i % 10] += 1
        for i, j in ti.ndrange(10, 64):
            rows[i] += j

    work()
    copy, count, add = stand_in.modules[-1].split(".entry")[1:]
    assert "ld.global.nc.v4" in copy and "st.global.v4" in copy
    assert "atom.shared.add" in count and "shfl.sync.bfly" in add


def test_strict_arithmetic_is_not_fused_or_flushed(stand_in):
    @ti.kernel
    def work(x: float, y: float) -> float:
        return ti.sqrt(x * y + x) / y

    ti.init(ti.cuda, fast_math=False, offline_cache=False)
    assert work(3, 2) == 1.5
    assembly = stand_in.modules[-1]
    assert all(f"{name}.rn.f32" in assembly for name in ("mul", "add", "sqrt", "div")) and "ftz" not in assembly


def test_more_arguments_than_a_launch_takes(gpu):
    count = 600
    wide = ti.types.vector(count, ti.i32)

    @ti.kernel
    def total(v: wide) -> int:
        return v.sum()

    assert [total(wide(list(range(k, k + count)))) for k in (0, 1)] == [179_700, 180_300]


def test_repeated_launches_go_as_a_graph(stand_in):
    x = ti.field(ti.i32, 10)

    @ti.kernel
    def step(amount: int):
        for _ in ti.static(range(3)):
            for i in x:
                x[i] += amount

    for amount in [1] * 40 + [100, 1]:
        step(amount)
    assert x[3] == 3 * 141 and stand_in.calls["cuGraphLaunch"] == 26
