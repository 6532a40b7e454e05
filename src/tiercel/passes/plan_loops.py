"""Decide which parallel loops must keep their order, and which atomics need not be atomic.

    parallel i:                              parallel i, in order:
        x[i] += 1       # its own cell           x[i] = x[i] + 1
        y[i] = y[i - 1]                          y[i] = y[i - 1]

A loop keeps its order if one iteration may read or overwrite what another writes. Atomics of one kind may meet each
other, and a single store may meet itself, since lanes store in order. An atomic becomes a load and a store in serial
code, on an iteration's own locals, and wherever no other iteration can reach the cell.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Iterator

from tiercel.ir import Block, Buffer, Kernel, Space, Value, ops
from tiercel.ir.effects import effects_of
from tiercel.passes.aliasing import alias_class
from tiercel.passes.checkerboard import is_checkerboard
from tiercel.passes.dependence import Dependence, kernel_ranges
from tiercel.passes.loops import parallel_loops, used_in

_MOST_PAIRS = 20_000  # Past this, a collision is assumed.
_WIDEST_HALO = 16


def plan_loops(kernel: Kernel) -> None:
    ranges = kernel_ranges(kernel)
    shared: set[Value] = set()
    for _, loop in parallel_loops(kernel.body):
        dependence = Dependence(loop, ranges)
        planner = _Planner(kernel, loop.blocks[0], dependence)
        shared |= planner.shared_atomics
        shared.update(x for x in loop.blocks[0].walk() if x.op.combine and x.attr.synchronised)
        halo = (
            0
            if planner.in_order or kernel.arrays_overlap
            else _halo(planner.shared_atomics, dependence, loop.blocks[0].params[0])
        )
        in_order = loop.attr.in_order or planner.in_order
        order_shows = planner.order_shows and not in_order
        loop.attr = dataclasses.replace(loop.attr, in_order=in_order, order_shows=order_shows, halo=halo)
    _make_plain(kernel.body, shared)
    for function in kernel.functions.values():
        atomics = (inst for inst in function.body.walk() if inst.op.combine)
        _make_plain(function.body, {inst for inst in atomics if inst.attr.memory.space is not Space.LOCAL})


def is_independent(kernel: Kernel, body: Block, dependence: Dependence) -> bool:
    return not _Planner(kernel, body, dependence).in_order


def _halo(atomics: set[Value], dependence: Dependence, index: Value) -> int:
    """Not zero if the atomics are those of a stencil, as in its gradient."""
    buffers = {atomic.attr for atomic in atomics}
    reaches = [dependence.reach([x for x in atomics if x.attr is buffer], index) for buffer in buffers]
    if not reaches or None in reaches:
        return 0
    halo = max(reach or 1 for reach in reaches)
    return halo if halo <= _WIDEST_HALO else 0


def shared_accesses(kernel: Kernel, body: Block) -> dict[Hashable, list[Value]]:
    """A parallel loop's accesses to memory that outlives an iteration and is not synchronised, by alias class."""
    private: set[Buffer] = set()
    accesses: dict[Hashable, list[Value]] = {}
    for inst in body.walk():
        if inst.op is ops.DECLARE:
            private.add(inst.attr)
        elif inst.op in ops.ACCESSES and inst.attr not in private and not inst.attr.synchronised:
            accesses.setdefault(alias_class(kernel, inst.attr), []).append(inst)
    return accesses


def called_effects(kernel: Kernel, body: Block) -> tuple[set[Hashable], set[Hashable]]:
    """The alias classes that functions called from a block read, and those that they write."""
    calls = Block()
    calls.body = [inst for inst in body.walk() if inst.op is ops.CALL or inst.op is ops.ADDRESS]
    effects = effects_of(calls)
    reads, writes = (
        {
            alias_class(kernel, buffer)
            for buffer in buffers
            if buffer.memory.space is not Space.LOCAL and not buffer.synchronised
        }
        for buffers in (effects.reads, effects.writes)
    )
    return reads, writes


