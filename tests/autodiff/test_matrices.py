"""Derivatives of decompositions and of the other matrix routines, at repeated values too."""

import numpy as np
import pytest
from autodiff.gradients import check, differences, gradient, variable

import tiercel as ti


def matrices(n):
    """A general one, then some whose singular values or eigenvalues coincide."""
    rng = np.random.default_rng(n)
    turn = np.linalg.qr(rng.normal(size=(n, n)))[0]
    repeated = turn @ np.diag([2.0] * (n - 1) + [0.5]) @ turn.T
    return np.array([rng.normal(size=(n, n)) + np.eye(n), np.eye(n), 2 * turn * np.linalg.det(turn), repeated])


@ti.func
def rotation_and_stretch(a):
    rotation, stretch = ti.polar_decompose(a)
    return rotation + stretch @ stretch


@ti.func
def hencky_stress(a):
    u, sigma, v = ti.svd(a)
    volume = sigma.determinant()
    for k in ti.static(range(a.n)):
        if volume != 0:
            sigma[k, k] = ti.log(abs(sigma[k, k]) + 1) * volume
    return u @ sigma @ v.transpose()


@ti.func
def exponential(a):
    values, vectors = ti.sym_eig(a + a.transpose())
    result = ti.zero(a)
    for k in ti.static(range(a.n)):
        column = ti.Vector([vectors[i, k] for i in range(a.n)])
        result += ti.exp(0.3 * values[k]) * column.outer_product(column)
    return result


@ti.func
def eliminations(a):
    return a.inverse() * a.determinant() + ti.solve(a, a.transpose())


def weighted_sum(function, x, loss):
    weights = ti.Matrix(np.random.default_rng(1).normal(size=(x.n, x.n)))

    @ti.kernel
    def run():
        for i in x:
            loss[None] += (function(x[i]) * weights).sum()

    return run


CASES = [(f, n) for f in (rotation_and_stretch, hencky_stress, exponential) for n in (2, 3)]
CASES += [(exponential, 1), (exponential, 4), (eliminations, 3), (eliminations, 5)]


@pytest.mark.parametrize(("function", "n"), CASES, ids=lambda x: getattr(x, "__name__", x))
def test_derivatives_match_finite_differences(loss, function, n):
    x = variable(matrices(n), ti.types.matrix(n, n, float))
    check(weighted_sum(function, x, loss), loss, x, 2e-5)


def test_single_precision_at_the_identity_and_at_zero():
    ti.init(arch=ti.cpu)
    x, loss = variable([np.eye(3), np.zeros((3, 3))], ti.math.mat3), variable(0.0)

    @ti.func
    def rebuilt(a):
        u, sigma, v = ti.svd(a)
        return u @ sigma @ v.transpose()

    weights = np.random.default_rng(1).normal(size=(3, 3))
    np.testing.assert_allclose(gradient(weighted_sum(rebuilt, x, loss), loss, x), [weights] * 2, atol=2e-3)


def test_an_energy_of_singular_values_is_exactly_at_rest(loss):
    x = variable([np.eye(3)], ti.math.mat3)

    @ti.kernel
    def run():
        _, sigma, _ = ti.svd(x[0])
        loss[None] = ((sigma - ti.Matrix.identity(float, 3)) ** 2).sum()

    assert not gradient(run, loss, x).any()


def test_second_derivatives_through_svd(loss):
    start = matrices(3)[:2]
    x, vector = variable(start, ti.math.mat3), np.random.default_rng(2).normal(size=start.shape)
    run = weighted_sum(rotation_and_stretch, x, loss)
    product = ti.ad.hessian_vector_product(run, loss, x, vector)

    def slope(values):
        x.from_numpy(values)
        return np.vdot(gradient(run, loss, x), vector)

    expected = differences(slope, start, 1e-3)
    np.testing.assert_allclose(product[0], expected[0], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(product[1], expected[1], atol=2e-2)
