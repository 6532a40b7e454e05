"""NumPy arrays with the operators of IR values, so that Python runs the very conversions that kernels do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.ir.types import DataType, u1


def _operator(function: Any, result: DataType | None = None) -> Callable[[HostNumbers, Any], HostNumbers]:
    return lambda self, other: HostNumbers(function(self.array, self._operand(other)), result or self.type)


class HostNumbers:
    __slots__ = ("array", "type")

    def __init__(self, array: Any, type: DataType) -> None:
        self.array, self.type = array, type

    def _operand(self, other: Any) -> Any:
        return other.array if isinstance(other, HostNumbers) else self.type.wrap(other)

    __add__, __sub__, __mul__ = _operator(np.add), _operator(np.subtract), _operator(np.multiply)
    __and__, __or__ = _operator(np.bitwise_and), _operator(np.bitwise_or)
    __lshift__, __rshift__ = _operator(np.left_shift), _operator(np.right_shift)
    __lt__, __le__ = _operator(np.less, u1), _operator(np.less_equal, u1)
    __gt__, __ge__ = _operator(np.greater, u1), _operator(np.greater_equal, u1)
    eq = _operator(np.equal, u1)

    def __rlshift__(self, other: int) -> HostNumbers:
        return HostNumbers(np.left_shift(self._operand(other), self.array), self.type)

    def __invert__(self) -> HostNumbers:
        return HostNumbers(~self.array, self.type)

    def cast(self, type: DataType) -> HostNumbers:
        return HostNumbers(self.array.astype(type.numpy, copy=False), type)

    def bitcast(self, type: DataType) -> HostNumbers:
        return HostNumbers(self.array.view(type.numpy), type)

    def select(self, if_true: Any, if_false: Any) -> HostNumbers:
        model = if_true if isinstance(if_true, HostNumbers) else if_false
        return HostNumbers(np.where(self.array, model._operand(if_true), model._operand(if_false)), model.type)
