"""Lists, inspection, memory and errors of sparse fields."""

import numpy as np
import pytest

import tiercel as ti


def test_a_serial_loop_may_update_the_cell_of_a_sparse_loop(arch):
    x, y, weights = ti.field(ti.i32), ti.field(ti.i32), ti.field(ti.i32, 256)
    ti.root.pointer(ti.i, 4).place(x)
    ti.root.pointer(ti.i, 4).place(y)

    @ti.kernel
    def run():
        for i in x:
            for k in range(256):
                y[i] = y[i] ^ weights[k] * (weights[k] + 3) * (k + 5)

    x[1] = 1
    weights.from_numpy(values := np.arange(256, dtype=np.int32))
    run()
    assert y[1] == np.bitwise_xor.reduce(values * (values + 3) * (values + 5))


def test_lists_grow_in_parallel_and_are_emptied(arch):
    n = 100_000 if arch is ti.cpu else 600
    x = ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 8).dynamic(ti.j, n, chunk_size=16)
    node.place(x)

    @ti.kernel
    def fill():
        for k in range(n):
            x[k % 3 * 2].append(k + 1)

    @ti.kernel
    def double_and_measure(lengths: ti.types.ndarray()):
        for i, j in x:
            if i == 2:
                x[i].append(-x[i, j])
        x[0].deactivate()
        for i in lengths:
            lengths[i] = ti.length(node, i)

    fill()
    double_and_measure(lengths := np.zeros(8, np.int32))
    assert lengths.tolist() == [0, 0, 2 * (n // 3), 0, n // 3, 0, 0, 0]
    rows = x.to_numpy()
    assert not rows[0].any() and rows[2].sum() == 0
    assert sorted(rows[4, : n // 3]) == list(range(3, n + 1, 3))


def test_a_full_list_raises_and_keeps_its_elements(arch):
    x = ti.field(ti.i32)
    ti.root.dynamic(ti.i, 5, chunk_size=2).place(x)

    @ti.kernel
    def add(value: int) -> int:
        x.append(value)
        return x.length()

    assert [add(k) for k in range(1, 6)] == [1, 2, 3, 4, 5]
    with pytest.raises(ti.TaichiRuntimeError, match=r"(?s)full with its 5 elements.*x\.append"):
        add(6)
    assert x.to_numpy().tolist() == [1, 2, 3, 4, 5]


def test_an_exhausted_arena_raises_and_its_blocks_are_reused():
    ti.init(ti.cpu, offline_cache=False, sparse_memory_GB=0.001)
    x = ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 4096)
    node.dense(ti.i, 1024).place(x)

    @ti.kernel
    def touch(first: int, count: int):
        for k in range(first, first + count):
            x[k * 1024] += 1

    with pytest.raises(MemoryError, match="sparse_memory_GB"):
        touch(0, 4096)
    for first in range(0, 4000, 200):
        node.deactivate_all()
        touch(first, 200)
    assert ti.sparse.usage(x) == 200 / 4096 and x.to_numpy().sum() == 200


def test_writes_that_must_not_activate(arch):
    x = ti.field(ti.i32)
    node = ti.root.hash(ti.i, 1 << 20)
    node.dense(ti.i, 4).place(x)

    @ti.kernel
    def run():
        ti.no_activate(node)
        for i in range(16):
            x[i] += 2

    x[5] = 1
    run()
    assert [x[i] for i in range(3, 9)] == [0, 2, 3, 2, 2, 0]
    assert node._num_dynamically_allocated == 1


def test_inspection():
    ti.init(ti.cpu, offline_cache=False)
    x, y = ti.field(ti.f32), ti.field(ti.f64)
    top = ti.root.pointer(ti.ij, (4, 2))
    leaf = top.dense(ti.ij, 8)
    leaf.place(x, y)

    @ti.kernel
    def look() -> ti.types.vector(4, ti.i64):
        cells = 0
        for _i, _j in x.loop_range():
            cells += 1
        block = ti.rescale_index(x, top, [17, 9])
        return [cells, block[0], block[1], ti.get_addr(y, [0, 1]) - ti.get_addr(y, [0, 0])]

    x[0, 0] = 1
    assert list(look()) == [64, 2, 1, 8]
    assert (x.parent(), x.parent(2), x.parent(3), x.snode.shape, top.shape) == (leaf, top, ti.root, (32, 16), (4, 2))
    assert (leaf._cell_size_bytes, top._cell_size_bytes) == (16, 1024)


def test_a_grid_of_structs(arch):
    grid = ti.sparse.grid({"mass": ti.f32, "position": ti.math.vec2}, (10, 10))
    grid[3, 4].mass = 2
    assert ti.sparse.usage(grid) == 0.01 and grid[3, 4].mass == 2 and grid[0, 0].mass == 0
