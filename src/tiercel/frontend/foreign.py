"""Calls to C functions through `ctypes`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiercel.config import Extension
from tiercel.errors import TaichiCompilationError, TaichiTypeError
from tiercel.frontend.annotations import from_numpy
from tiercel.frontend.expr import Expr, converted
from tiercel.frontend.places import Place
from tiercel.frontend.staging import staging
from tiercel.frontend.values import scalars_of
from tiercel.ir import DataType, Value, builder, ops
from tiercel.ir.types import f16, i64
from tiercel.runtime.backends import is_extension_supported

CFunction: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]


def _scalar_type(c_type: Any) -> DataType:
    is_simple = isinstance(getattr(c_type, "_type_", None), str) and c_type._type_ in "?bBhHiIlLqQfdP"
    type = from_numpy(np.dtype(c_type)) if is_simple else None
    if type is None or type is f16:
        raise TaichiTypeError(f"a kernel can exchange numbers and pointers to numbers with C, but not {c_type!r}")
    return type


def call_c(function: Any, *args: Any) -> Expr | None:
    """A pointer parameter takes an array argument, or else a scalar or a matrix, which is copied in and out."""
    current, b = staging(), builder()
    if not is_extension_supported(current.config.arch, Extension.extfunc):
        raise TaichiCompilationError("a kernel can call a C function only on the CPU")
    if function.argtypes is None or len(function.argtypes) != len(args):
        raise TaichiTypeError(f"set this C function's `argtypes` to a list of the types of its {len(args)} arguments")
    afterwards: list[Callable[[], None]] = []
    operands = [
        _pointer(arg, _scalar_type(c_type._type_), afterwards)
        if issubclass(c_type, ctypes._Pointer)
        else converted(arg, _scalar_type(c_type))
        for arg, c_type in zip(args, function.argtypes, strict=True)
    ]
    address = current.translation.number(i64, ctypes.cast(function, ctypes.c_void_p).value)
    current.translation.anchors.append(function)
    result_type = None if function.restype is None else _scalar_type(function.restype)
    result = b.emit(ops.FOREIGN, result_type, [address, *operands])
    for copy_out in afterwards:
        copy_out()
    return Expr(result) if result_type else None


def _pointer(arg: Any, type: DataType, afterwards: list[Callable[[], None]]) -> Value:
    if hasattr(arg, "_first_address"):
        address: Value = arg._first_address(type)
        return address
    b, scalars = builder(), scalars_of(arg)
    if not scalars:
        raise TaichiTypeError("a pointer parameter of a C function takes an ndarray argument, a scalar or a matrix")
    copy = b.declare(type, [len(scalars)])

    def copy_out(place: Place, k: int) -> None:
        place.store(b.load(copy, [k]).cast(place.dtype))

    for k, scalar in enumerate(scalars):
        b.store(copy, [k], converted(scalar, type))
        if isinstance(scalar, Place):
            afterwards.append(partial(copy_out, scalar, k))
    return b.emit(ops.ADDRESS, i64, [b.const(i64, 0)], copy)
