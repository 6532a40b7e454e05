"""Ndarrays: contiguous arrays that kernels take as arguments."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from tiercel.errors import TaichiTypeError
from tiercel.lang.container import Container, Exchange, MatrixElements
from tiercel.lang.matrix_types import element_type
from tiercel.layout.tree import Leaf


class Ndarray(Exchange):
    """Make one with `ti.ndarray`."""

    grad: Any = None
    dual: Any = None

    def _in_kernel(self, *_: Any) -> Any:
        raise TaichiTypeError(
            "a kernel reaches an ndarray only as an argument: add a parameter annotated ti.types.ndarray(), "
            "or use a field"
        )

    def _described(self) -> str:
        return "an ndarray that is not an argument of the kernel"


class PlainNdarray(Ndarray, Container):
    def __init__(self, leaf: Leaf) -> None:
        Container.__init__(self, leaf)
        self.element_shape = leaf.element_shape
        self.element_type = element_type(leaf.dtype, leaf.element_shape)
        self._array: NDArray[Any] | None = self._open().view()
        """What a launch passes. None once it is freed."""

    def _released(self) -> None:
        super()._released()
        self._array = None

    def _get_element_size(self) -> int:
        return self.dtype.size * math.prod(self.element_shape)

    def _get_nelement(self) -> int:
        return math.prod(self.shape)


class ScalarNdarray(PlainNdarray):
    pass


class MatrixNdarray(PlainNdarray, MatrixElements):
    pass


class VectorNdarray(PlainNdarray, MatrixElements):
    pass
