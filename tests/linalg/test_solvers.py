import numpy as np
import pytest

import tiercel as ti
from tiercel.linalg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG, SparseCG, SparseMatrix, SparseSolver

N = 12
SPD = np.diag(np.arange(3.0, N + 3)) - np.eye(N, k=1) - np.eye(N, k=-1)
B = np.random.default_rng(0).random(N)


def solver_of(dense, kind, dtype=ti.f64):
    solver = SparseSolver(dtype, kind)
    solver.compute(SparseMatrix.from_scipy(dense, dtype))
    return solver


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64], ids=str)
@pytest.mark.parametrize(
    ("kind", "stored", "meant"),
    [("LLT", np.tril(SPD), SPD), ("LDLT", *[SPD - 5 * np.eye(N)] * 2), ("LU", *[np.roll(SPD, 3, 0)] * 2)],
)
def test_direct(kind, stored, meant, dtype):
    solver, b = solver_of(stored, kind, dtype), ti.ndarray(dtype, N)
    b.from_numpy(B)
    assert np.allclose(solver.solve(b).to_numpy(), np.linalg.solve(meant, B), 1000 * np.finfo(dtype.numpy).eps, 0)
    assert solver.info()


@pytest.mark.parametrize(
    ("dense", "kind", "cause"),
    [
        (np.ones((3, 3)), "LU", "singular"),
        (np.diag([1, 0, 1]), "LDLT", "singular"),
        (np.arange(1, 10).reshape(3, 3) / 10, "LU", "singular"),
        (np.diag([1, -1, 1]), "LLT", "not positive definite"),
        (np.eye(3)[::-1], "LLT", "not positive definite"),
        (np.diag([1, np.nan, 1]), "LLT", "NaN"),
    ],
)
def test_failures_are_reported(dense, kind, cause):
    with pytest.warns(RuntimeWarning, match=cause):
        solver = solver_of(dense, kind)
        solver.solve([1, 0, 0])
    assert not solver.info()


def test_sparse_cg(any_settings):
    A, expected = SparseMatrix.from_scipy(SPD, ti.f32), np.linalg.solve(SPD, B)
    for scale in (1, 1e-25, 0):
        x, converged = SparseCG(A, B * scale).solve()
        assert converged and np.allclose(x, expected * scale, 1e-4, 0)
    early, informed = SparseCG(A, B, max_iter=2), SparseCG(A, B, expected)
    assert (early.solve()[1], early.iterations, informed.solve()[1], informed.iterations) == (False, 2, True, 0)


@ti.kernel
def tridiagonal(v: ti.template(), out: ti.template(), first: ti.template(), drift: ti.template()):
    for i in v:
        out[i] = (i - first + 3) * v[i]
        if i > first:
            out[i] -= (1 + drift) * v[i - 1]
        if i < first + N - 1:
            out[i] -= v[i + 1]


@pytest.mark.parametrize(("solve", "drift"), [(MatrixFreeCG, 0), (MatrixFreeBICGSTAB, 2)])
def test_matrix_free_on_vectors_with_an_offset(any_settings, solve, drift):
    b, x = (ti.Vector.field(2, ti.f64, N, offset=-4) for _ in range(2))
    given, A = np.c_[B, B[::-1]], LinearOperator(lambda v, out: tridiagonal(v, out, -4, drift))
    b.from_numpy(given)
    assert not solve(A, b, x, maxiter=1)
    compiled = len(tridiagonal.launcher.compiled)
    assert solve(A, b, x, 1e-10)
    assert np.allclose(x.to_numpy(), np.linalg.solve(SPD - drift * np.eye(N, k=-1), given), 1e-8, 0)
    assert len(tridiagonal.launcher.compiled) == compiled


@pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])
def test_breakdowns_end_cleanly(solve):
    b, x = ti.ndarray(ti.f32, N), ti.ndarray(ti.f32, N)
    b.fill(1)
    for value in (0, np.nan):
        assert not solve(LinearOperator(lambda v, out, value=value: out.fill(value)), b, x)
        assert not x.to_numpy().any()
    assert solve(LinearOperator(lambda v, out: out.copy_from(v)), b, x, tol=0)
    assert x.to_numpy().tolist() == [1] * N
    with pytest.raises(ValueError, match="alike"):
        solve(LinearOperator(tridiagonal), b, ti.ndarray(ti.f64, N))
