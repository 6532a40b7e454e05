"""Finds loads, and stores, of neighbouring cells that a lane can make as one short access."""

from __future__ import annotations

import itertools
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass

from tiercel.ir import Block, Buffer, Kernel, Space, Value, ops
from tiercel.ir.nodes import PADDING
from tiercel.ir.types import u1
from tiercel.passes.addresses import address_terms
from tiercel.passes.aliasing import alias_class, classes_written
from tiercel.passes.share_loads import are_distinct

RUN_CELLS = 4
_MOST_PASSED = 32  # How many stores an access may move across. It keeps the search linear.


@dataclass(eq=False)
class LoadRun:
    """Loads of one block that can all be made where the first stands, and whose cells lie just after its own."""

    places: dict[Value, int]
    """How many cells after it, for each load in order."""
    readable: int
    """How many cells may be read wherever the first may."""
    stores_before: int

    @property
    def first(self) -> Value:
        return next(iter(self.places))


@dataclass(eq=False)
class StoreRun:
    """Stores of one block to consecutive cells, which can all wait until the last of them is due."""

    stores: list[Value]
    """In the order of their cells."""
    last: Value


def find_load_runs(kernel: Kernel, body: Block, varying: Container[Value]) -> dict[Value, LoadRun]:
    runs: dict[Value, LoadRun] = {}
    for block in _blocks(body):
        reached: dict[Hashable, tuple[LoadRun, int]] = {}
        stores: list[Value] = []
        for inst in block.body:
            if inst.op is ops.LOAD and inst in varying and _can_join(inst):
                place, constant = _place(inst)
                run, k = reached.get((place, constant), (None, 0))
                if run is None or not _can_pass(kernel, inst, stores[run.stores_before :]):
                    run, k = LoadRun({}, _readable(inst), len(stores)), 0
                    for step in range(run.readable):
                        key = place, constant + step * inst.type.size
                        if key not in reached or reached[key][0].stores_before < len(stores):
                            reached[key] = run, step
                runs[inst], run.places[inst] = run, k
            elif inst.op in ops.ACCESSES and inst.op is not ops.LOAD:
                stores.append(inst)
            elif inst.op in (ops.CALL, ops.FOREIGN) or any(classes_written(kernel, x) != set() for x in inst.blocks):
                reached.clear()
    return runs


def find_store_runs(
    kernel: Kernel, body: Block, in_strips: Container[Value], load_runs: Mapping[Value, LoadRun]
) -> dict[Value, StoreRun]:
    def can_wait_for(access: Value, stores: list[Value]) -> bool:
        run = load_runs.get(access)  # Its later loads are made here too.
        return all(_can_pass(kernel, x, stores) for x in (run.places if run and run.first is access else [access]))

    runs: dict[Value, StoreRun] = {}
    for block in _blocks(body):
        waiting: list[Value] = []
        for inst in [*(x for x in block.body if not x.op.pure), None]:
            if inst is None or inst.op not in ops.ACCESSES or not can_wait_for(inst, waiting):
                runs |= {store: run for run in _consecutive(waiting) for store in run.stores}
                waiting = []
            if inst is not None and inst.op is ops.STORE and _can_join(inst) and inst not in in_strips:
                waiting.append(inst)
    return runs


def _blocks(body: Block) -> list[Block]:
    return [body, *(block for inst in body.walk() for block in inst.blocks)]


def _can_join(access: Value) -> bool:
    buffer: Buffer = access.attr
    return buffer.type is not u1 and not buffer.synchronised and buffer.memory.space is not Space.LOCAL


def _place(access: Value) -> tuple[Hashable, int]:
    constant, terms = address_terms(access)
    return (access.attr.memory, access.attr.type.size, *terms), constant


def _can_pass(kernel: Kernel, access: Value, stores: list[Value]) -> bool:
    cell, own = (access.attr, ops.indices(access)), alias_class(kernel, access.attr)
    related = (store for store in stores if alias_class(kernel, store.attr) == own)
    return len(stores) <= _MOST_PASSED and all(are_distinct(cell, (x.attr, ops.indices(x))) for x in related)


def _readable(load: Value) -> int:
    buffer: Buffer = load.attr
    if buffer.memory.padded:
        return min(RUN_CELLS, 1 + PADDING // buffer.type.size)
    length, index = buffer.shape[-1], load.args[-1]
    if isinstance(length, int) and index.op is ops.CONST and buffer.strides[-1] == buffer.type.size:
        return max(1, min(RUN_CELLS, length - int(index.attr)))
    return 1


def _consecutive(stores: list[Value]) -> Iterator[StoreRun]:
    by_place: dict[Hashable, list[tuple[int, int]]] = {}
    for number, store in enumerate(stores):
        place, constant = _place(store)
        by_place.setdefault(place, []).append((constant, number))
    for cells in by_place.values():
        size = stores[cells[0][1]].attr.type.size
        starts = {number: constant - k * size for k, (constant, number) in enumerate(sorted(cells))}
        for _, group in itertools.groupby(starts, starts.__getitem__):
            numbers = list(group)
            yield StoreRun([stores[number] for number in numbers], stores[max(numbers)])
