"""Small questions about loops that several passes ask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tiercel.ir import Block, Kernel, Value, ops

_GUESSED_TRIPS = 100


def parallel_loops(block: Block) -> Iterator[tuple[Block, Value]]:
    """Each parallel loop, with the block that holds it."""
    for inst in list(block.body):
        for inner in inst.blocks:
            yield from parallel_loops(inner)
        if inst.op is ops.PARALLEL:
            yield block, inst


def axes(loop: Value) -> list[tuple[Value, Value]]:
    """The (begin, end) of each index of a loop."""
    bounds = loop.args if loop.op is ops.PARALLEL else loop.args[:2] if loop.op is ops.FOR else ()
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def extent(begin: Value, end: Value) -> int | None:
    return max(0, end.attr - begin.attr) if begin.op is end.op is ops.CONST else None


def trip_count(loop: Value) -> int | None:
    """The most iterations that a loop makes, if that is known."""
    trips = 1
    for bounds in axes(loop):
        length = extent(*bounds)
        if length is None:
            return None
        trips *= length
    return None if loop.op is ops.WHILE else trips


def never_leaves_early(loop: Value) -> bool:
    again = loop.blocks[0].yields[0]
    return again.op is ops.CONST and bool(again.attr)


def weighted(block: Block, weight: int = 1) -> Iterator[tuple[Value, int]]:
    """Every instruction, with a guess at how often it runs for one run of the block."""
    for inst in block.body:
        yield inst, weight
        if inst.blocks:
            trips, lanes = trip_count(inst), max(inst.attr.lanes, 1) if inst.op is ops.PARALLEL else 1
            for inner in inst.blocks:
                yield from weighted(inner, weight * (_GUESSED_TRIPS if trips is None else -(-trips // lanes)))


def cost(block: Block) -> int:
    return sum(inst.op.cost * weight for inst, weight in weighted(block))


def defined_in(block: Block) -> set[Value]:
    values = set(block.params)
    for inst in block.walk():
        values.add(inst)
        values.update(inst.results)
        for inner in inst.blocks:
            values.update(inner.params)
    return values


def used_in(block: Block) -> dict[Value, None]:
    """The operands and yields within a block, in order of first use."""
    used: dict[Value, None] = {}
    for inst in block.walk():
        for arg in inst.args:
            used[arg] = None
        for inner in inst.blocks:
            used.update(dict.fromkeys(inner.yields))
    return used | dict.fromkeys(block.yields)


def use_counts(block: Block) -> Counter[Value]:
    uses = Counter(x for inst in block.walk() for x in (*inst.args, *(y for b in inst.blocks for y in b.yields)))
    uses.update(block.yields)
    return uses


def bodies(kernel: Kernel) -> list[Block]:
    return [kernel.body, *(function.body for function in kernel.functions.values())]
