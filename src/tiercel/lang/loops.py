"""What loops run over, and what can be said about them."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Iterator
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiTypeError
from tiercel.frontend.builtins import static
from tiercel.frontend.expr import Expr, described, value_of
from tiercel.frontend.ranges import Loopable, loop_bound
from tiercel.frontend.staging import LoopHints, staging
from tiercel.frontend.values import elementwise, load
from tiercel.ir import LoopPlan, builder, ops
from tiercel.lang.matrix import Matrix, Vector
from tiercel.layout.domains import Box, Domain


def _is_integer(x: Any) -> bool:
    return x.dtype.is_integer if isinstance(x, Expr) else hasattr(x, "__index__")


class ndrange(Loopable):
    """Every combination of indices. Each argument is an end, or a pair of a start and an end."""

    _may_shadow = True

    def __init__(self, *args: Any) -> None:
        self.bounds = [load(tuple(x) if isinstance(x, tuple | list | Matrix) else (0, x)) for x in args]
        if not all(len(pair) == 2 and all(map(_is_integer, pair)) for pair in self.bounds):
            raise TaichiTypeError("each argument of ti.ndrange() must be an integer, or a pair of integers")

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*[range(*map(static, pair)) for pair in self.bounds])

    def __length_hint__(self) -> int:
        return min(math.prod(len(range(*map(static, pair))) for pair in self.bounds), sys.maxsize)

    def _domain(self) -> Domain:
        return Box([(loop_bound(start), loop_bound(end)) for start, end in self.bounds])

    def grouped(self) -> grouped:
        return grouped(self)


class grouped(Loopable):
    """Gives a loop its indices as one vector."""

    _may_shadow = True

    def __init__(self, x: Any) -> None:
        if not isinstance(x, Loopable) or isinstance(x, grouped):
            raise TaichiTypeError(f"ti.grouped() takes a field, an ndarray or ti.ndrange(), not {described(x)}")
        self._inner: Any = x

    def __iter__(self) -> Iterator[Matrix]:
        return map(Vector, self._inner)

    def __length_hint__(self) -> int:
        return operator.length_hint(self._inner)

    def _domain(self) -> Domain:
        domain: Domain = self._inner._domain()
        return domain

    def _group(self, indices: list[Expr]) -> Matrix:
        return Vector(indices)


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
    name: str = "",
) -> None:
    """Configures the next loop: `serialize` runs it in order, and `parallelize` limits its CPU threads."""
    plan = LoopPlan(threads=int(parallelize or 0), block_dim=int(block_dim or 0), name=name or "")
    staging("ti.loop_config()").hints = LoopHints(bool(serialize) or parallelize == 1, plan)


def loop_unique(val: Any, covers: Any = None) -> Any:
    """`val`, with a promise that no two iterations of the parallel loop give the same."""
    return elementwise(lambda x: Expr(ops.UNIQUE(value_of(x))), val)


def assume_in_range(val: Any, base: Any, low: int, high: int) -> Any:
    """`val`, which the caller knows to lie in [base + low, base + high). The hint is not needed."""
    return val


def cache_hint(*fields: Any) -> None:
    """Asks a GPU to keep fields close. Tiercel chooses that by itself."""


def stop_grad(field: Any) -> None:
    """No gradient flows into this field from the rest of the block."""
    if staging("ti.stop_grad()").translation.kernel.differentiated:
        for member in getattr(field, "field_dict", {}).values():
            stop_grad(member)
        cells = field._use() if hasattr(field, "_use") else getattr(field, "_cells", None)
        for buffer in cells.buffers if cells else ():
            builder().emit(ops.STOP_GRAD, None, (), buffer)


def static_print(*args: Any, **kwargs: Any) -> None:
    """Prints once, at compile time."""
    print(*args, **kwargs)


def static_assert(cond: Any, msg: str | None = None) -> None:
    """Stops the compilation unless `cond` holds."""
    if isinstance(cond, Expr):
        raise TaichiTypeError("ti.static_assert() needs a compile-time condition: use `assert` for this one")
    if not cond:
        raise TaichiCompilationError(msg or "this static assertion does not hold")
