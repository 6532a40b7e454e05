"""What the tests of whole programs share."""

import numpy as np

import tiercel as ti


def variable(values, dtype=float):
    """A field that holds `values`. Axes beyond its element's are its shape."""
    values = np.asarray(values, float)
    shape = values.shape[: values.ndim - getattr(dtype, "ndim", 0)]
    field = ti.field(dtype, shape, needs_grad=True, needs_dual=True)
    field.from_numpy(values)
    return field


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.3, 1.2, shape)


def gradient(run, loss, x, **options):
    with ti.ad.Tape(loss, **options):
        run()
    return x.grad.to_numpy()


def differences(function, start, step=1e-6):
    slopes = np.zeros(start.shape)
    for index in np.ndindex(start.shape):
        change = np.zeros(start.shape)
        change[index] = step
        slopes[index] = (function(start + change) - function(start - change)) / (2 * step)
    return slopes


def check(run, loss, x, tolerance=1e-6, before=lambda: None, **options):
    """Both modes match finite differences and leave the same results as a plain run. Gives the gradient."""
    start = x.to_numpy()

    def loss_at(values):
        x.from_numpy(values)
        loss[None] = 0
        before()
        run()
        return loss[None]

    expected = differences(loss_at, start)
    plain_loss, plain_x = loss_at(start), x.to_numpy()

    def same_results():
        np.testing.assert_allclose(loss[None], plain_loss, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(x.to_numpy(), plain_x, rtol=1e-12)
        x.from_numpy(start)
        loss[None] = 0
        before()

    same_results()
    found = gradient(run, loss, x, **options)
    same_results()
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)
    direction = uniform(*start.shape, seed=7)
    with ti.ad.FwdMode(loss, x, seed=direction):
        run()
    same_results()
    np.testing.assert_allclose(loss.dual[None], np.vdot(expected, direction), rtol=10 * tolerance, atol=tolerance)
    return found
