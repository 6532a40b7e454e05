"""ti.simt, against NumPy."""

import numpy as np
import pytest

import tiercel as ti
from tiercel.simt import block, grid, subgroup, warp

ALL = 0xFFFFFFFF
LANES = np.arange(32)
VALUES = np.random.default_rng(3).integers(0, 4, 32, np.int32)


def in_each_lane(operation, values=VALUES, takes_part=lambda i: True):
    """What `operation(value)` gives in one block, and -1 where a lane skips it."""

    @ti.kernel
    def run(x: ti.types.ndarray(), out: ti.types.ndarray()):
        ti.loop_config(block_dim=len(values))
        for i in x:
            if takes_part(i):
                out[i] = operation(x[i])

    out = np.full(len(values), -1, np.float64)
    run(values, out)
    return out


def bits(chosen):
    return (1 << LANES[chosen]).sum()


WARP_CASES = {
    "all": (lambda x: warp.all_nonzero(ALL, x) + 2 * warp.all_nonzero(ALL, x + 1), 2),
    "any": (lambda x: warp.any_nonzero(ALL, x) + 2 * warp.any_nonzero(ALL, x > 5), 1),
    "unique": (lambda x: warp.unique(ALL, x) + 2 * warp.unique(ALL, x + 1) + 4 * warp.unique(ALL, 0), 6),
    "ballot": (warp.ballot, bits(VALUES != 0)),
    "from_lane": (lambda x: warp.shfl_sync_i32(ALL, x, 31 - subgroup.invocation_id()), VALUES[::-1]),
    "up": (lambda x: warp.shfl_up_f32(ALL, x / 2, 3), np.r_[VALUES[:3], VALUES[:-3]] / 2),
    "down": (lambda x: warp.shfl_down_i32(ALL, x, offset=3), np.r_[VALUES[3:], VALUES[-3:]]),
    "xor": (lambda x: warp.shfl_xor_i32(ALL, x, 5), VALUES[LANES ^ 5]),
    "match_any": (lambda x: warp.match_any(ALL, ti.cast(x, ti.i64) << 40), [bits(own == VALUES) for own in VALUES]),
    "match_all": (lambda x: warp.match_all(ALL, x) + warp.match_all(ALL, x * 0), ALL),
    "active": (lambda _: warp.active_mask(), ALL),
}


@pytest.mark.parametrize("case", WARP_CASES)
def test_warp(cuda, case):
    operation, expected = WARP_CASES[case]
    assert (in_each_lane(operation) == expected).all()


def warp_size():
    return int(in_each_lane(lambda _: subgroup.group_size())[0])


def test_subgroup_shuffles(gpu):
    warps = VALUES.reshape(-1, warp_size())
    swapped = in_each_lane(lambda x: subgroup.shuffle_xor(ti.Vector([ti.cast(x, ti.f64), 1]), 1).sum())
    assert (swapped == VALUES[LANES ^ 1] + 1).all()
    earlier = in_each_lane(lambda x: subgroup.shuffle_up(ti.cast(-x, ti.i8), 1))
    assert (earlier == -np.c_[warps[:, :1], warps[:, :-1]].ravel()).all()
    later = in_each_lane(lambda x: subgroup.shuffle_down(x, 2) + 4 * subgroup.broadcast(x, 3))
    assert (later == (np.c_[warps[:, 2:], warps[:, -2:]] + 4 * warps[:, 3:4]).ravel()).all()


@pytest.mark.parametrize("idle", [0, 3])
@pytest.mark.parametrize(("name", "function"), [("add", np.add), ("max", np.maximum), ("xor", np.bitwise_xor)])
def test_subgroup_reductions_and_scans(gpu, name, function, idle):
    values = VALUES[: warp_size() - idle].astype(np.uint32)
    scan = function.accumulate(values)
    for kind, expected in (("reduce", scan[-1]), ("inclusive", scan), ("exclusive", np.r_[0, scan[:-1]])):
        assert (in_each_lane(getattr(subgroup, f"{kind}_{name}"), values) == expected).all()


