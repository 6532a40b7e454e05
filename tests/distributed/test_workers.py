"""Kernels of a script, which a worker cannot import, under Dask and multiprocessing."""

import subprocess
import sys

import pytest

START = """
import numpy as np, tiercel as ti

@ti.func
def laplacian(u: ti.template(), i, j):
    return u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

@ti.kernel
def step(u: ti.types.ndarray(), v: ti.types.ndarray()):
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        v[i, j] = u[i, j] + 0.2 * laplacian(u, i, j)

def advance(u):
    v = u.copy()
    step(u, v)
    return v

start = expected = np.random.default_rng(0).random((50, 70), np.float32)
"""
DASK = """
if __name__ == "__main__":
    import dask.array, distributed
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        u = dask.array.from_array(start, chunks=(25, 30))
        for _ in range(5):
            u, expected = u.map_overlap(advance, depth=1, boundary="none", meta=start), advance(expected)
        print(np.array_equal(u.compute(), expected))
"""
POOL = """
@ti.kernel
def total(x: ti.template()) -> int:
    result = 0
    for i in x:
        result += x[i]
    return result

if __name__ == "__main__":
    import multiprocessing
    x = ti.field(ti.i32, 5)
    x.fill(3)
    expected = advance(start)
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert np.array_equal(pool.apply(advance, [start]), expected)
            totals = pool.map(total, [x, x])
    print(totals == [15, 15])
"""


@pytest.mark.parametrize("ending", [DASK, POOL], ids=["dask", "multiprocessing"])
def test_workers_give_the_answer_of_one_process(tmp_path, monkeypatch, ending):
    monkeypatch.setenv("TI_FAST_MATH", "0")  # Or a sum may be grouped one way at a chunk's edge and another within.
    if ending is DASK:
        pytest.importorskip("distributed")
    (tmp_path / "heat.py").write_text(START + ending)
    run = subprocess.run([sys.executable, "heat.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "True\n", run.stderr
