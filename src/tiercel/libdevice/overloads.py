"""Makes a user's function from an entry of the catalogue: it picks the signature that the arguments fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import from_numpy
from tiercel.frontend.expr import NUMBERS, Expr, described
from tiercel.frontend.staging import now
from tiercel.frontend.values import elementwise
from tiercel.ir import DataType, builder
from tiercel.ir.types import f64, i32, u1
from tiercel.libdevice.catalogue import Entry
from tiercel.numerics.expansions import fold


def _own_type(x: Any) -> DataType | None:
    """In a kernel a NumPy scalar is a literal like any other."""
    if isinstance(x, Expr):
        return x.dtype
    return from_numpy(x.dtype) if isinstance(x, np.generic) and not now.staging else None


def _misfit(x: Any, type: DataType) -> int | None:
    """0 if `x` has the type, more the further a plain number has to be changed, and None if it cannot be."""
    if own := _own_type(x):
        return 0 if own is type else None
    if not isinstance(x, NUMBERS):
        return None
    whole = not isinstance(x, float | np.floating)
    usual = (now.staging.config.default_fp, now.staging.config.default_ip) if now.staging else (f64, i32)
    if type.is_float:
        return 2 * whole + (type not in usual)
    if whole and type.low <= x <= type.high:
        return int(type not in usual)
    return 4 if whole and 0 <= x < 1 << type.bits else None  # A bit pattern such as 0xFF000000.


def _named(x: Any) -> str:
    return str(_own_type(x) or (repr(x) if isinstance(x, NUMBERS) else described(x)))


def overloaded(name: str, entry: Entry) -> Callable[..., Any]:
    accepted = " or ".join(f"({', '.join(map(str, signature))})" for signature in entry.signatures)

    def refusal(args: Sequence[Any], cure: str = "") -> TaichiTypeError:
        return TaichiTypeError(f"ti.libdevice.{name}() takes {accepted}, not ({', '.join(map(_named, args))}){cure}")

    def of_scalars(*args: Any) -> Any:
        misfits = {types: list(map(_misfit, args, types)) for types in entry.signatures}
        fitting = {types: sum(filter(None, costs)) for types, costs in misfits.items() if None not in costs}
        if not fitting:
            raise refusal(args, ": convert with ti.cast()" if any(map(_own_type, args)) else "")
        types = min(fitting, key=fitting.__getitem__)
        args = tuple(x.item() if isinstance(x, np.generic) else x for x in args)
        if now.staging:
            values = [
                x.value if isinstance(x, Expr) else builder().const(t, x) for x, t in zip(args, types, strict=True)
            ]
            return Expr(entry.build(*values))
        result = fold(entry.build, types, args)
        return bool(result.attr) if result.type is u1 else result.attr

    def function(*args: Any) -> Any:
        if len(args) != len(entry.signatures[0]):
            raise refusal(args)
        return elementwise(of_scalars, *args)

    function.__name__ = function.__qualname__ = name
    function.__module__ = __package__
    function.__doc__ = f"libdevice's `{name}`, entry by entry. It takes {accepted}."
    return function
