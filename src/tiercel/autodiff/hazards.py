"""Decides where the reverse kernel gets the values that the forward one loaded.

If no write of the launch can follow a load, memory holds its value afterwards; if none can precede it, memory held
the value beforehand. A tape can show either state of a buffer. The loads that remain go into a `journal`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tiercel.autodiff.demands import Demands
from tiercel.autodiff.footprints import Box, Footprint, footprints, intersect
from tiercel.autodiff.indices import Indices
from tiercel.autodiff.outline import closure, is_local, is_write
from tiercel.autodiff.refusal import NotDifferentiableError
from tiercel.ir import Buffer, Function, Value, ops

Cells = tuple[Buffer, Box]


@dataclass
class Schedule:
    """What one launch touches, and what its reverse needs."""

    logged: frozenset[Value]
    before: list[Cells]
    """Cells that the reverse must see as they were before the launch."""
    after: list[Cells]
    """Cells that it must see as the launch left them."""
    writes: list[Cells]
    reads: list[Cells]
    """Whether or not the reverse needs them."""


class Hazards:
    def __init__(self, demands: Demands) -> None:
        self.outline = outline = demands.outline
        self.indices = Indices(outline)
        needed = demands.needed()
        self.unrepeatable = demands.unrepeatable(needed)
        shared = [inst for inst in outline.accesses if not is_local(inst.attr)]
        loads = [inst for inst in shared if inst.op is ops.LOAD]
        self.reads = footprints(self.indices, filter(needed.__contains__, loads))
        self.other_reads = footprints(self.indices, [load for load in loads if load not in needed])
        self.writes = footprints(self.indices, filter(is_write, shared))
        self._decisions: dict[Hashable, tuple[frozenset[Value], set[Hashable]]] = {}

    def deciding_values(self) -> list[Value]:
        """The kernel arguments, and the loads of single cells, on which the boxes depend."""
        atoms = [atom for each in (*self.reads, *self.other_reads, *self.writes) for atom in each.atoms()]
        return [x for x in closure(atoms, lambda value: value.args) if x.op is ops.ARG or x.op is ops.LOAD]

    def _rivals(self) -> Iterator[tuple[Footprint, Footprint]]:
        alias_class = self.indices.alias_class
        return ((r, w) for r in self.reads for w in self.writes if alias_class(r.buffer) == alias_class(w.buffer))

    def schedule(self, arguments: Mapping[Value, Any]) -> Schedule:
        reads = [*self.reads, *self.other_reads]
        boxes = {each: box for each in (*reads, *self.writes) if (box := each.box(arguments)) is not None}
        clashes = tuple(
            (read, write)
            for read, write in self._rivals()
            if read in boxes and write in boxes
            if read.buffer is not write.buffer or intersect(boxes[read], boxes[write])
        )
        if clashes not in self._decisions:
            self._decisions[clashes] = self._decide(clashes)
        logged, early = self._decisions[clashes]
        touched = ([(each.buffer, boxes[each]) for each in group if each in boxes] for group in (self.writes, reads))
        schedule = Schedule(logged, [], [], *touched)
        for read in self.reads:
            if read in boxes and not logged.issuperset(read.accesses):
                side = schedule.before if self.indices.alias_class(read.buffer) in early else schedule.after
                side.append((read.buffer, boxes[read]))
        return schedule

    def _decide(self, clashes: tuple[tuple[Footprint, Footprint], ...]) -> tuple[frozenset[Value], set[Hashable]]:
        """The values to log, and the alias classes to show as they were before the launch."""
        preceded: set[Value] = set()
        followed: set[Value] = set()
        number = self.outline.number
        task = {x: [x, *self.outline.holders(x)][-1] for pair in clashes for each in pair for x in each.accesses}
        for read, written in clashes:
            for load in read.accesses:
                for write in written.accesses:
                    # Outside a common loop only the order in the text can count, and that may be known already.
                    known = preceded if number[write] < number[load] else followed
                    if (
                        load in known
                        and task[load] is not task[write]
                        and Function not in map(type, (task[load], task[write]))
                    ):
                        continue
                    before, after = self.indices.when(load, write)
                    preceded.update([load] * before)
                    followed.update([load] * after)
                    if load in preceded and load in followed:
                        break
        # A buffer is shown in the state that spares the journal more, and a load in a loop counts for many.
        votes: dict[Hashable, int] = defaultdict(int)
        for load in preceded ^ followed:
            weight = 64 ** len(self.indices.loops_around(load))
            votes[self.indices.alias_class(load.attr)] += weight if load in followed else -weight
        early = {alias_class for alias_class, balance in votes.items() if balance > 0}
        logged = [
            load
            for load in preceded | followed
            if load in (preceded if self.indices.alias_class(load.attr) in early else followed)
        ]
        return frozenset([*logged, *self.unrepeatable]), early

    def overwritten(self) -> Value | None:
        """For a reverse kernel without a tape: a write that surely destroys a value which it needs.

        Raises if that happens again and again, since then no state of memory would give the right gradient.
        """
        found = None
        for read, written in self._rivals():
            cells = {(write.attr, ops.indices(write)): write for write in written.accesses}
            for load in read.accesses:
                write = cells.get((load.attr, load.args))
                if write is None or load.attr.synchronised or _keeps_extreme(load, write):
                    continue
                around = self.indices.loops_around(write)
                for loop in self.indices.loops_around(load):
                    stays = not any(self.outline.within(index, loop.blocks[0]) for index in load.args)
                    if loop in around and loop.op is not ops.PARALLEL and stays:
                        raise NotDifferentiableError(
                            "this loop overwrites values that its gradient needs. Run the kernel under ti.ad.Tape, "
                            "which records them, or keep the running value in a local variable",
                            write.position,
                        )
                if self.outline.number[write] > self.outline.number[load]:
                    found = write
        return found


def _keeps_extreme(load: Value, write: Value) -> bool:
    """The final minimum or maximum tells which operand won as well as the running one does."""
    stored = write.args[-1]
    return write.op is ops.STORE and stored.op in (ops.MIN, ops.MAX) and stored.args[0] is load
