"""Runs the loop bodies of a fused group, as Inductor's ops handler, to gather their terms and stores."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._inductor.loop_body import LoopBody
from torch._inductor.ops_handler import WrapperHandler
from torch._inductor.virtualized import OpsWrapper, V

from tiercel.ir import DataType, Op, ops
from tiercel.ir.types import f64, i64, u1
from tiercel.pytorch.inductor.axes import Axes, new_symbol, product
from tiercel.pytorch.inductor.dtypes import computed
from tiercel.pytorch.inductor.failures import BadIndex, FailedAssertion
from tiercel.pytorch.inductor.nests import Nest, Store
from tiercel.pytorch.inductor.operations import OPERATIONS
from tiercel.pytorch.inductor.terms import Expr, Place, Step, Term, Terms

_PLAIN_REDUCTIONS = {"sum": ops.ADD, "prod": ops.MUL, "any": ops.OR, "xor_sum": ops.XOR}


def loop_body(node: Any) -> Any:
    """Inductor reorders a reduction's loops, after which `argmax` could no longer tell a position from them."""
    buffer = node.node
    if not (buffer.get_reduction_type() or "").startswith("arg"):
        return node._body

    def with_positions(sizes: Any, body: Any, variables: Any) -> tuple[Any, Any, Any]:
        def run(outer: Sequence[Expr], inner: Sequence[Expr]) -> Any:
            position = sum(index * math.prod(sizes[1][k + 1 :]) for k, index in enumerate(inner))
            with V.set_ops_handler(_Positions(V.get_ops_handler(), position)):
                return body(outer, inner, allow_same_symbol_in_index=True)

        return sizes, LoopBody(run, variables, body.var_ranges, *variables), variables

    return buffer.simplify_and_reorder(recompute_sizes_body_func=with_positions)[1]


class _Positions(WrapperHandler):  # type: ignore[misc]
    def __init__(self, inner: Any, position: Expr) -> None:
        super().__init__(inner)
        self.position = position

    def reduction(self, dtype: Any, source: Any, kind: str, value: Any) -> Any:
        if not isinstance(value, tuple):
            value = value, self._inner.index_expr(self.position, torch.int64)
        return self._inner.reduction(dtype, source, kind, value)


