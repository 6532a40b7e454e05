"""Components by letter: `v.x`, `v.zyx`, `colour.rgb`."""

from __future__ import annotations

import itertools
from typing import Any

from tiercel.errors import TaichiRuntimeError, TaichiSyntaxError
from tiercel.frontend.expr import SCALARS, described
from tiercel.frontend.values import load


class _Swizzle:
    __slots__ = ("last", "name", "offsets")

    def __init__(self, name: str, offsets: tuple[int, ...]) -> None:
        self.name, self.offsets, self.last = name, offsets, max(offsets)

    def _check(self, vector: Any) -> None:
        if self.last >= vector._shape[0] or vector._shape[1:] > (1,):
            raise TaichiSyntaxError(f"{described(vector)} has no component `{self.name}`")

    def __get__(self, vector: Any, _: object = None) -> Any:
        if vector is None:
            return self
        self._check(vector)
        if len(self.offsets) == 1:
            return vector._at(self.last)
        return vector._of((len(self.offsets),), list(map(vector._at, self.offsets)), vector._dtype)

    def __set__(self, vector: Any, value: Any) -> None:
        self._check(vector)
        entries = [value] * len(self.offsets) if isinstance(value, SCALARS) else load(list(value))
        if len(entries) != len(self.offsets):
            raise TaichiRuntimeError(f"`{self.name}` takes {len(self.offsets)} values, not {len(entries)}")
        for offset, entry in zip(self.offsets, entries, strict=True):
            vector[(offset, 0)[: vector.ndim]] = entry


def add_swizzles(cls: type) -> None:
    for letters, length in itertools.product(("xyzw", "rgba", "stpq"), range(1, 5)):
        names = map("".join, itertools.product(letters, repeat=length))
        for name, offsets in zip(names, itertools.product(range(4), repeat=length), strict=True):
            setattr(cls, name, _Swizzle(name, offsets))
