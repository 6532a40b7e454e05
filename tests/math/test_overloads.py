"""How `ti.libdevice` takes its arguments: types, literals, matrices and Python scope."""

import math

import numpy as np
import pytest

import tiercel as ti
from tiercel import libdevice
from tiercel.libdevice.catalogue import CATALOGUE


def test_it_has_all_of_libdevice():
    assert len(libdevice.__all__) == 198


@pytest.mark.parametrize("group", range(4))
def test_python_scope_agrees_with_kernels(group, any_settings):
    calls = [(name, types) for name in libdevice.__all__[group::4] for types in CATALOGUE[name].signatures]
    numbers = np.array([[5, 6, 7, 8], [0.7, 1.7, -2.7, 3.7]])

    @ti.kernel
    def evaluate(out: ti.types.ndarray(), given: ti.types.ndarray()):
        for k, (name, types) in ti.static(enumerate(calls)):
            values = [ti.cast(given[int(types[j].is_float), j], types[j]) for j in ti.static(range(len(types)))]
            out[k] = getattr(libdevice, name)(*values)

    def in_python(name, types):
        return getattr(libdevice, name)(*(t.numpy.type(numbers[int(t.is_float), j]) for j, t in enumerate(types)))

    got = np.zeros(len(calls))
    evaluate(got, numbers)
    np.testing.assert_allclose(got, [float(in_python(*call)) for call in calls], rtol=3e-7, atol=np.finfo("f4").tiny)


def test_python_numbers_are_f64_or_the_only_type_taken():
    assert libdevice.erf(0.5) == pytest.approx(math.erf(0.5), rel=3e-16)
    assert libdevice.add_ru(1, 1e-30) == 1 + 2**-52
    assert libdevice.add_ru(np.float32(1), 1e-30) == 1 + 2**-23
    assert libdevice.float_as_uint(-1.0) == 0xBF800000
    assert libdevice.int_as_float(0xBF800000) == -1
    assert (libdevice.clz(1), libdevice.clz(2**40), libdevice.clz(np.int64(1))) == (31, 23, 63)
    assert libdevice.isnan(math.nan) is True
    assert libdevice.fmod(1e300, 7.0) == math.fmod(1e300, 7)


def test_literals_take_the_type_of_what_is_beside_them(arch):
    @ti.kernel
    def sums(x: ti.f64) -> ti.types.vector(3, ti.f64):
        return [libdevice.add_rn(x, 0.1), libdevice.add_ru(1, 1e-30), libdevice.float_as_uint(-1.0)]

    assert list(sums(0)) == [0.1, 1 + 2**-23, 0xBF800000]


def test_vectors_and_matrices_go_entry_by_entry(arch):
    @ti.kernel
    def scaled(m: ti.math.mat2, n: int) -> ti.math.mat2:
        return libdevice.ldexp(libdevice.cbrt(m), n)

    m = ti.math.mat2(1, 8, -27, 64)
    assert scaled(m, 2).to_numpy().tolist() == [[4, 8], [-12, 16]]
    assert libdevice.hypot(ti.Vector([3.0, 0.0]), 4).to_numpy().tolist() == [5, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, n: libdevice.erf(n), r"erf\(\) takes \(f32\) or \(f64\), not \(i32\): convert"),
        (lambda x, n: libdevice.jn(x, n), r"takes \(i32, f32\) or \(i32, f64\), not \(f32, i32\)"),
        (lambda x, n: libdevice.hypot(x), r"takes \(f32, f32\) or \(f64, f64\), not \(f32\)"),
        (lambda x, n: libdevice.hypot(x, ti.cast(x, ti.f64)), r"not \(f32, f64\)"),
        (lambda x, n: libdevice.ldexp(x, 0.5), r"not \(f32, 0.5\)"),
        (lambda x, n: libdevice.popc("many"), r"not \(a value of type str\)"),
    ],
)
def test_wrong_arguments_are_compile_errors(call, message):
    @ti.kernel
    def wrong(x: float, n: int):
        print(call(x, n))

    with pytest.raises(ti.TaichiTypeError, match=message) as caught:
        wrong(1, 1)
    assert "print(call(x, n))" in str(caught.value)