def accumulators(kernel: Kernel, body: Block) -> dict[Buffer, list[Value]]:
    """The buffers that a parallel loop only combines values into, with one op, never looking at the outcome."""
    used = used_in(body)
    reads, writes = called_effects(kernel, body)
    return {
        group[0].attr: group
        for key, group in shared_accesses(kernel, body).items()
        if group[0].op.combine is not None
        and key not in {*reads, *writes, Space.ARRAY}
        and all(x.op is group[0].op and x not in used for x in group)
    }


class _Planner:
    def __init__(self, kernel: Kernel, body: Block, dependence: Dependence) -> None:
        self.body, self.dependence = body, dependence
        self.shared_atomics: set[Value] = set()
        self.order_shows = False
        loops = [inst for inst in body.walk() if inst.op is ops.FOR or inst.op is ops.WHILE]
        self.repeated = {inst for loop in loops for inst in loop.blocks[0].walk()}
        reads, writes = called_effects(kernel, body)
        self.in_order = bool(writes or effects_of(body).others & {ops.PRINT, ops.FOREIGN})
        for key, accesses in shared_accesses(kernel, body).items():
            if key in reads | writes or key is Space.ARRAY:
                self.give_up(accesses)
                continue
            for group in _by_constant_indices(accesses):
                self.examine(group)
        watched = self.shared_atomics.intersection(used_in(body))
        self.order_shows |= bool(watched)
        # Lanes that wait for each other through an atomic would wait for ever.
        waiting = (inst for loop in loops if loop.op is ops.WHILE for inst in loop.blocks[0].walk())
        self.in_order |= not watched.isdisjoint(waiting)

    def give_up(self, accesses: list[Value]) -> None:
        self.in_order |= any(x.op is not ops.LOAD for x in accesses)
        self.shared_atomics.update(x for x in accesses if x.op.combine)

    def examine(self, accesses: list[Value]) -> None:
        written = {ops.indices(x) for x in accesses if x.op is not ops.LOAD}
        touched = {ops.indices(x) for x in accesses}
        if len(written) * len(touched) <= _MOST_PAIRS:
            meeting: set[tuple[Value, ...]] = set()
            for pair in itertools.product(written, touched):
                if not meeting.issuperset(pair) and self.dependence.may_collide(*pair):
                    meeting.update(pair)
            accesses = [x for x in accesses if ops.indices(x) in meeting]
        if not accesses or is_checkerboard(self.body, accesses, self.dependence):
            return
        first = accesses[0]
        if first.op.combine and all(x.op is first.op for x in accesses):
            self.shared_atomics.update(accesses)
        elif not all(x.op is ops.STORE and x.args[-1] is first.args[-1] for x in accesses):
            self.give_up(accesses)
        elif first.args[-1] in self.dependence.inside:
            self.order_shows = True
            self.in_order |= len(accesses) > 1 or first in self.repeated


def _by_constant_indices(accesses: list[Value]) -> Iterator[list[Value]]:
    """Splits accesses to one buffer into sets that share no cell, such as the components of a vector."""
    fixed = [k for k in range(len(accesses[0].attr.shape)) if all(x.args[k].op is ops.CONST for x in accesses)]
    groups: dict[tuple[int, ...], list[Value]] = {}
    for access in accesses:
        groups.setdefault(tuple(access.args[k].attr for k in fixed), []).append(access)
    yield from groups.values()


def _make_plain(block: Block, shared: set[Value]) -> None:
    body = []
    for inst in block.body:
        body.append(inst)
        for inner in inst.blocks:
            _make_plain(inner, shared)
        combine = inst.op.combine
        if combine is not None and inst not in shared:
            # The instruction itself becomes the load, since it stands for the value from before.
            inst.op, inst.args, operands = ops.LOAD, ops.indices(inst), inst.args[len(inst.attr.shape) :]
            body.append(Value(combine, inst.type, (inst, *operands), None, inst.position))
            body.append(Value(ops.STORE, None, (*inst.args, body[-1]), inst.attr, inst.position))
    block.body = body
