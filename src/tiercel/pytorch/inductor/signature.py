"""A kernel's arguments, and the buffers through which it sees its tensors."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import sympy
from torch._inductor.virtualized import V

from tiercel.ir import Buffer, Builder, Memory, Space, Value
from tiercel.ir.types import f64, i32, i64
from tiercel.pytorch.inductor.dtypes import STORED, computed
from tiercel.pytorch.inductor.indices import magnitude
from tiercel.pytorch.inductor.nests import Tensor, hint
from tiercel.pytorch.inductor.terms import Expr, Place


class Dimensions(NamedTuple):
    """An index as `offset + sum(variable * stride) + rest`."""

    strides: dict[Expr, Expr]
    offset: Expr
    rest: Expr


def dimensions(index: Expr, variables: Collection[Expr]) -> Dimensions:
    strides: dict[Expr, Expr] = {}
    offset = rest = sympy.Integer(0)
    for summand in sympy.Add.make_args(sympy.expand_mul(index, deep=False)):
        within = [symbol for symbol in summand.free_symbols if symbol in variables]
        if not within:
            offset += summand
        elif len(within) == 1 and within[0] not in (stride := summand / within[0]).free_symbols:
            strides[within[0]] = strides.get(within[0], 0) + stride
        else:
            rest += summand
    return Dimensions(strides, offset, rest)


class Signature:
    def __init__(self, b: Builder, tensors: Mapping[str, Tensor]) -> None:
        self.b, self.tensors = b, tensors
        self.scalars: dict[Expr | str, Value] = {}
        """By the expression in sizes, or the name of the tensor, that the caller takes each from."""
        self.memories: dict[str, Memory] = {}
        self._buffers: dict[object, Buffer] = {}

    def scalar(self, source: Expr | str) -> Value:
        if source not in self.scalars:
            if isinstance(source, str):
                type = computed(self.tensors[source].dtype)
            else:
                type = i64 if source.is_integer or not isinstance(source, sympy.Expr) else f64
            self.scalars[source] = self.b.arg(type)
        return self.scalars[source]

    def _size(self, size: Expr) -> int | Value:
        return int(size) if size.is_Integer else self.scalar(size)

    def locate(self, place: Place, sizes: Mapping[Expr, Expr], *, written: bool) -> tuple[Buffer, list[Expr]]:
        """A buffer with an axis for each variable, from which the passes see that iterations keep apart; or a flat one.

        `sizes` bounds every variable.
        """
        type = STORED[self.tensors[place.tensor].dtype]
        if place.tensor not in self.memories:
            self.memories[place.tensor] = Memory(Space.ARRAY)
            self.b.kernel.memories.append(self.memories[place.tensor])
        memory, reach = self.memories[place.tensor], magnitude(place.index, sizes) + 1
        memory.huge |= reach * type.size > i32.high
        strides, offset, rest = dimensions(place.index, sizes)
        order = sorted(strides, key=lambda variable: (-abs(hint(strides[variable])), variable.name))
        axes = [(sizes[variable], strides[variable]) for variable in order]
        if rest != 0 or not offset.is_Integer or (written and not _keeps_apart(axes)):
            axes, order, offset = [], [place.index], None
        key = memory, tuple(axes), offset, reach * (offset is None)
        if key not in self._buffers:
            if offset is None:
                buffer = Buffer(memory, type, (i64.high if math.isinf(reach) else int(reach),), (type.size,))
            else:
                shape = tuple(self._size(size) for size, _ in axes)
                steps = tuple(self._size(stride * type.size) for _, stride in axes)
                buffer = Buffer(memory, type, shape, steps, int(offset) * type.size, solid=_is_dense(axes))
            self._buffers[key] = buffer
        return self._buffers[key], order


def _keeps_apart(axes: list[tuple[Expr, Expr]]) -> bool:
    """Whether distinct indices are sure to name distinct cells. The widest stride comes first."""
    span = sympy.Integer(1)
    for size, stride in reversed(axes):
        if not V.graph.sizevars.statically_known_leq(sympy.expand(span), stride):
            return False
        span += (size - 1) * stride
    return True


def _is_dense(axes: list[tuple[Expr, Expr]]) -> bool:
    return all(stride == math.prod(size for size, _ in axes[k + 1 :]) for k, (_, stride) in enumerate(axes))
