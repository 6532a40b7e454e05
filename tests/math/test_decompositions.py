"""Decompositions, inverses and solves on ordinary, diagonal, singular, repeated-value, tiny and huge matrices."""

import numpy as np
import pytest

import tiercel as ti


def run(function, matrices, *shapes):
    """The results of `function` on each matrix, in f64."""
    count, n, _ = matrices.shape
    given = ti.Matrix.field(n, n, matrices.dtype, shape=count)
    given.from_numpy(matrices)
    outputs = [field_of(shape, matrices) if shape else ti.field(matrices.dtype, shape=count) for shape in shapes]

    @ti.kernel
    def each():
        for i in given:
            results = function(given[i])
            for k in ti.static(range(len(outputs))):
                outputs[k][i] = results[k]

    each()
    return [x.to_numpy().astype(np.float64).reshape(count, *shape) for x, shape in zip(outputs, shapes, strict=True)]


def field_of(shape, matrices):
    return (ti.Vector if len(shape) == 1 else ti.Matrix).field(*shape, matrices.dtype, shape=len(matrices))


def inverse_and_determinant(m):
    return m.inverse(), m.determinant()


def transposed(a):
    return a.swapaxes(-1, -2)


def orthogonal(rng, count, n):
    return np.linalg.qr(rng.normal(size=(count, n, n)))[0] * rng.choice([-1, 1], (count, 1, n))


def scales(rng, count, dtype):
    reach = np.finfo(dtype).maxexp - np.finfo(dtype).nmant - 8
    return 2.0 ** rng.choice([0, 0, -reach, reach], (count, 1, 1))


def hard_matrices(rng, n, dtype, count=3000, *, symmetric=False):
    """Matrices near 1, and a power of two to scale each by."""
    spectrum = rng.choice([0, 1, 1, -1, 2, 1e-3, 1e-9], (count, 1, n))
    nearly = spectrum * (1 + rng.normal(size=spectrum.shape) * 2 ** rng.uniform(-55, -2, (count, 1, 1)))
    left = orthogonal(rng, count, n)
    right = transposed(left) if symmetric else orthogonal(rng, count, n)
    noise = rng.normal(size=(count, n, n))
    kinds = [
        noise,
        rng.integers(-2, 3, noise.shape),
        np.eye(n) * spectrum,
        np.eye(n) * spectrum + noise * 2 ** rng.uniform(-100, -2, (count, 1, 1)),
        left * spectrum @ right,
        left * nearly @ right,
    ]
    a = np.concatenate(kinds)
    a = (a + transposed(a)) / 2 if symmetric else a
    a = np.ldexp(a, -np.frexp(np.abs(a).max(axis=(1, 2), keepdims=True))[1])
    return a.astype(dtype).astype(np.float64), scales(rng, len(a), dtype)


def assert_close(got, expected, size, ulps, dtype):
    """Within so many ulps of the largest entry of `size`."""
    limit = ulps * np.finfo(dtype).eps * np.abs(size).max(axis=(-1, -2), keepdims=True)
    assert np.all(np.abs(got - expected) <= limit), np.nanmax(np.abs(got - expected) / limit) * ulps


def assert_orthogonal(q, ulps, dtype):
    assert_close(transposed(q) @ q, np.eye(q.shape[-1]), np.ones((1, 1)), ulps, dtype)


@pytest.mark.parametrize("n", [2, 3])
def test_svd(n, dtype, fast_math, rng):
    a, scale = hard_matrices(rng, n, dtype)
    u, s, v = run(ti.svd, (a * scale).astype(dtype), *[(n, n)] * 3)
    values = np.diagonal(s, axis1=1, axis2=2)
    assert_close(u @ (s / scale) @ transposed(v), a, a, 16, dtype)
    assert_orthogonal(u, 10, dtype)
    assert_orthogonal(v, 10, dtype)
    assert np.array_equal(s, np.eye(n) * values[:, None])
    assert np.all(np.diff(np.abs(values)) <= 0) and np.all(values[:, :2] >= 0)
    assert np.all(np.linalg.det(v) > 0) and (n == 2 or np.all(np.linalg.det(u) > 0))


