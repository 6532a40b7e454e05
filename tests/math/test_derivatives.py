"""Every op's `partials` against mpmath's derivative of the function that it stands for."""

import mpmath as mp
import pytest
from measure_errors import CASES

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
