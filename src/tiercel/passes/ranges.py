"""What is known about integers at a point of the program.

An integer is a linear form over atoms, the values that are not sums of others. An atom has a numeric interval, and
may have bounds that are forms over earlier atoms: a loop's index lies below its end. To prove that a form is not
negative, its latest atom is replaced by a bound, until plain intervals settle it. Facts are scoped: what a branch
taught is forgotten when it ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tiercel.ir import Op, Value, ops
from tiercel.ir.types import u1

_SEARCH_DEPTH = 4
_MOST_TERMS = 6
_MOST_BOUNDS = 3


class Form:
    """`constant + sum(factor * atom)`, in unbounded integers."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[Value, int] | None = None) -> None:
        self.constant = constant
        self.terms = terms or {}

    def plus(self, other: Form, factor: int = 1) -> Form:
        terms = dict(self.terms)
        for atom, weight in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * weight
            if not terms[atom]:
                del terms[atom]
        return Form(self.constant + factor * other.constant, terms)

    def __add__(self, other: Form | int) -> Form:
        return Form(self.constant + other, self.terms) if isinstance(other, int) else self.plus(other)

    def __sub__(self, other: Form | int) -> Form:
        return Form(self.constant - other, self.terms) if isinstance(other, int) else self.plus(other, -1)

    def __mul__(self, factor: int) -> Form:
        return Form(0).plus(self, factor)

    def without(self, atom: Value) -> Form:
        return Form(self.constant, {other: weight for other, weight in self.terms.items() if other is not atom})


class Atom(NamedTuple):
    order: int
    low: int
    high: int
    lowers: tuple[Form, ...] = ()
    uppers: tuple[Form, ...] = ()
    cases: tuple[Form, ...] = ()
    """If any: the atom equals one of these."""


