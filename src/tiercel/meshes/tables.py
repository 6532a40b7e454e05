"""Relations and numberings in a device's memory. Kernels only read them, and every entry is a valid index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.frontend.staging import staging
from tiercel.ir import Buffer, LoopPlan, Memory, Op, Space, Value, builder, ops
from tiercel.ir.types import Number, i32
from tiercel.layout.cells import Cells, Index
from tiercel.layout.domains import Body, Box, Domain
from tiercel.locking import cached_property
from tiercel.meshes.relations import Ids, inverse
from tiercel.meshes.topology import MeshError, Patches
from tiercel.runtime.program import program


class Table:
    def __init__(self, values: Ids, name: str) -> None:
        if values.size > i32.high:
            raise MeshError(f"{name} has {values.size:,} entries, and at most {i32.high:,} are allowed: split the mesh")
        cells = np.ascontiguousarray(values if values.size else [0], np.int32)
        memory = Memory(Space.FIELD, huge=cells.nbytes >= 2**31)
        self._buffer = Buffer(memory, i32, cells.shape, cells.strides, solid=True, name=name)
        self._allocation = program().allocate(memory, cells.nbytes)
        self._allocation.is_table = True
        self._allocation.view(self._buffer)[...] = cells

    def load(self, *index: Value) -> Value:
        staging().translation.reach(self._allocation)
        return builder().once((self._buffer, index), lambda: [builder().load(self._buffer, index)])[0]


class Numbering:
    """Converts between the ids and the slots of one kind of element."""

    def __init__(self, patches: Patches, name: str) -> None:
        self.ids, self._starts, self._name = patches.ids, patches.starts, name
        self.is_plain = bool((self.ids == np.arange(len(self.ids))).all())
        """Whether each element's slot is its id."""

    @cached_property
    def slots(self) -> Ids:
        return inverse(self.ids)

    @cached_property
    def _id_table(self) -> Table:
        return Table(self.ids, f"{self._name}.id")

    @cached_property
    def _slot_table(self) -> Table:
        return Table(self.slots, f"the order of {self._name}")

    @cached_property
    def patch_table(self) -> Table:
        return Table(np.repeat(np.arange(len(self._starts) - 1), np.diff(self._starts)), f"the patches of {self._name}")

    def id_of(self, slot: Value, *, is_unique: bool = False) -> Value:
        if self.is_plain:
            return slot
        id = self._id_table.load(slot)
        id = ops.UNIQUE(id) if is_unique else id
        builder().once((self, id), lambda: [slot])  # The way back then costs nothing.
        return id

    def slot_of(self, id: Value) -> Value:
        return id if self.is_plain else builder().once((self, id), lambda: [self._slot_table.load(id.cast(i32))])[0]


class EachId(Domain):
    """Visits the ids in the order of their slots."""

    rank = 1

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering

    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        numbering = self._numbering
        slots = Box([(0, len(numbering.ids))])
        slots.visit(lambda slot: body([numbering.id_of(slot[0], is_unique=plan is not None)]), plan)


class ReorderedCells(Cells):
    """Indexed by id, and stored by slot."""

    def __init__(self, numbering: Numbering, by_slot: Cells) -> None:
        self._numbering, self.by_slot = numbering, by_slot
        self.dtype, self.shape, self.element_shape = by_slot.dtype, by_slot.shape, by_slot.element_shape
        self.origin, self.allocations, self.buffers = by_slot.origin, by_slot.allocations, by_slot.buffers

    def _locate(self, index: Sequence[Value]) -> list[Value]:
        return [self._numbering.slot_of(index[0]), *index[1:]]

    def load(self, index: Sequence[Value]) -> Value:
        return self.by_slot.load(self._locate(index))

    def store(self, index: Sequence[Value], value: Value) -> None:
        self.by_slot.store(self._locate(index), value)

    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value:
        return self.by_slot.atomic(combine, self._locate(index), value)

    def address(self, index: Sequence[Value]) -> Value:
        return self.by_slot.address(self._locate(index))

    def domain(self) -> Domain:
        return EachId(self._numbering)

    def get(self, index: Index) -> Number:
        return self.by_slot.get((self._numbering.slots.item(index[0]), *index[1:]))

    def set(self, index: Index, number: Number) -> None:
        self.by_slot.set((self._numbering.slots.item(index[0]), *index[1:]), number)

    def read(self, component: Index = ()) -> NDArray[Any]:
        return self.by_slot.read(component).take(self._numbering.slots, axis=0)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        is_whole = values.ndim > len(self.element_shape) - len(component)
        self.by_slot.write(np.asarray(values).take(self._numbering.ids, axis=0) if is_whole else values, component)
