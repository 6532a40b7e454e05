import ctypes
import math
import operator

import numpy as np
import pytest

import tiercel as ti

pytestmark = pytest.mark.usefixtures("arch")


@pytest.mark.parametrize(
    ("function", "left", "right", "result"),
    [
        (operator.add, ti.i8, ti.u8, ti.u8),
        (operator.add, ti.u8, ti.i16, ti.i16),
        (operator.add, ti.u1, ti.u1, ti.i32),
        (operator.mul, ti.i64, ti.f16, ti.f16),
        (operator.truediv, ti.i64, ti.i64, ti.f32),
        (operator.floordiv, ti.f32, ti.f64, ti.f64),
        (operator.lshift, ti.u8, ti.i64, ti.u8),
        (operator.pow, ti.i16, ti.i64, ti.i16),
        (operator.and_, ti.u1, ti.u1, ti.u1),
        (operator.lt, ti.i32, ti.f64, ti.u1),
        (ti.max, ti.i32, ti.u32, ti.u32),
    ],
)
def test_promotion(function, left, right, result):
    seen = []

    @ti.kernel
    def run(x: left, y: right):
        seen.append(function(x, y).dtype)

    run(1, 1)
    assert seen == [result]


def test_division_rounds_as_python_does_and_raw_division_as_c_does():
    @ti.kernel
    def divide(x: int, y: int) -> ti.types.vector(6, int):
        return [x // y, x % y, ti.raw_div(x, y), ti.raw_mod(x, y), float(x) // y, float(x) % y]

    for x in range(-9, 10):
        for y in (-3, -2, 1, 3, 7):
            assert list(divide(x, y)) == [x // y, x % y, int(x / y), math.fmod(x, y), x // y, x % y]
    with pytest.raises(ZeroDivisionError, match="x // y"):
        divide(1, 0)


def test_powers():
    @ti.kernel
    def power(x: int, n: int) -> ti.types.vector(5, float):
        return [x**n, x**3, float(x) ** -2, float(x * x) ** 0.5, float(x) ** n]

    assert list(power(-2, 5)) == pytest.approx([-32, -8, 0.25, 2, -32])
    with pytest.raises(ti.TaichiRuntimeError, match="negative power"):
        power(2, -1)


def test_a_literal_has_the_default_type_unless_it_is_marked():
    @ti.kernel
    def run(x: ti.u32) -> tuple[ti.f64, ti.f64, ti.u32]:
        return 0.1, ti.f64(0.1), x * 4_000_000_001

    assert run(3) == (float(np.float32(0.1)), 0.1, 3 * 4_000_000_001 % 2**32)


@pytest.mark.parametrize("dtype", [ti.f16, ti.f32, ti.f64])
def test_frexp(dtype, arch):
    ti.init(arch=arch, fast_math=False)

    @ti.kernel
    def split(x: dtype) -> tuple[dtype, int]:
        return ti.frexp(x)

    tiny = np.finfo(dtype.numpy)
    least = tiny.smallest_normal if arch is ti.vulkan else tiny.smallest_subnormal  # WebGPU may flush denormals.
    for x in (1.0, -6.5, 0.0, math.inf, float(least) * 3):
        assert split(x) == math.frexp(x)


def test_updates():
    x = ti.field(ti.u8, shape=())

    @ti.kernel
    def run() -> ti.math.ivec3:
        count, seen = 10, False
        count *= 0.5
        for i in range(100):
            x[None] -= 1
            seen |= i == 42
        return count, seen, ti.atomic_max(x[None], 200)

    assert (list(run()), x[None]) == ([5, 1, 156], 200)


def test_an_operand_is_read_before_a_later_one_changes_it():
    x = ti.field(int, shape=2)

    @ti.func
    def bump():
        x[0] += 10
        return 1

    @ti.kernel
    def run() -> int:
        x[0], x[1] = 1, 2
        x[0], x[1] = x[1], x[0]
        return x[0] + bump()

    assert (run(), x[0], x[1]) == (3, 12, 1)


def test_print(capfd):
    @ti.kernel
    def show(n: int, x: float):
        print("100%", n, x, ti.Vector([n, 2]), ti.Struct(a=n), sep="|")
        print(f"{x:.2f} {n:>4} {n:03d} {'a':s} {n=}", "{1} {0:e}".format(x, n), "%d%% %s" % (n, "{}"))  # noqa: UP030, UP031, UP032

    show(7, 1.5)
    assert capfd.readouterr().out == "100%|7|1.500000|[7, 2]|{a: 7}\n1.50    7 007 a n=7 7 1.500000e+00 7% {}\n"


def test_assertions_and_overflow_reports_need_debug_mode(arch, capfd):
    @ti.kernel
    def double(n: int) -> int:
        assert n != 3, f"n is {n}"
        return n + n

    assert (double(3), double(2**30), capfd.readouterr().out) == (6, -(2**31), "")
    ti.init(arch=arch, debug=True)
    with pytest.raises(ti.TaichiAssertionError, match="n is 3"):
        double(3)
    assert (double(-(2**30)), capfd.readouterr().out) == (-(2**31), "")
    double(2**30)
    assert "Addition overflow detected" in capfd.readouterr().out


def test_calling_c(arch):
    if arch in ti.gpu:
        pytest.skip("only the CPU calls C")
    pointer = ctypes.POINTER(ctypes.c_float)

    @ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, pointer, pointer)
    def weigh(n, values, out):
        out[0], out[1] = values[0], values[n - 1]
        return sum(values[:n])

    @ti.kernel
    def run(a: ti.types.ndarray()) -> ti.math.vec3:
        ends = ti.math.vec2(0)
        total = weigh(a.shape[0], a, ends)
        return ti.math.vec3(ends, total)

    assert list(run(np.array([1, 2, 4], np.float32))) == [1, 4, 7]
    with pytest.raises(ti.TaichiTypeError, match="pointer to f32"):
        run(np.ones(3))
