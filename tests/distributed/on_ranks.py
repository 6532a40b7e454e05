"""Run by mpiexec. Each case runs on ordinary fields and on split ones, and must give the same bits."""

import contextlib
import pickle
import sys

import emulated_gpu
import numpy as np
import pytest

import tiercel as ti

N, M = 23, 18
START = np.random.default_rng(0).random((N, M), np.float32)


def heat(field):
    @ti.kernel
    def step(u: ti.template(), v: ti.template()):
        for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
            v[i, j] = u[i, j] + 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

    u, v = field(ti.f32), field(ti.f32)
    u.from_numpy(START)
    for _ in range(250):  # Enough for launches to take a native route, if they could.
        step(u, v)
        u, v = v, u
    return [u]


def periodic_vectors_in_two_loops(field):
    u, v = (field(ti.math.vec2) for _ in range(2))

    @ti.kernel
    def step():
        for i, j in u:
            v[i, j] = u[(i - 1) % N, j].yx + u[ti.min(i + 1, N - 1), j] + ti.random()
        for index in ti.grouped(u):
            u[index] = v[(index + 1) % ti.Vector([N, M])]

    step(), step()
    return [u, v.get_scalar_field(1), ti.get_random_state()]


def edges_and_staggering(field):
    u, flux = field(ti.f32), field(ti.f32, (N + 1, M))

    @ti.kernel
    def step(n: int):
        for j in range(M):
            u[0, j] = u[N - 1, j] if j % 2 else u[1, j]
        for j in range(M):
            if u[N - 1, j] > 0.5:
                u[N - 1, j] = 0
        for i in range(M):
            u[i, 0] = u[i, 1]
            flux[5, i] = 3
        u[N // 2, 3] = 7
        for i, j in ti.ndrange(n, M):
            flux[i, j] += ti.floor(8 * u[i, j])
            flux[i + 1, j] -= ti.floor(4 * u[i, j])

    u.from_numpy(START)
    step(N)
    return [u, flux]


def reductions(field):
    u, counts, most = field(ti.i32), ti.field(ti.i32, 10), ti.field(ti.i32, ())

    @ti.kernel
    def measure(row_sums: ti.types.ndarray()) -> ti.types.vector(2, ti.i32):
        total, edge = 5, 0
        for i, j in u:
            total += u[i, j] * (u[i - 1, j] if i else 1)
            counts[u[i, j]] += 1
            row_sums[i] += u[i, j]
            ti.atomic_max(most[None], u[i, j] + i)
        for j in range(M):
            edge += u[N - 1, j]
        for i, j in u:
            u[i, j] += total
        return [total, edge]

    u.from_numpy((10 * START).astype(np.int32))
    counts.fill(100)
    row_sums = np.ones(N, np.int32)
    return [measure(row_sums).to_numpy(), u, counts, most, row_sums]


def from_python(field):
    cells = field(ti.types.struct(mass=ti.f64, velocity=ti.math.vec2))
    u = cells.mass
    u.from_numpy(START)
    cells[N - 2, 1].velocity = [1, 2]
    u[3:20:4, 2] = np.arange(5)
    u[0, 0] = -1
    copy = pickle.loads(pickle.dumps(cells))
    return [u[::-3, 1:5], u[N - 1, :], u[N - 1, 3], copy.mass, copy.velocity]


def check_the_grids_own_methods(grid):
    u = grid.field(ti.f32)
    grid.local(u)[...] = START[grid.rows.start : grid.rows.stop]
    assert (grid.min(u), grid.max(u), grid.sum(u)) == (START.min(), START.max(), START.sum(dtype=np.float64))
    whole = grid.gather(u, root=1)
    assert np.array_equal(whole, START) if grid.rank == 1 else whole is None
    with pytest.raises(ValueError, match="narrower halo"):
        ti.distributed.Grid(8, halo=5)
    with pytest.raises(pickle.UnpicklingError, match="as many ranks"):
        pickle.loads(grid.comm.allgather(pickle.dumps(u))[grid.rank - 1])


def check_refusals(grid):
    u, v = grid.field(ti.f32), grid.field(ti.f32)

    @ti.kernel
    def shift(u: ti.template(), v: ti.template(), by: ti.template()):
        for i, j in u:
            v[i, j] = u[(i + by) % N, j]

    for target, by in (v, 2), (ti.field(ti.f32, (N, M)), 0):
        with pytest.raises(ti.TaichiRuntimeError, match=r"(?s)wider halo.*on_ranks\.py"):
            shift(u, target, by)
            ti.sync()
    with pytest.raises(ti.TaichiCompilationError, match="one Grid"):
        shift(u, ti.distributed.Grid((N, M)).field(ti.f32), 1)
    with pytest.raises(ti.TaichiCompilationError, match="no gradient"):
        shift.grad(u, v, 1)
    wide = ti.distributed.Grid((N, M), halo=2)
    u, v = wide.field(ti.f32), wide.field(ti.f32)
    u.from_numpy(START)
    shift(u, v, 2)
    assert np.array_equal(v, np.roll(START, -2, 0))


def main(arch, *names):
    ti.init(getattr(ti, arch), enable_fallback=False, cpu_max_num_threads=1, verify_ir=True)
    grid = ti.distributed.Grid((N, M))
    for name in names:
        if name.startswith("check"):
            globals()[name](grid)
            continue
        results = []
        for field in grid.field, lambda dtype, shape=(N, M): ti.field(dtype, shape):
            ti.set_random_state(1)
            results.append([np.array(x) for x in globals()[name](field)])
        for split, whole in zip(*results, strict=True):
            np.testing.assert_array_equal(split, whole, name)
    if grid.rank == 0:
        print(f"the same on {grid.size} ranks")


def check_an_error_on_one_rank(grid):
    assert grid.rank == 0, "only this rank fails"
    grid.sum(grid.field(ti.f32))


if __name__ == "__main__":
    with emulated_gpu.available() if sys.argv[1] == "cuda" else contextlib.nullcontext():
        main(*sys.argv[1:])
        ti.reset()