class Tracer:
    def __init__(self, terms: Terms, axes: Axes, tensor_of: Callable[[str], str | None]) -> None:
        """`tensor_of` names the tensor that holds one of Inductor's buffers, if any does."""
        self._terms, self._make, self._axes, self._tensor_of = terms, terms.make, axes, tensor_of
        self._ranges = {axis.symbol: axis.size for axis in (*axes.outer, *axes.inner)}
        self._stores: list[Store] = []
        self._checks: list[Term] = []
        self._stored: dict[str, Term] = {}
        self._indirect: dict[Expr, Term] = {}
        self._symbols: dict[object, Expr] = {}

    def trace(self, bodies: Mapping[Any, Any]) -> Nest:
        """Takes the scheduler's nodes, in order, each with its `loop_body`."""
        with V.set_ops_handler(self):
            for self._node, body in bodies.items():
                self._inside, self._first_check = self._axes.is_inside(body), len(self._checks)
                body(self._axes.variables(body))
        return Nest(self._axes.outer, self._axes.inner, self._stores, self._checks)

    def __getattr__(self, name: str) -> Callable[..., Term]:
        if name not in OPERATIONS:
            raise AttributeError(f"Tiercel has no operation `{name}`: keep its caller out with torch.compiler.disable")
        return lambda *operands: self._make(name, *map(self._term, operands))

    def _term(self, operand: Any) -> Term:
        if isinstance(operand, Term):
            return operand
        if isinstance(operand, sympy.Basic):
            return self.index_expr(operand, torch.int64 if operand.is_integer else torch.float64)
        return self.constant(operand, {bool: torch.bool, int: torch.int64}.get(type(operand), torch.float32))

    def _number(self, number: Any, type: DataType) -> Term:
        return self._make("constant", attr=(number, type))

    def _as(self, value: Any, type: DataType) -> Term:
        return self._make("convert", self._term(value), attr=type)

    def output(self, *_: object) -> None:
        """A body's results are its stores."""

    # Constants and conversions.

    def constant(self, value: Any, dtype: Any) -> Term:
        type = computed(dtype)
        if type.is_integer and type is not u1 and not math.isfinite(value):
            value = type.high if value > 0 else type.low
        return self._number(bool(value) if type is u1 else float(value) if type.is_float else int(value), type)

    def index_expr(self, expr: Expr, dtype: Any) -> Term:
        expr = self._simplified(expr)
        return self._make("index", *self._indirect_in(expr), attr=(expr, computed(dtype)))

    value_expr = index_expr

    def to_dtype(self, x: Any, dtype: Any, src_dtype: Any = None, use_compute_types: bool = True) -> Term:
        return self._make("round_to", self._term(x), attr=dtype)

    def to_dtype_bitcast(self, x: Term, dtype: Any, src_dtype: Any) -> Term:
        return self._make("reinterpret", x, attr=(src_dtype, dtype))

    def _to_int(self, rounding: str, x: Term, dtype: Any) -> Term:
        return self.to_dtype(self._make(rounding, x), dtype)

    trunc_to_int = functools.partialmethod(_to_int, "trunc")
    floor_to_int = functools.partialmethod(_to_int, "floor")
    ceil_to_int = functools.partialmethod(_to_int, "ceil")
    round_to_int = functools.partialmethod(_to_int, "round")

    def frexp(self, x: Term) -> tuple[Term, Term]:
        return self.mantissa(x), self.exponent(x)

    # Memory.

    def _simplified(self, expr: Expr) -> Expr:
        expr = sympy.sympify(expr)
        expr = expr.xreplace(V.graph.sizevars.inv_precomputed_replacements)
        return V.graph.sizevars.simplify_with_ranges(expr, self._ranges) if isinstance(expr, sympy.Expr) else expr

    def _indirect_in(self, expr: Expr) -> list[Term]:
        return [term for symbol, term in self._indirect.items() if symbol in expr.free_symbols]

    def _needs(self, index: Expr) -> tuple[Term, ...]:
        checks = self._checks[self._first_check :]
        related = (x for x in checks if not x.symbols & self._ranges.keys() or x.symbols & index.free_symbols)
        return (*related, *self._indirect_in(index))

    def load(self, name: str, index: Expr) -> Term:
        if name in self._stored:  # Inductor fuses a reader with a writer only if each iteration reads its own cell.
            return self._stored[name]
        tensor, index = self._tensor_of(name), self._simplified(index)
        assert tensor is not None
        return self._make("load", *self._needs(index), attr=Place(tensor, index))

    load_seed = load

    def store(self, name: str, index: Expr, value: Any, mode: str | None = None) -> None:
        self._store(name, index, value, inside=self._inside, adds={None: False, "atomic_add": True}[mode])

    def store_reduction(self, name: str, index: Expr, value: Term) -> None:
        self._store(name, index, value, inside=False, adds=False)

    def _store(self, name: str, index: Expr, value: Any, *, inside: bool, adds: bool) -> None:
        tensor, index = self._tensor_of(name), self._simplified(index)
        value = self._as(value, computed(V.graph.get_dtype(name)))
        if not adds:
            self._stored |= dict.fromkeys([name, *self._node.get_output(name).get_mutations()], value)
        if tensor is not None:
            self._stores.append(Store(Place(tensor, index), value, self._needs(index), inside, adds))

    def masked(self, mask: Any, body: Callable[[], Any], other: Any) -> Term:
        first = len(self._checks)
        value = self._term(OpsWrapper._unwrap(body()))
        checks, self._checks[first:] = self._checks[first:], []
        other = self._number(other, f64) if isinstance(other, float) else self._term(other)
        return self._make("masked", self._as(mask, u1), other, value, *checks)

    # Checks.

    def indirect_indexing(self, value: Any, size: Expr, check: bool = True, wrap_neg: bool = True) -> Expr:
        """It is checked even if Inductor trusts it."""
        value, size = self._term(value), self._simplified(size)
        symbol = self._symbols.setdefault((value, size, wrap_neg), new_symbol(f"found{len(self._symbols)}"))
        self._indirect[symbol] = self._make("indirect", value, attr=(symbol, size, wrap_neg))
        return symbol

    def check_bounds(self, expr: Expr, size: Expr, lower: bool, upper: bool) -> None:
        index, limit = (self.index_expr(x, torch.int64) for x in (expr, size))
        valid = self.logical_and(self.ge(index, 0) if lower else True, self.lt(index, limit) if upper else True)
        self._checks.append(self._make("check", valid, index, limit, attr=BadIndex()))

    def device_assert_async(self, condition: Term, message: str) -> None:
        self._checks.append(self._make("check", self._as(condition, u1), attr=FailedAssertion(message)))

    # Reductions. Each is made of those that the IR has, in several passes if need be: a row stays in the cache.

    def _reduce(self, op: Op, type: DataType, value: Term) -> Term:
        if type is u1:
            op = {ops.ADD: ops.OR, ops.MAX: ops.OR, ops.MUL: ops.AND, ops.MIN: ops.AND}.get(op, op)
        along = frozenset(axis.symbol for axis in self._axes.inner)
        return self._make("reduce", self._as(value, type), attr=(op, type, along))

    def reduction(self, dtype: Any, source: Any, kind: str, value: Any) -> Any:
        if kind in _PLAIN_REDUCTIONS:
            return self._reduce(_PLAIN_REDUCTIONS[kind], computed(dtype), value)
        if kind == "welford_reduce":
            return self._moments(computed(dtype), value)
        op, type = {"max": ops.MAX, "min": ops.MIN}[kind.removeprefix("arg")[:3]], computed(source)
        if not kind.startswith("arg"):
            return self._extreme(op, type, value)
        value, position = self._as(value[0], type), value[1]
        best = self._extreme(op, type, value)
        count = product([axis.size for axis in self._axes.inner])
        narrow = computed(torch.int32) if count.is_Integer and count < 2**31 else i64
        wins = self.logical_or(self.eq(value, best), self.isnan(value))
        first = self._reduce(
            ops.MIN, narrow, self.where(wins, self._as(position, narrow), self._number(narrow.high, narrow))
        )
        return (best, first) if kind.endswith("with_value") else best if kind.endswith("value") else first

    def _extreme(self, op: Op, type: DataType, value: Term) -> Term:
        best = self._reduce(op, type, value)
        if not type.is_float:
            return best
        return self.where(self._reduce(ops.OR, u1, self.isnan(value)), self._number(math.nan, type), best)

    def _moments(self, type: DataType, value: Term) -> tuple[Term, Term, Term]:
        """The mean, the sum of squares about it, and the count. The second pass corrects the first one's rounding."""
        count = self._make("index", attr=(product([axis.size for axis in self._axes.inner]), type))
        guess = self.truediv(self._reduce(ops.ADD, type, value), count)
        deviation = self.sub(value, guess)
        excess, squares = (self._reduce(ops.ADD, type, x) for x in (deviation, self.square(deviation)))
        error = self.truediv(excess, count)
        mean = self.where(self.isnan(error), guess, self.add(guess, error))
        return mean, self.relu(self.sub(squares, self.mul(excess, error))), count

    def scan(self, dtypes: Sequence[Any], combine: Callable[..., Any], values: Sequence[Any]) -> tuple[Term, ...]:
        types, count = tuple(map(computed, dtypes)), len(dtypes)
        operands = tuple(self._make("operand", attr=k) for k in range(2 * count))
        before, following = operands[:count], operands[count:]
        results = OpsWrapper._unwrap(combine(OpsWrapper._wrap(before), OpsWrapper._wrap(following)))
        # The position makes the scan vary along its axis even if its operands do not.
        position = self.index_expr(self._axes.inner[0].symbol, torch.int64)
        step = Step(types, before, following, tuple(map(self._term, results)))
        scan = self._make("scan", *map(self._as, values, types), position, attr=step)
        return tuple(self._make("result", scan, attr=k) for k in range(count))
