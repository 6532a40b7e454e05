import gzip
import pickle
import sys

import numpy as np
import pytest

import tiercel as ti
from tiercel.linalg import SparseMatrix, SparseMatrixBuilder

RNG = np.random.default_rng(0)
A, B = RNG.integers(-4, 5, (2, 5, 7)) * (RNG.random((2, 5, 7)) < 0.5) * 1.0


@ti.func
def spring(K, i, j):
    K[i, i] += 1
    K[ti.Vector([i, j])] -= 1


@ti.kernel
def chain(K: ti.types.sparse_matrix_builder(), n: int):
    for i in range(n - 1):
        spring(K, i, i + 1)
        spring(K, i + 1, i)


def test_assembly_sums_and_empties_the_builder(any_settings, capsys):
    K = SparseMatrixBuilder(3, max_num_triplets=8)
    for _ in range(2):
        chain(K, 3)
        K.print_triplets()
        matrix = K.build()
        assert str(matrix) == "[ 1, -1,  0]\n[-1,  2, -1]\n[ 0, -1,  1]"
    assert "[0, 1] = -1\n" in capsys.readouterr().out
    assert (matrix @ [1, 2, 4]).tolist() == [-1, -1, 2]
    assert (K.build() @ [1, 2, 4]).tolist() == [0, 0, 0]


def test_threads_lose_no_triplet():
    n = 200_000
    K = SparseMatrixBuilder(n, n, 4 * (n - 1), ti.f64)
    chain(K, n)
    assert np.array_equal((K.build() @ np.arange(n) ** 2)[1:-1], np.full(n - 2, -2))


@pytest.mark.parametrize("checked", [True, False])
def test_a_full_builder_names_the_line(checked):
    ti.init(check_out_of_bound=checked)
    K = SparseMatrixBuilder(3, 3, 7)
    with pytest.raises(IndexError, match=r"(?s)7 triplets. Raise max_num_triplets.*K\[ti.Vector"):
        chain(K, 3)
    with pytest.raises(RuntimeError, match="full"):
        K.build()
    chain(K, 2)
    assert K.build().nnz == 4


def test_misuse_of_a_builder():
    @ti.kernel
    def assign(K: ti.sparse_matrix_builder()):
        K[0, 0] = 1

    K = SparseMatrixBuilder(3, 3, 99)
    with pytest.raises(SyntaxError, match=r"only \+= and -="):
        assign(K)
    with pytest.raises(IndexError, match=r"index 3 .* shape \(3, 3\)"):
        chain(K, 4)
    with pytest.raises(TypeError, match="takes a SparseMatrixBuilder"):
        chain(A, 3)


def test_arithmetic():
    a, b = map(SparseMatrix.from_scipy, (A, B))
    results = [a + b, a - b, a * b, np.float32(2) * a, a * 3, -a / 2, a @ b.transpose()]
    for result, expected in zip(results, [A + B, A - B, A * B, 2 * A, 3 * A, -A / 2, A @ B.T], strict=True):
        assert np.array_equal(result.to_scipy().toarray(), expected)
    for call in (lambda: a @ b, lambda: a + b.transpose(), lambda: a @ np.ones(5)):
        with pytest.raises(ValueError, match="shape"):
            call()


def test_products_follow_changes_and_restarts():
    a, x = SparseMatrix.from_scipy(A), ti.ndarray(ti.f32, 7)
    x.fill(1)
    assert np.array_equal((a @ x).to_numpy(), A.sum(1))
    a += SparseMatrix.from_scipy(B)
    a[0, 0] += 5
    expected = (A + B).sum(1) + [5, 0, 0, 0, 0]  # noqa: RUF005
    assert np.array_equal((a @ x).to_numpy(), expected)
    ti.init()
    assert np.array_equal(a @ np.ones(7), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(a)) @ np.ones(7), expected)


def test_triplets_are_checked():
    a = SparseMatrix(2, 3)
    a.build_from_ndarray([[1, 2, 0.5], [1, 2, 1]])
    assert (a[1, 2], a.nnz) == (1.5, 1)
    for call in (
        lambda: a.build_from_ndarray([[2, 0, 1]]),
        lambda: a.build_from_ndarray([[0.5, 0, 1]]),
        lambda: a[-1, 0],
    ):
        with pytest.raises(IndexError):
            call()


def test_matrix_market_round_trip(tmp_path):
    SparseMatrix.from_scipy(A / 3).mmwrite(tmp_path / "a.txt")
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.txt").read_bytes()))
    for name in ("a.txt", "a.mtx.gz"):
        assert np.array_equal(SparseMatrix.mmread(tmp_path / name).to_numpy(), A / 3)


def test_without_scipy_the_cure_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ModuleNotFoundError, match=r"tiercel\[linalg\]"):
        SparseMatrix(2, 2)


def test_numbers_that_scipy_would_misread(tmp_path):
    def read(entry):
        text = f"\ufeff%%MatrixMarket matrix coordinate real symmetric\r\n% é\r\n2 2 1\r\n2\t1 {entry}\r\n"
        (tmp_path / "a.mtx").write_bytes(text.encode())
        return SparseMatrix.mmread(tmp_path / "a.mtx")[0, 1]

    assert [read("2.5D+02"), read("+.5"), read("-1.E-1 ")] == [250, 0.5, -0.1]
    for entry in ("2,5", "2.5 7", "2.5e"):
        with pytest.raises(ValueError, match="line 4"):
            read(entry)
