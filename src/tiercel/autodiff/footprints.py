"""Boxes of cells that a launch may touch, worked out from its arguments."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tiercel.autodiff.indices import Form, Indices
from tiercel.ir import Buffer, Value, ops

Box = tuple[tuple[int, int], ...]
"""(begin, end) on each axis."""


def intersect(a: Box, b: Box) -> bool:
    return all(
        begin < other_end and other_begin < end for (begin, end), (other_begin, other_end) in zip(a, b, strict=True)
    )


def contains(a: Box, b: Box) -> bool:
    return all(
        begin <= inner_begin and inner_end <= end for (begin, end), (inner_begin, inner_end) in zip(a, b, strict=True)
    )


def hull(a: Box, b: Box) -> Box:
    return tuple((min(x[0], y[0]), max(x[1], y[1])) for x, y in zip(a, b, strict=True))


def _evaluate(value: int | Value, numbers: dict[Value, Any]) -> Any:
    if not isinstance(value, Value):
        return value
    if value.op is ops.CONST:
        return value.attr
    if value not in numbers:
        operands = [_evaluate(arg, numbers) for arg in value.args]
        numbers[value] = ops.evaluate(value.op, value.args[0].type, value.type, operands)
    return numbers[value]


@dataclass(eq=False)
class Footprint:
    """Accesses to one buffer whose bounds differ only by constants."""

    buffer: Buffer
    bounds: list[Form | None]
    """The least and the greatest index on each axis in turn. None where it is not known."""
    accesses: list[Value]

    def atoms(self) -> list[Value]:
        """What the box depends on."""
        extents = [extent for extent in self.buffer.shape if isinstance(extent, Value)]
        return [*extents, *(atom for form in self.bounds if form for atom in form.terms)]

    def box(self, arguments: Mapping[Value, Any]) -> Box | None:
        """None if it is empty."""
        numbers = dict(arguments)
        ends = [
            form and form.constant + sum(weight * _evaluate(atom, numbers) for atom, weight in form.terms.items())
            for form in self.bounds
        ]
        box = []
        for size, low, high in zip(self.buffer.shape, ends[::2], ends[1::2], strict=True):
            extent = _evaluate(size, numbers)
            if any(end is not None and abs(end) >= 2**31 for end in (low, high)):
                low = high = None  # The index may have wrapped around.
            box.append((0 if low is None else max(low, 0), extent if high is None else min(high + 1, extent)))
        return tuple(box) if all(begin < end for begin, end in box) else None


def footprints(indices: Indices, accesses: Iterable[Value]) -> list[Footprint]:
    found: dict[Hashable, Footprint] = {}
    for access in accesses:
        bounds = [form for index in ops.indices(access) for form in indices.launch_bounds(index)]
        key = (access.attr, *(form and frozenset(form.terms.items()) for form in bounds))
        footprint = found.setdefault(key, Footprint(access.attr, bounds, []))
        footprint.accesses.append(access)
        for k, (old, new) in enumerate(zip(footprint.bounds, bounds, strict=True)):
            if old and new and (new.constant > old.constant) == k % 2:
                footprint.bounds[k] = new
    return list(found.values())
