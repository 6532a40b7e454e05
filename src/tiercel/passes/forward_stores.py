"""Hand what one iteration of a serial loop stores to the next, which would load it again.

    for i in range(1, n):                  t = y[0]
        y[i] = a * y[i - 1]       =>       for i in range(1, n):
                                               y[i] = t = a * t

A recurrence then no longer waits for memory at each step. Expects loops to be planned.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from tiercel.ir import Block, Buffer, Kernel, Value, Variable, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.passes.bounds import in_bounds
from tiercel.passes.dependence import kernel_ranges
from tiercel.passes.loops import defined_in
from tiercel.passes.plan_loops import shared_accesses
from tiercel.passes.ranges import Ranges

_OPAQUE = frozenset({ops.CALL, ops.FOREIGN, ops.PARALLEL, ops.FOR, ops.WHILE})
_MOST_ACCESSES = 32  # To one buffer.


def forward_stores(kernel: Kernel) -> None:
    ranges = functools.cache(lambda: kernel_ranges(kernel))
    chosen: dict[Value, list[tuple[Value, Value]]] = {}

    def scan(block: Block) -> None:
        for inst in block.body:
            if inst.op is ops.FOR and not any(x.op in _OPAQUE for x in inst.blocks[0].walk()):
                if pairs := list(_recurrences(kernel, inst.blocks[0], ranges)):
                    chosen[inst] = pairs
            elif not (inst.op is ops.PARALLEL and inst.attr.in_order):  # There, another thread may store the cell.
                for inner in inst.blocks:
                    scan(inner)

    scan(kernel.body)
    if chosen:
        _Forwarder(kernel, chosen, ranges()).run()


def _recurrences(kernel: Kernel, body: Block, ranges: Callable[[], Ranges]) -> Iterator[tuple[Value, Value]]:
    """Each load, with the later store that gives it its next value. Every iteration makes both."""
    index, always = body.params[0], set(body.body)
    for key, accesses in shared_accesses(kernel, body).items():
        writes = [x for x in accesses if x.op is not ops.LOAD]
        if not isinstance(key, Buffer) or len(writes) != 1 or not 1 < len(accesses) <= _MOST_ACCESSES:
            continue
        (store,) = writes
        if store.op is not ops.STORE or store not in always or accesses[0] is store:
            continue
        stored = [ranges().form(x) for x in ops.indices(store)]
        if not defined_in(body).isdisjoint(atom for form in stored for atom in form.terms if atom is not index):
            continue
        earlier = [(form.terms, form.constant - form.terms.get(index, 0)) for form in stored]
        for load in accesses[: accesses.index(store)]:
            if load in always and [(x.terms, x.constant) for x in map(ranges().form, load.args)] == earlier:
                yield load, store


class _Forwarder(Rewriter):
    def __init__(self, kernel: Kernel, chosen: dict[Value, list[tuple[Value, Value]]], ranges: Ranges) -> None:
        super().__init__(kernel)
        self.chosen, self.ranges = chosen, ranges
        self.read_by: dict[Value, Variable] = {}
        self.set_by: dict[Value, Variable] = {}

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst in self.read_by:
            return self.read_by[inst].get()
        if inst in self.set_by:
            self.set_by[inst].set(args[-1])
        b = self.b
        for load, store in self.chosen.get(inst, ()):
            if store not in self.set_by:
                first = [self.at_the_start(x, inst.blocks[0].params[0], args[0]) for x in load.args]
                variable = self.set_by[store] = b.variable(b.const(load.type, 0))
                with b.when(in_bounds(load.attr, first)):  # The loop checks them, if it runs at all.
                    variable.set(b.load(load.attr, first))
            self.read_by[load] = self.set_by[store]
        return super().visit(inst, args)

    def at_the_start(self, value: Value, index: Value, begin: Value) -> Value:
        form = self.ranges.form(value)
        total = self.b.const(value.type, form.constant)
        for atom, factor in form.terms.items():
            total += (begin if atom is index else self.lookup([atom])[0]).cast(value.type) * factor
        return total
