"""Every op's `partials` against mpmath's derivative of the function that it stands for."""

import mpmath as mp
import numpy as np
import pytest
from measure_errors import CASES

import tiercel as ti
from tiercel import libdevice
from tiercel.ir import Builder, Kernel
from tiercel.ir.types import f64, i32
from tiercel.libdevice.catalogue import CATALOGUE
from tiercel.numerics.expansions import fold

EXACT = {
    **{name: case.exact for name, case in CASES.items()},
    **{
        f"fast_{name}f": CASES[name].exact
        for name in ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10", "pow")
    },
    "fast_dividef": lambda x, y: x / y,
    "add_rd": lambda x, y: x + y,
    "mul_ru": lambda x, y: x * y,
    "div_rz": lambda x, y: x / y,
    "sqrt_rd": mp.sqrt,
    "fma_ru": lambda x, y, z: x * y + z,
    "fmod": lambda x, y: x - mp.floor(x / y) * y,
    "remainder": lambda x, y: x - mp.nint(x / y) * y,
    "ldexp": lambda x, n: x * 2**n,
    "nextafter": lambda x, y: x,
    "logb": lambda x: mp.floor(mp.log(x, 2)),
}
POINTS = {
    "acosh": [1.3, 1e200],
    "asinh": [-0.3, 1e200],
    "expm1": [0.3, -50],
    "erfcx": [-2.1, 0.3, 24, 26, 1e9],
    "lgamma": [-7.3, -0.4, 0.3, 40],
    "tgamma": [-7.3, 0.3, 40],
    "j1": [0.0, 0.3, -12],
    "cyl_bessel_i1": [0.0, -0.3, 12],
}


def slopes(name, types, numbers):
    """The op's result and partials at constants, by folding."""
    with Builder(Kernel("slopes")) as b:
        args = [b.arg(type) for type in types]
        inst = CATALOGUE[name].build(*args)
    order = [args.index(arg) for arg in inst.args]

    def slope(k):
        def build(*constants):
            operands = [constants[j] for j in order]
            out = inst.op(*operands)
            return 0 * out + (0 if (partial := inst.op.partials(out, *operands)[order.index(k)]) is None else partial)

        return fold(build, types, numbers).attr

    return {k: slope(k) for k, type in enumerate(types) if type is f64}


@pytest.mark.parametrize("name", EXACT)
def test_partials(name):
    for signature in CATALOGUE[name].signatures[-1:] if name != "pow" else [(f64, f64), (f64, i32)]:
        types = [f64 if type.is_float else i32 for type in signature]
        for first in POINTS.get(name, [0.3, 0.85]):
            floats = iter([first, 0.13, -0.7, 1.9])
            numbers = [next(floats) if type is f64 else 3 for type in types]
            for k, got in slopes(name, types, numbers).items():
                with mp.workprec(200):
                    point = [mp.mpf(x) if type is f64 else x for x, type in zip(numbers, types, strict=True)]
                    h = mp.ldexp(max(abs(point[k]), 1), -50)
                    above, below = (EXACT[name](*point[:k], point[k] + d, *point[k + 1 :]) for d in (h, -h))
                    assert got == pytest.approx(float((above - below) / (2 * h)), rel=1e-11, abs=0)


def special_sum(m):
    x, y = m[0, 0], m[1, 0]
    terms = [libdevice.lgamma(x), libdevice.jn(2, y), libdevice.mul_ru(x, y), libdevice.hypot(x, y), libdevice.erfcx(y)]
    return sum(terms) + ti.math.csqrt([x, y]).x + ti.math.log2(x * x) + libdevice.ldexp(x, 3)


def weighted(*results):
    return sum((k + 1) * x for k, x in enumerate(x for result in results for x in result._values()))


@pytest.mark.parametrize(
    ("n", "function"),
    [
        (2, special_sum),
        *((n, lambda m: m.determinant() + weighted(m.inverse(), ti.solve(m, m[0, :]))) for n in (2, 3, 5)),
        *((n, lambda m: weighted(*ti.polar_decompose(m), ti.svd(m)[1])) for n in (2, 3)),
        *((n, lambda m: weighted(ti.sym_eig(m)[0], ti.sym_eig(m)[1] ** 2)) for n in (2, 3, 4)),
        (2, lambda m: weighted(*ti.eig(m))),
    ],
)
def test_gradients_of_kernels(n, function, rng):
    ti.init(ti.cpu, default_fp=ti.f64, offline_cache=False)
    m, loss = ti.Matrix.field(n, n, float, shape=1, needs_grad=True), ti.field(float, shape=(), needs_grad=True)

    @ti.kernel
    def evaluate():
        for i in m:
            loss[None] += function(m[i])

    def loss_at(point):
        m.from_numpy(point)
        loss[None] = 0
        evaluate()
        return loss[None]

    point, direction = rng.normal(size=(2, 1, n, n))
    expected = (loss_at(point + 1e-6 * direction) - loss_at(point - 1e-6 * direction)) / 2e-6
    m.from_numpy(point)
    with ti.ad.Tape(loss):
        evaluate()
    assert (m.grad.to_numpy() * direction).sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("n", [3, 5])
def test_a_singular_matrix_has_its_cofactors_as_the_gradient_of_its_determinant(n, fast_math, rng):
    a = rng.integers(-3, 4, (2, n, n)).astype("f4")
    a[0, :, 0] = a[1, 1] = 0
    m, loss = ti.Matrix.field(n, n, float, shape=2, needs_grad=True), ti.field(float, shape=(), needs_grad=True)

    @ti.kernel
    def evaluate():
        for i in m:
            loss[None] += m[i].determinant()

    m.from_numpy(a)
    with ti.ad.Tape(loss):
        evaluate()
    cofactors = np.linalg.det(a[:, None] + np.eye(n * n).reshape(-1, n, n)).reshape(a.shape)
    assert loss[None] == 0 and cofactors.round().any(axis=(1, 2)).all()
    np.testing.assert_array_equal(m.grad.to_numpy(), cofactors.round())