@pytest.mark.parametrize("n", [2, 3])
def test_polar_decomposition(n, dtype, fast_math, rng):
    a, scale = hard_matrices(rng, n, dtype)
    r, s = run(ti.polar_decompose, (a * scale).astype(dtype), (n, n), (n, n))
    assert_close(r @ (s / scale), a, a, 24, dtype)
    assert_orthogonal(r, 16, dtype)
    assert np.array_equal(s, transposed(s))
    if n == 2:
        assert np.all(np.linalg.eigvalsh(s / scale) > -1e-5)
    else:
        assert np.all(np.linalg.det(r) > 0)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 12])
def test_sym_eig(n, dtype, rng):
    ti.init(ti.cpu, offline_cache=False)
    a, scale = hard_matrices(rng, n, dtype, 3000 if n < 4 else 100, symmetric=True)
    values, q = run(ti.sym_eig, (a * scale).astype(dtype), (n,), (n, n))
    assert_close(q * (values[:, None] / scale) @ transposed(q), a, a, 8 * n, dtype)
    assert_orthogonal(q, 5 * n, dtype)
    assert np.all(np.diff(values) <= 0 if n == 2 else np.diff(values) >= 0)


@pytest.mark.parametrize("n", [2, 3, 5])
def test_diagonal_matrices_decompose_exactly(n, dtype, rng):
    diagonals = np.append(rng.choice([0, 0.1, -7.3, 1, 3], (200, n)), np.ones((1, n)), axis=0).astype(dtype)
    a = np.eye(n, dtype=dtype) * diagonals[:, None]
    values, q = run(ti.sym_eig, a, (n,), (n, n))
    assert np.array_equal(q * values[:, None] @ transposed(q), a)
    assert np.array_equal(q[-1], np.eye(n))
    if n < 4:
        u, s, v = run(ti.svd, a, *[(n, n)] * 3)
        assert_close(u @ s @ transposed(v), a, a, 1e-6, dtype)
        assert np.array_equal(u[-1], np.eye(n)) and np.array_equal(v[-1], np.eye(n))


def test_eig(dtype, fast_math, rng):
    a, scale = hard_matrices(rng, 2, dtype)
    values, vectors = run(ti.eig, (a * scale).astype(dtype), (2, 2), (4, 2))
    values = (values / scale)[:, None] @ [1, 1j]
    vectors = vectors[:, ::2] + 1j * vectors[:, 1::2]
    assert_close(a @ vectors, vectors * values, a + 1e-30, 8, dtype)
    assert_close(values.sum(axis=2, keepdims=True), np.trace(a, axis1=1, axis2=2)[:, None, None], a + 1e-30, 8, dtype)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 12])
