"""Gathers that share a read, straight from a field or an array or through an interleaved copy."""

import gc

import numpy as np
import pytest

import tiercel as ti
from tiercel.targets.cpu import device

N, NEAR = 300, 40


def indices(seed=0):
    near = ti.field(ti.i32, shape=(N, NEAR))
    near.from_numpy(np.random.default_rng(seed).integers(0, N, (N, NEAR), np.int32))
    return near


@pytest.mark.parametrize("width", [0, 4, 8])
@pytest.mark.parametrize("size", [2, 3, 6])
@pytest.mark.parametrize("dtype", [ti.u8, ti.f32, ti.f64])
def test_components_arrive_in_their_places(dtype, size, width):
    ti.init(cpu_vector_width=width, offline_cache=False, verify_ir=True)
    near, numbers = indices(), np.random.default_rng(1).integers(0, 99, (N, size)).astype(dtype.numpy)
    planes, packed = ti.Vector.field(size, dtype, shape=N), ti.Vector.field(size, dtype)
    ti.root.dense(ti.i, N).place(packed)
    out = ti.Vector.field(size, ti.i32, shape=(3, N))
    planes.from_numpy(numbers)
    packed.from_numpy(numbers)

    @ti.kernel
    def add_up(count: int, array: ti.types.ndarray(ti.types.vector(size, dtype), 1)):
        for k, source in ti.static(enumerate([planes, packed, array])):
            for i in range(count):
                total = ti.Vector.zero(ti.i32, size)
                for m in range(NEAR):
                    if near[i, m] % 3 != 1:
                        total += int(source[near[i, m]])
                out[k, i] = total

    table = near.to_numpy()
    expected = (numbers[table].astype(int) * (table % 3 != 1)[..., None]).sum(1)
    for count in (5, N):  # Only the longer loop repays a copy.
        add_up(count, numbers)
        assert (out.to_numpy()[:, :count] == expected[:count]).all()


def test_the_copy_follows_the_field_and_goes_with_the_kernel():
    ti.init(offline_cache=False)
    near, x, out = indices(), ti.Vector.field(3, ti.f32, shape=N), ti.field(ti.f32, shape=N)

    @ti.kernel
    def twice():
        for _ in ti.static(range(2)):
            for i in out:
                for m in range(NEAR):
                    out[i] += x[near[i, m]].sum()
            for i in x:
                x[i] += 1

    twice()
    twice()
    assert (out.to_numpy() == NEAR * 3 * (0 + 1 + 2 + 3)).all()
    assert max(device._workspaces) >= N * 16
    ti.reset()
    gc.collect()
    assert max(device._workspaces, default=0) == 0


def test_a_bad_index_is_caught_before_the_copy_is_read():
    ti.init(offline_cache=False)
    near, x, out = indices(), ti.Vector.field(3, ti.f32, shape=N), ti.field(ti.f32, shape=N)
    near[N - 1, 7] = 1 << 29

    @ti.kernel
    def add_up():
        for i in out:
            for m in range(NEAR):
                out[i] += x[near[i, m]].sum()

    with pytest.raises(IndexError, match=str(1 << 29)):
        add_up()


@pytest.mark.parametrize("width", [0, 4, 8])
def test_a_read_that_is_made_early_sees_a_store_that_is_made_late(width):
    ti.init(cpu_vector_width=width, offline_cache=False)

    @ti.kernel
    def bump(x: ti.types.ndarray(ti.math.vec3, 2)):
        for i in range(x.shape[0]):
            for j in range(3):
                x[i, j][1] += 1
                x[i, j] += ti.Vector([10, 20, 30])

    x = np.zeros((N, 3, 3), np.float32)
    bump(x)
    assert (x == [10, 21, 30]).all()