class Ranges:
    """Tell it of each integer, in program order, with `define` or `define_index`. Others are taken as unknown.

    `trusting` takes sums not to overflow. That is fit for finding dependences, and never for dropping a check.
    """

    def __init__(self, *, trusting: bool = False) -> None:
        self.trusting = trusting
        self.forms: dict[Value, Form] = {}
        self.atoms: dict[Value, Atom] = {}
        self.truths: dict[Value, bool] = {}
        self._undo: list[tuple[dict[Value, Any], Value, Any]] = []
        self._count = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            table, key, before = self._undo.pop()
            if before is None:
                del table[key]
            else:
                table[key] = before

    def _set(self, table: dict[Value, Any], key: Value, value: Any) -> None:
        self._undo.append((table, key, table.get(key)))
        table[key] = value

    # Questions.

    def form(self, value: Value) -> Form:
        if value.op is ops.CONST:
            return Form(value.attr)
        return self.forms.get(value) or Form(0, {value: 1})

    def atom(self, value: Value) -> Atom:
        known = self.atoms.get(value)
        if known is None:
            bounds = value.attr if value.op is ops.ARG and value.attr else (value.type.low, value.type.high)
            return Atom(0, *bounds)
        return known

    def interval(self, form: Form) -> tuple[int, int]:
        low = high = form.constant
        for value, factor in form.terms.items():
            atom = self.atom(value)
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        return low, high

    def not_negative(self, form: Form, depth: int = _SEARCH_DEPTH) -> bool:
        """True only if `form >= 0` is certain."""
        low, high = self.interval(form)
        if low >= 0 or high < 0 or not depth:
            return low >= 0
        value = self._latest(form)
        atom, factor, rest = self.atom(value), form.terms[value], form.without(value)
        bounds = (*atom.lowers, Form(atom.low)) if factor > 0 else (*atom.uppers, Form(atom.high))
        if any(self.not_negative(rest.plus(bound, factor), depth - 1) for bound in bounds):
            return True
        return bool(atom.cases) and all(self.not_negative(rest.plus(case, factor), depth - 1) for case in atom.cases)

    def less(self, x: Form, y: Form) -> bool | None:
        """Whether `x < y`; None if that is not known."""
        return True if self.not_negative(y - x - 1) else False if self.not_negative(x - y) else None

    def highest(self, form: Form, varies: Callable[[Value], bool]) -> Form:
        """An upper bound of `form` in which no atom `varies`."""
        while varying := [value for value in form.terms if varies(value)]:
            value = self._latest(Form(0, dict.fromkeys(varying, 1)))
            atom, factor = self.atom(value), form.terms[value]
            bounds = (*atom.uppers, Form(atom.high)) if factor > 0 else (*atom.lowers, Form(atom.low))
            form = form.without(value).plus(bounds[0], factor)
        return form

    def _latest(self, form: Form) -> Value:
        return max(form.terms, key=lambda value: self.atom(value).order)

    # Facts.

    def bound(self, value: Value, low: int, high: int, **symbolic: tuple[Form, ...]) -> None:
        """Makes `value` an atom."""
        self._count += 1
        high = max(low, high)  # The index of a loop that never runs has no value at all.
        if low < value.type.low or high > value.type.high:
            low, high, symbolic = value.type.low, value.type.high, {}
        symbolic = {key: tuple(f for f in forms if f.terms or key == "cases") for key, forms in symbolic.items()}
        self._set(self.atoms, value, Atom(self._count, low, high, **symbolic))

    def define_index(self, index: Value, begin: Value, end: Value, *, runs: bool = True) -> None:
        """`runs` says that the present scope is the loop's body, so that its range is not empty."""
        first, last = self.form(begin), self.form(end) - 1
        if runs:
            self.assume_not_negative(last - first)
        self.bound(index, self.interval(first)[0], self.interval(last)[1], lowers=(first,), uppers=(last,))

    def define_remainder(self, value: Value, divisor: Form) -> None:
        self.bound(value, 0, self.interval(divisor)[1] - 1, uppers=(divisor - 1,))

    def define(self, value: Value) -> None:
        type, op = value.type, value.op
        if type.is_float or type is u1 or op is ops.CONST or op is ops.ARG:
            return
        if value in self.forms or value in self.atoms:
            return
        form = self._linear(value) if op.pure else None
        if form is not None and len(form.terms) <= _MOST_TERMS:
            low, high = self.interval(form)
            if (type.low <= low and high <= type.high) or (self.trusting and type.bits >= 32):
                self._set(self.forms, value, form)
                return
        self._define_atom(value)

    def _linear(self, value: Value) -> Form | None:
        op, args = value.op, value.args
        if op is ops.ADD or op is ops.SUB:
            return self.form(args[0]).plus(self.form(args[1]), 1 if op is ops.ADD else -1)
        if op is ops.NEG:
            return self.form(args[0]) * -1
        if (op is ops.MUL or op is ops.SHL) and args[1].op is ops.CONST:
            return self.form(args[0]) * int(args[1].attr if op is ops.MUL else 1 << args[1].attr % value.type.bits)
        if op is ops.CAST and args[0].type.is_integer:
            return self.form(args[0])
        return None

    def _define_atom(self, value: Value) -> None:
        op = value.op
        if op not in _BOUNDED:
            self.bound(value, value.type.low, value.type.high)
            return
        x, y = (self.form(arg) for arg in value.args[-2:])
        (x_low, x_high), (y_low, y_high) = self.interval(x), self.interval(y)
        if op is ops.MIN:
            self.bound(value, min(x_low, y_low), min(x_high, y_high), uppers=(x, y), cases=(x, y))
        elif op is ops.MAX:
            self.bound(value, max(x_low, y_low), max(x_high, y_high), lowers=(x, y), cases=(x, y))
        elif op is ops.SELECT:
            self.bound(value, min(x_low, y_low), max(x_high, y_high), cases=(x, y))
        elif op is ops.MUL:
            products = (x_low * y_low, x_low * y_high, x_high * y_low, x_high * y_high)
            self.bound(value, min(products), max(products))
        elif op is ops.AND and y_low >= 0:
            self.bound(value, 0, y_high)
        elif op is ops.SHR and y_low == y_high:
            self.bound(value, x_low >> y_low % value.type.bits, x_high >> y_low % value.type.bits)
        elif op is ops.QUOT and x_low >= 0 and y_low > 0:
            self.bound(value, x_low // y_high, x_high // y_low, uppers=(x,))
        elif op is ops.REM and x_low >= 0 and y_low > 0:
            self.define_remainder(value, y)
        else:
            self.bound(value, value.type.low, value.type.high)

    def assume_not_negative(self, form: Form) -> None:
        if not form.terms:
            return
        value = self._latest(form)
        atom, factor, rest = self.atom(value), form.terms[value], form.without(value)
        most = self.interval(rest)[1] // abs(factor)
        # Atoms of unknown age cannot be ordered, and bounds between them could form a cycle.
        symbolic = bool(rest.terms) and abs(factor) == 1 and atom.order > 0
        if factor > 0:
            lowers = (rest * -1, *atom.lowers)[:_MOST_BOUNDS] if symbolic else atom.lowers
            atom = atom._replace(low=max(atom.low, -most), lowers=lowers)
        else:
            uppers = (rest, *atom.uppers)[:_MOST_BOUNDS] if symbolic else atom.uppers
            atom = atom._replace(high=min(atom.high, most), uppers=uppers)
        if atom.low <= atom.high:  # Otherwise this code never runs, and there is nothing to gain.
            self._set(self.atoms, value, atom)

    def assume(self, condition: Value, truth: bool) -> None:
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if condition in self.truths:
                continue
            self._set(self.truths, condition, truth)
            op = condition.op
            if op is ops.NOT:
                pending.append((condition.args[0], not truth))
            elif op is (ops.AND if truth else ops.OR):
                pending += [(arg, truth) for arg in condition.args]
            elif op in COMPARISONS and condition.args[0].type.is_integer:
                self._assume_comparison(op, *map(self.form, condition.args), truth=truth)

    def _assume_comparison(self, op: Op, x: Form, y: Form, *, truth: bool) -> None:
        if op is ops.WITHIN:
            facts = [x, y - x - 1] if truth else []
        elif op is ops.LT or op is ops.LE:
            gap = y - x - (op is ops.LT)
            facts = [gap if truth else gap * -1 - 1]
        elif truth == (op is ops.EQ):
            facts = [x - y, y - x]
        else:
            facts = [gap - 1 for gap in (x - y, y - x) if self.not_negative(gap)]
        for fact in facts:
            self.assume_not_negative(fact)


COMPARISONS = frozenset({ops.LT, ops.LE, ops.EQ, ops.NE, ops.WITHIN})
_BOUNDED = frozenset({ops.MIN, ops.MAX, ops.SELECT, ops.MUL, ops.AND, ops.SHR, ops.QUOT, ops.REM})
