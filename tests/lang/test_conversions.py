"""Every conversion between scalar types, on every target, against NumPy."""

import numpy as np
import pytest

import tiercel as ti

INTEGERS = [ti.i8, ti.u8, ti.i16, ti.u16, ti.i32, ti.u32, ti.i64, ti.u64]
TYPES = [ti.u1, *INTEGERS, ti.f16, ti.f32, ti.f64]


@ti.kernel
def convert(source: ti.template(), targets: ti.template()):
    for i in source:
        for target in ti.static(targets):
            target[i] = ti.cast(source[i], target.dtype)


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_to_every_other_type(arch, type):
    edges = [sign * (2**bits + step) for bits in (0, 7, 8, 15, 16, 31, 32) for step in (-1, 0) for sign in (1, -1)]
    numbers = np.array([*edges, 2**63 - 1, -(2**63)] if type in INTEGERS else [0, 0.5, 1, 2.75, 127]).astype(type.numpy)
    source, targets = ti.field(type, len(numbers)), [ti.field(x, len(numbers)) for x in TYPES]
    source.from_numpy(numbers)
    convert(source, targets)
    for target in targets:
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(target.to_numpy(), numbers.astype(target.dtype.numpy), str(target.dtype))


def test_an_integer_that_is_kept_in_the_bits_of_a_float(arch):
    packed = ti.Vector.field(3, ti.f32, 40)

    @ti.kernel
    def pack():
        for i in packed:
            packed[i] = ti.bit_cast(ti.Vector([-1, -2, i - 20]), ti.f32)

    pack()
    assert packed.to_numpy().view(np.int32).tolist() == [[-1, -2, i - 20] for i in range(40)]


def test_the_cache_tells_the_two_signs_of_nan_apart():
    def sign_of(x):
        @ti.kernel
        def copy_sign(one: float) -> float:
            return ti.math.copysign(one, x)

        return copy_sign(1)

    assert [sign_of(np.nan), sign_of(-np.nan)] == [1, -1]