def test_subgroups_within_a_branch(gpu):
    def summary(x):
        flags = subgroup.elect() + 2 * subgroup.all_true(x + 1) + 4 * subgroup.any_true(x) + 8 * subgroup.all_equal(x)
        return flags + 16 * subgroup.broadcast_first(x) + 64 * subgroup.reduce_add(x)

    values = VALUES[: warp_size()]
    chosen, expected = values[2::3], np.full(len(values), -1)
    expected[2::3] = (np.arange(len(chosen)) == 0) + 6 + 16 * chosen[0] + 64 * chosen.sum()
    assert (in_each_lane(summary, values, takes_part=lambda i: i % 3 == 2) == expected).all()


def test_barriers_that_count(gpu):
    def votes(x):
        return block.sync_all_nonzero(x) + 2 * block.sync_any_nonzero(x) + 4 * block.sync_count_nonzero(x)

    assert (in_each_lane(votes, np.arange(1000, dtype=np.int32)) == 2 + 4 * 999).all()


@pytest.mark.parametrize("room", [64, 15_000])
def test_shared_arrays(gpu, room):
    room = room if gpu is ti.cuda else min(room, 3000)
    count = ti.field(ti.i32, ())

    @ti.kernel
    def mirror(x: ti.types.ndarray()):
        ti.loop_config(block_dim=64)
        for i in range(count[None]):
            own = block.thread_idx()
            pad, pairs = block.SharedArray(room, ti.i32), block.SharedArray((8, 8), ti.math.ivec2)
            pad[own], pairs[own // 8, own % 8] = 0, ti.Vector([x[i], 1])
            block.sync()
            pad[63 - own] += pairs[own // 8, own % 8].sum()
            block.sync()
            x[i] = pad[own]

    x = np.arange(64 * 70, dtype=np.int32)
    count[None] = len(x)
    mirror(x)
    assert (x == np.arange(len(x)).reshape(-1, 64)[:, ::-1].ravel() + 1).all()


def test_the_last_thread_to_arrive_sees_all_after_a_fence(cuda):
    x = ti.field(ti.i32, 500)

    @ti.kernel
    def total() -> int:
        arrived, result = 0, 0
        for _ in x:
            x[ti.global_thread_idx()] = 2
            grid.memfence()
            if ti.atomic_add(arrived, 1) == 499:
                grid.memfence()
                for j in range(500):
                    result += x[j]
        return result

    assert total() == 1000


def test_a_last_block_that_is_not_full_passes_its_barriers(gpu):
    @ti.kernel
    def count(x: ti.types.ndarray()):
        ti.loop_config(block_dim=64)
        for i in x:
            x[i] += block.sync_count_nonzero(1)

    x = np.zeros(150, np.int32)
    count(x)
    assert list(x) == [64] * 128 + [22] * 22


def test_threads_that_fail_do_not_hold_up_a_barrier(gpu):
    @ti.kernel
    def overrun():
        for i in range(128):
            pad = block.SharedArray(100, ti.f32)
            pad[i] = 1
            block.sync()

    overrun()
    with pytest.raises(IndexError, match=r"shape \(100,\)"):
        ti.sync()


@pytest.mark.parametrize(
    ("threads", "shape", "complaint"),
    [(2048, 4096, "at most 1024 threads"), (32, 10**6, "make them smaller"), (32, (4, 0), "positive integers")],
)
def test_limits(gpu, threads, shape, complaint):
    @ti.kernel
    def greedy():
        ti.loop_config(block_dim=threads)
        for i in range(4096):
            block.SharedArray(shape, ti.f32)[i] = 1

    with pytest.raises(ti.TaichiCompilationError, match=complaint):
        greedy()


def test_the_cpu_refuses():
    with pytest.raises(ti.TaichiCompilationError, match=r"ti\.simt\.warp\.ballot\(\) needs a GPU"):
        in_each_lane(warp.ballot)
