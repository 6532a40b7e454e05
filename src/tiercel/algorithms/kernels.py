"""The kernels of the sort and the scan. A sequence comes with its first index, since a field may have an offset."""

from typing import Any

from tiercel.frontend.annotations import Template, cast
from tiercel.frontend.builtins import static
from tiercel.ir.types import i32, signed, u1, unsigned
from tiercel.lang import ops
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import loop_config, loop_unique

DIGITS = 256


def _in_order(key: Any) -> Any:
    """An unsigned integer that compares as the key does."""
    type = key.dtype
    if type is u1 or not type.is_signed:
        return cast(key, i32) if type is u1 else key
    bits, whole = ops.bit_cast(key, signed(type.bits)), signed(type.bits)
    low, high = cast(whole.low, whole), cast(whole.high, whole)
    if type.is_float:
        size = bits & high
        is_nan = size > cast(type.to_bits(type.high), whole)
        bits = ops.select(is_nan, high, ops.select(bits < 0, -size, size))
    return ops.bit_cast(cast(bits ^ low, whole), unsigned(type.bits))


def _digit(key: Any, shift: Any) -> Any:
    ordered = _in_order(key)
    return cast(ordered >> cast(shift, ordered.dtype), i32) & DIGITS - 1


@kernel
def count_digits(keys: Template, first: Template, shift: i32, size: i32, places: Template, starts: Template) -> i32:
    """A chunk's keys with some digit are to go to `starts[digit] + places[chunk, digit]`. Gives the largest count."""
    for chunk in range(places.shape[0]):
        for digit in range(DIGITS):
            places[chunk, digit] = 0
        for i in range(chunk * size, ops.min(chunk * size + size, keys.shape[0])):
            places[chunk, _digit(keys[first + i], shift)] += 1
    for digit in range(DIGITS):
        starts[digit] = 0
        for chunk in range(places.shape[0]):
            places[chunk, digit], starts[digit] = starts[digit], starts[digit] + places[chunk, digit]
    total, largest = cast(0, i32), cast(0, i32)
    loop_config(serialize=True)
    for digit in range(DIGITS):
        largest = ops.max(largest, starts[digit])
        starts[digit], total = total, total + starts[digit]
    return largest


@kernel
def move_by_digit(
    keys: Template, first_key: Template, values: Template, first_value: Template,
    to_keys: Template, to_first_key: Template, to_values: Template, to_first_value: Template,
    shift: i32, size: i32, places: Template, starts: Template,
) -> None:  # fmt: skip
    for chunk in range(places.shape[0]):
        for digit in range(DIGITS):
            places[chunk, digit] += starts[digit]
        for i in range(chunk * size, ops.min(chunk * size + size, keys.shape[0])):
            key = keys[first_key + i]
            place = ops.atomic_add(places[chunk, _digit(key, shift)], 1)
            to_keys[loop_unique(to_first_key + place)] = key
            if static(values is not None):
                to_values[loop_unique(to_first_value + place)] = values[first_value + i]


@kernel
def copy(source: Template, target: Template, first: Template) -> None:
    for i in source:
        target[first + i] = source[i]


@kernel
def scan(x: Template, first: Template, n: i32, size: i32, sums: Template) -> None:
    for chunk in sums:
        own = cast(0, sums.dtype)
        for i in range(chunk * size, ops.min(chunk * size + size, n)):
            own += x[first + i]
        sums[chunk] = own
    total = cast(0, sums.dtype)
    loop_config(serialize=True)
    for chunk in range(sums.shape[0]):
        sums[chunk], total = total, total + sums[chunk]
    for chunk in sums:
        before, own = sums[chunk], cast(0, sums.dtype)
        for i in range(chunk * size, ops.min(chunk * size + size, n)):
            cell = loop_unique(first + i)
            own += x[cell]
            x[cell] = cast(before + own, x.dtype)
