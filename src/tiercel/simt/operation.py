"""Makes functions for kernels out of functions of IR values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tiercel.config import GPUS, Arch
from tiercel.errors import TaichiCompilationError
from tiercel.frontend.expr import Expr, value_of
from tiercel.frontend.staging import staging
from tiercel.frontend.values import elementwise, load
from tiercel.ir import Value
from tiercel.ir.types import i64


def require_gpu(what: str) -> None:
    now = staging(what)
    if now.config.arch not in GPUS:
        raise TaichiCompilationError(f"{what} needs a GPU, but this kernel runs on {now.config.arch.name}")
    if now.translation.kernel.differentiated:
        raise TaichiCompilationError(f"{what} cannot be differentiated: supply a gradient with ti.ad.grad_replaced")


def operation(build: Callable[..., Value | None]) -> Callable[..., Any]:
    """A vector or a matrix is taken entry by entry."""

    def of_scalars(*operands: Any) -> Expr | None:
        # A mask such as 0xFFFFFFFF is too large for an ordinary literal.
        result = build(*(value_of(x, i64 if isinstance(x, int) and x >= 2**31 else None) for x in operands))
        return None if result is None else Expr(result)

    @functools.wraps(build, assigned=("__module__", "__name__", "__qualname__", "__doc__"), updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        require_gpu(f"{build.__module__.replace('tiercel', 'ti')}.{build.__name__}()")
        if build.__module__.endswith(".warp") and staging(build.__name__).config.arch is not Arch.cuda:
            raise TaichiCompilationError(f"ti.simt.warp.{build.__name__}() needs ti.cuda: use ti.simt.subgroup here")
        return elementwise(of_scalars, *map(load, inspect.signature(build).bind(*args, **kwargs).args))

    return function
