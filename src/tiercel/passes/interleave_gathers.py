"""Copy components that a loop gathers together, over and over, to lie side by side.

    parallel i:                                 parallel j:
        for k in range(count[i]):                   copy[j, :] = x[j, 0], x[j, 1], x[j, 2], mass[j]
            j = near[i, k]                =>    parallel i:
            ... x[j, 0], x[j, 1],                   for k in range(count[i]):
                x[j, 2], mass[j]                        j = near[i, k]
                                                        ... copy[j, :]

A plane for each component suits the loops that walk a field, but costs a gather and a cache line for each. Side by
side, four cost about as much as one. The copy is made only if the loop is long enough to repay it. Expects lanes to
be chosen.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from tiercel.ir import Block, Buffer, Builder, Kernel, LoopPlan, Memory, Space, Value, ops
from tiercel.ir.nodes import PADDING
from tiercel.ir.types import f32, signed
from tiercel.passes.aliasing import alias_class, classes_written
from tiercel.passes.dependence import kernel_ranges
from tiercel.passes.divergence import Divergence
from tiercel.passes.lane_costs import LaneCosts
from tiercel.passes.loops import axes
from tiercel.passes.runs import RUN_CELLS, find_load_runs

# In the time that it takes to gather one cell.
_COST_OF_A_RUN = 1.2
_COST_OF_COPYING_A_ROW = 3.0
_COST_OF_A_LOOP = 2000.0
_MOST_BYTES = 1 << 28

Component = tuple[Buffer, tuple[Value, ...]]
"""A buffer, and the constants that end its indices."""


@dataclass(eq=False)
class _Copy:
    grid: tuple[int, ...]
    components: list[Component]
    uses: list[tuple[Block, list[Value]]] = field(default_factory=list)
    saving: float = 0
    """For one iteration."""


def interleave_gathers(kernel: Kernel) -> None:
    costs = functools.cache(lambda lanes: LaneCosts(kernel_ranges(kernel), lanes))

    def visit(block: Block) -> None:
        for inst in list(block.body):
            if inst.op is not ops.PARALLEL:
                for inner in inst.blocks:
                    visit(inner)
                continue
            for loop in [inst, *inst.blocks[0].walk()]:
                if loop.op is ops.PARALLEL and loop.attr.lanes > 1:
                    _Interleaver(kernel, inst, loop, costs).rewrite(block)
                    break  # The workspace holds the copies of one loop.

    visit(kernel.body)


def workspace_size(kernel: Kernel) -> int:
    buffers = {inst.attr for inst in kernel.body.walk() if inst.op is ops.STORE}
    return max((_end(buffer) for buffer in buffers if buffer.memory.space is Space.WORKSPACE), default=0)


def _end(rows: Buffer) -> int:
    return rows.offset + math.prod(n for n in rows.shape if isinstance(n, int)) * rows.type.size + PADDING


def _rank(load: Value) -> int:
    return max(axis + 1 for axis, index in enumerate(load.args) if index.op is not ops.CONST)


def _component(load: Value) -> Component:
    return load.attr, load.args[_rank(load) :]


class _Interleaver:
    def __init__(self, kernel: Kernel, loop: Value, across: Value, costs: Callable[[int], LaneCosts]) -> None:
        """`across` has the lanes: `loop` itself, or one within it."""
        self.kernel, self.loop, self.lanes, self.costs = kernel, loop, across.attr.lanes, costs
        self.body, self.index = loop.blocks[0], across.blocks[0].params[-1]
        self.divergence = Divergence(across.blocks[0], self.index, self.lanes)
        self.runs = find_load_runs(kernel, self.body, self.divergence.varying)
        self.written = classes_written(kernel, self.body)

    def stays(self, buffer: Buffer) -> bool:
        return self.written is not None and alias_class(self.kernel, buffer) not in self.written

    def groups(self, block: Block, nesting: tuple[Value, ...]) -> Iterator[tuple[float, Block, list[Value]]]:
        """Gathers of one block at one place, with how often an iteration makes them."""
        by_place: dict[Hashable, list[Value]] = defaultdict(list)
        for inst in block.body:
            for inner in inst.blocks:
                yield from self.groups(inner, (*nesting, inst))
            if inst in self.runs and inst.type.bits >= 32 and self.stays(inst.attr):
                grid = inst.attr.shape[: _rank(inst)]
                if all(isinstance(length, int) for length in grid):
                    by_place[grid, inst.args[: len(grid)], inst.type.bits].append(inst)
        for loads in by_place.values():
            if len(loads) > 1:
                costs = self.costs(self.lanes)
                loads = [load for load in loads if costs.is_scattered(load, self.index, self.divergence)]
                often = math.prod(costs.vector_runs(inst, self.divergence) for inst in nesting)
                yield from ((often, block, loads[k : k + RUN_CELLS]) for k in range(0, len(loads), RUN_CELLS))

    def plan(self) -> list[_Copy]:
        copies: list[_Copy] = []
        for often, block, loads in sorted(self.groups(self.body, ()), key=lambda group: -len(group[2])):
            saving = sum(1 / len(self.runs[load].places) for load in loads) - _COST_OF_A_RUN
            if saving > 0:
                components = list(dict.fromkeys(map(_component, loads)))
                copy = next((copy for copy in copies if set(copy.components).issuperset(components)), None)
                if copy is None:
                    copies.append(copy := _Copy(loads[0].attr.shape[: _rank(loads[0])], components))
                copy.uses.append((block, loads))
                copy.saving += saving * often
        return sorted(copies, key=lambda copy: -copy.saving)

    def rewrite(self, holder: Block) -> None:
        before, memory, offset = Block(), Memory(Space.WORKSPACE, padded=True), 0
        for copy in self.plan():
            type = signed(copy.components[0][0].type.bits)
            shape = (*copy.grid, 2 if len(copy.components) == 2 else RUN_CELLS)
            strides = tuple(type.size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            rows = Buffer(memory, type, shape, strides, offset)
            with Builder(self.kernel, before) as b:
                b.position = self.loop.position
                trips = functools.reduce(operator.mul, [(end - begin).cast(f32) for begin, end in axes(self.loop)])
                repaid = trips * copy.saving > _COST_OF_A_LOOP + _COST_OF_COPYING_A_ROW * math.prod(copy.grid)
                if (repaid.op is ops.CONST and not repaid.attr) or _end(rows) > _MOST_BYTES:
                    continue
                b.branch(repaid, functools.partial(self.fill, b, copy, rows), lambda: None)
            for block, loads in copy.uses:
                self.redirect(block, loads, copy, rows, repaid)
            offset = -(-_end(rows) // 64) * 64
        at = holder.body.index(self.loop)
        holder.body[at:at] = before.body

    def fill(self, b: Builder, copy: _Copy, rows: Buffer) -> None:
        why = f"{len(copy.components)} gathered components are first copied side by side"
        with b.parallel([(0, length) for length in copy.grid], LoopPlan(lanes=self.lanes, why=why)) as index:
            cells = [b.load(buffer, [*index, *tail]).bitcast(rows.type) for buffer, tail in copy.components]
            for k in range(2 if len(cells) == 2 else RUN_CELLS):
                b.store(rows, [*index, k], cells[k] if k < len(cells) else 0)

    def redirect(self, block: Block, loads: list[Value], copy: _Copy, rows: Buffer, repaid: Value) -> None:
        """All of them move to the first, whose bounds check holds for the others too."""
        fresh, index = Block(), loads[0].args[: len(copy.grid)]
        with Builder(self.kernel, fresh) as b:
            b.position = loads[0].position

            def from_copy() -> list[Value]:
                places = [copy.components.index(_component(load)) for load in loads]
                cells = {k: b.load(rows, [*index, k]) for k in sorted(places)}
                return [cells[k].bitcast(load.type) for k, load in zip(places, loads, strict=True)]

            values = b.choose(repaid, from_copy, lambda: [b.load(load.attr, load.args) for load in loads])
        for load, value in zip(loads, values, strict=True):
            load.op, load.args, load.attr = ops.COPY, (value,), None
        at = block.body.index(loads[0])
        block.body[at:at] = fresh.body