def test_inverse_determinant_and_solve(n, dtype, rng):
    ti.init(ti.cpu, offline_cache=False)
    count = 100
    spread = rng.uniform(0.5, 2, (count, 1, n))
    shuffled = np.array([rng.permutation(np.eye(n)) for _ in range(count)])  # These need their pivots.
    a = np.concatenate([orthogonal(rng, count, n) * spread @ orthogonal(rng, count, n), shuffled * spread])
    a, scale = a.astype(dtype).astype(np.float64), scales(rng, 2 * count, dtype)
    b = ti.Vector(np.arange(1.0, n + 1))

    @ti.func
    def everything(m):
        return m.inverse(), m.determinant(), ti.solve(m, b)

    inverse, determinant, x = run(everything, (a * scale).astype(dtype), (n, n), (), (n,))
    expected = np.linalg.inv(a)
    assert_close(inverse * scale, expected, expected, 8 * n, dtype)
    solution = expected @ b.to_numpy()[:, None]
    assert_close(x[..., None] * scale, solution, solution, 8 * n, dtype)
    true = np.ldexp(np.linalg.det(a), n * np.log2(scale.ravel()).astype(int)).astype(dtype)
    np.testing.assert_allclose(determinant, true, rtol=8 * n * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize("n", [3, 4, 6])
def test_rows_of_very_different_sizes(n, fast_math, rng):
    diagonals = np.array([rng.permutation([1e30, 1e30, 1e-30, *[1e-10] * (n - 3)]) for _ in range(30)], np.float32)
    a = np.eye(n, dtype=np.float32) * diagonals[:, None]
    inverse, determinant = run(inverse_and_determinant, a, (n, n), ())
    np.testing.assert_allclose(inverse, np.eye(n) / diagonals[:, None], rtol=1e-6)
    np.testing.assert_allclose(determinant, diagonals.astype(np.float64).prod(axis=1), rtol=1e-6)


@pytest.mark.parametrize("n", [2, 3, 6])
def test_a_singular_matrix_has_no_finite_inverse(n, rng):
    a = rng.integers(1, 9, (20, n, n)).astype(np.float32)
    a[:10, -1], a[10:, :, 0] = a[:10, 0], 0
    inverse, determinant = run(inverse_and_determinant, a, (n, n), ())
    assert not determinant.any() and not np.isfinite(inverse).all(axis=(1, 2)).any()


@pytest.mark.parametrize("n", [3, 6, 12])
def test_the_determinant_of_integers_is_exact(n, rng):
    lower, upper = (
        np.tril(rng.integers(-3, 4, (9, n, n))),
        np.triu(rng.integers(-3, 4, (9, n, n)), 1) + np.eye(n, dtype=int),
    )
    (determinant,) = run(lambda m: [m.determinant()], (lower @ upper).astype(np.int32), ())
    assert determinant.tolist() == np.diagonal(lower, axis1=1, axis2=2).prod(axis=1).tolist()


@pytest.mark.parametrize("n", [2, 3, 5])
def test_nan_and_infinity_spread_and_end(n):
    a = np.ones((2, n, n), np.float32)
    a[:, 0, 1] = np.nan, np.inf
    values, _ = run(ti.sym_eig, a, (n,), (n, n))
    assert not np.isfinite(values).all(axis=1).any()


def test_python_scope(rng):
    a = rng.normal(size=(5, 5))
    m = ti.Matrix(a)
    assert m.determinant() == pytest.approx(np.linalg.det(a))
    assert ti.Matrix((np.eye(5) * 1001).astype(int)).determinant() == 1001**5
    np.testing.assert_allclose(m.inverse().to_numpy(), np.linalg.inv(a), rtol=1e-6)
    np.testing.assert_allclose(
        list(ti.Matrix(a[:2, :2] * 1e-200).inverse()._values()), np.linalg.inv(a[:2, :2]).ravel() * 1e200
    )
    np.testing.assert_allclose(ti.solve(m, m).to_numpy(), np.eye(5), atol=1e-12)
    np.testing.assert_allclose(
        np.abs(np.diag(ti.svd(ti.Matrix(a[:3, :3]))[1].to_numpy())), np.linalg.svd(a[:3, :3])[1], rtol=1e-6
    )


def test_dt_sets_the_type_and_integers_become_floats(arch):
    @ti.kernel
    def largest() -> ti.f64:
        return ti.svd(ti.Matrix([[1, 1], [0, 1]]), ti.f64)[1][0, 0]

    assert largest() == pytest.approx((1 + 5**0.5) / 2, rel=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ti.svd(ti.Matrix(np.eye(4))), "square matrix of 2 to 3 rows, not a 4x4 matrix"),
        (lambda: ti.eig(ti.Matrix(np.eye(3))), "a 2x2 matrix, not a 3x3 matrix"),
        (lambda: ti.sym_eig(ti.Matrix(np.eye(13))), "1 to 12 rows"),
        (lambda: ti.polar_decompose(ti.Vector([1, 2])), "not a vector of length 2"),
        (lambda: ti.solve(ti.Matrix(np.eye(3)), ti.Vector([1, 2])), "of 3 rows"),
        (lambda: ti.svd(ti.Matrix(np.eye(2)), ti.i32), "cannot be i32"),
        (lambda: ti.Matrix(np.eye(13)).inverse(), "up to 12 rows"),
    ],
)
def test_wrong_shapes_are_refused(call, message):
    with pytest.raises(ti.TaichiCompilationError, match=message):
        call()


def test_every_routine_under_any_settings(any_settings, rng):
    a = (rng.normal(size=(3, 5, 5)) + 4 * np.eye(5)).astype(np.float32)

    def rebuilt(m):
        (u, s, v), (values, q) = ti.svd(m[:3, :3]), ti.sym_eig(m + m.transpose())
        return u @ s @ v.transpose(), q @ ti.Matrix.rows([values * q[k, :] for k in range(5)]).transpose(), m.inverse()

    corner, symmetric, inverse = run(rebuilt, a, (3, 3), (5, 5), (5, 5))
    np.testing.assert_allclose(corner, a[:, :3, :3], atol=1e-5)
    np.testing.assert_allclose(symmetric, a + transposed(a), atol=3e-5)
    np.testing.assert_allclose(inverse, np.linalg.inv(a), atol=1e-5)
