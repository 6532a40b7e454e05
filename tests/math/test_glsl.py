"""`ti.math` gives the same answers in kernels and in Python scope."""

import cmath
import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import tiercel as ti
from tiercel import math as tm


def parts(z):
    return [z.real, z.imag]


def turned(*turns):
    """Taichi's 3D rotations are those of row vectors."""
    result = np.eye(4)
    for axis, angle in turns:
        result[:3, :3] @= Rotation.from_rotvec(np.divide(axis, np.linalg.norm(axis)) * angle).as_matrix().T
    return result


X, Y, Z = np.eye(3)
V, W, COMPLEX, OTHER = [0.5, -1.25, 3.0], [2.0, 0.75, -1.0], -3 + 0.5j, 0.25 - 2j

CASES = [
    ("mix", [V, W, 0.25], np.multiply(V, 0.75) + np.multiply(W, 0.25)),
    ("clamp", [V, -1.0, 1.0], [0.5, -1, 1]),
    ("clamp", [-2.0, 1.0, V], [0.5, -1.25, 1]),
    ("step", [0.5, V], [1, 0, 1]),
    ("smoothstep", [0.0, 2.0, V], [0.15625, 0, 1]),
    ("sign", [[-2.0, 0.0, 3.0]], [-1, 0, 1]),
    ("fract", [V], [0.5, 0.75, 0]),
    ("mod", [V, 2.0], [0.5, 0.75, 1]),
    ("mod", [-7, 3], 2),
    ("degrees", [V], np.degrees(V)),
    ("radians", [V], np.radians(V)),
    ("log2", [8], 3),
    ("isnan", [[math.nan, math.inf, 1.0]], [1, 0, 0]),
    ("isinf", [[math.nan, -math.inf, 1.0]], [0, 1, 0]),
    ("clz", [5], 29),
    ("popcnt", [-1], 32),
    ("dot", [V, W], np.dot(V, W)),
    ("cross", [V, W], np.cross(V, W)),
    ("length", [V], np.linalg.norm(V)),
    ("distance", [V, W], math.dist(V, W)),
    ("normalize", [V], V / np.linalg.norm(V)),
    ("determinant", [[[1.0, 2.0], [3.0, 4.0]]], -2),
    ("inverse", [[[1.0, 2.0], [3.0, 4.0]]], [[-2, 1], [1.5, -0.5]]),
    ("reflect", [V, [0.0, 1.0, 0.0]], [0.5, 1.25, 3]),
    ("refract", [[0.6, -0.8], [0.0, 1.0], 0.5], [0.3, -math.sqrt(0.91)]),
    ("refract", [[0.6, -0.8], [0.0, 1.0], 2.0], [0, 0]),
    ("vdir", [0.3], [math.cos(0.3), math.sin(0.3)]),
    ("cmul", [parts(COMPLEX), parts(OTHER)], parts(COMPLEX * OTHER)),
    ("cdiv", [parts(COMPLEX), parts(OTHER)], parts(COMPLEX / OTHER)),
    ("cinv", [parts(COMPLEX)], parts(1 / COMPLEX)),
    ("cconj", [parts(COMPLEX)], parts(COMPLEX.conjugate())),
    ("cexp", [parts(COMPLEX)], parts(cmath.exp(COMPLEX))),
    *(("clog", [parts(z)], parts(cmath.log(z))) for z in (COMPLEX, 1e30 + 1e30j)),
    *(("cpow", [parts(z), 2.5], parts(z**2.5)) for z in (COMPLEX, 0j)),
    *(("csqrt", [parts(z)], parts(cmath.sqrt(z))) for z in (COMPLEX, OTHER, -3 - 4j, -4 + 0j, 0j, 1 + 1e-9j, 1e30j)),
    ("translate", V, [[1, 0, 0, 0.5], [0, 1, 0, -1.25], [0, 0, 1, 3], [0, 0, 0, 1]]),
    ("scale", V, np.diag([*V, 1])),
    ("rotation2d", [0.3], turned((Z, -0.3))[:2, :2]),
    ("rot_by_axis", [V, 0.7], turned((V, 0.7))),
    ("rot_yaw_pitch_roll", V, turned((Z, V[2]), (X, V[1]), (Y, V[0]))),
    ("rotation3d", V, turned((Z, V[1]), (X, V[0]), (Y, V[2]))),
    ("hypot", [3, 4.0], 5),
    ("erf", [V], [math.erf(x) for x in V]),
    ("tgamma", [5], 24),
    ("fma", [V, 2, 1.0], [2, -1.5, 7]),
]


def as_argument(x):
    return ti.Matrix(x) if isinstance(x, list) else x


@pytest.mark.parametrize(("name", "args", "expected"), CASES, ids=[case[0] for case in CASES])
def test_both_scopes(name, args, expected):
    function, args, shape = getattr(tm, name), list(map(as_argument, args)), np.shape(expected)
    in_python = function(*args)
    np.testing.assert_allclose(np.reshape(in_python._values(), shape) if shape else in_python, expected, rtol=1e-12)

    def cell(shape, dtype):
        return (ti.Vector if len(shape) == 1 else ti.Matrix).field(*shape, dtype, ()) if shape else ti.field(dtype, ())

    given = [cell(x.get_shape(), float) if isinstance(x, ti.Matrix) else cell((), type(x)) for x in args]
    for field, x in zip(given, args, strict=True):
        field[None] = x
    out = cell(shape, float)

    @ti.kernel
    def evaluate():
        out[None] = function(*[field[None] for field in ti.static(given)])

    evaluate()
    np.testing.assert_allclose(out.to_numpy(), expected, rtol=5e-6)


def test_results_keep_the_precision_of_their_operands():
    @ti.kernel
    def angles(x: ti.f64, half: ti.f16) -> ti.types.vector(3, ti.f64):
        return [tm.degrees(x), tm.log2(x), tm.erf(half)]

    np.testing.assert_allclose(
        list(angles(0.1, 0.5)), [math.degrees(0.1), math.log2(0.1), np.float16(math.erf(0.5))], rtol=1e-15
    )


def test_types_follow_the_defaults():
    ti.init(ti.cpu, default_fp=ti.f64, default_ip=ti.i64)
    assert [t.dtype for t in (tm.vec2, tm.mat4, tm.ivec3, tm.uvec4)] == [ti.f64, ti.f64, ti.i64, ti.u64]
    assert tm.uvec2(2**40).x == 2**40
    assert tm.eye(3).to_numpy().tolist() == np.eye(3).tolist()


def test_every_listed_name_exists_and_star_import_leaves_out_the_extras():
    assert all(hasattr(tm, name) for name in dir(tm))
    assert "erf" in dir(tm) and "erf" not in tm.__all__


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tm.hypot(1.0), r"takes \(a number, a number\)"),
        (lambda: tm.cmul(tm.vec3(1), tm.vec2(1)), "a vector of length 2"),
        (lambda: tm.length(2.0), "a vector or a matrix"),
        (lambda: tm.popcnt(2.0), "takes an integer"),
        (lambda: tm.rot_by_axis(tm.vec2(1), 1.0), "a vector of length 3"),
        (lambda: ti.randn(), "only inside a ti.kernel"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises(ti.TaichiCompilationError, match=message):
        call()


def test_randn_is_normal(dtype):
    draws = ti.field(dtype, shape=200_000)

    @ti.kernel
    def fill():
        for i in draws:
            draws[i] = ti.randn(draws.dtype)

    fill()
    assert stats.kstest(draws.to_numpy(), "norm").pvalue > 1e-3
    assert 4 < np.abs(draws.to_numpy()).max() < 7
