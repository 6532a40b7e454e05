"""How a tape reaches memory from Python: boxes of cells, copies of them, and the set of those that it must keep."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.autodiff.footprints import Box, contains, hull, intersect
from tiercel.frontend.annotations import from_numpy
from tiercel.ir import Buffer, Memory, Space
from tiercel.ir.types import u8
from tiercel.lang.array_arguments import as_array, is_tensor
from tiercel.lang.ndarray import Ndarray
from tiercel.layout.cells import Index
from tiercel.layout.remote import RemoteArray, address_of, byte_range, view_of
from tiercel.layout.sparse.placement import stores
from tiercel.runtime.program import program
from tiercel.targets.device import Storage

_MOST_BOXES = 16
_ANY_ARRAY = Buffer(Memory(Space.ARRAY), u8, (), ())  # An array's storage tells its layout.


class ArrayPlace(NamedTuple):
    """Where an array lies. Unlike a field, it may come as a new object at each launch, and overlap another."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def byte_range(self, box: Box) -> tuple[int, int]:
        reach = [sorted((begin * step, (end - 1) * step)) for (begin, end), step in zip(box, self.strides, strict=True)]
        low, high = (self.address + sum(ends[k] for ends in reach) for k in (0, 1))
        return low, high + self.itemsize


Place = Buffer | ArrayPlace


def array_place(array: Storage) -> ArrayPlace:
    return ArrayPlace(address_of(array), array.shape, array.strides, array.itemsize)


def whole(shape: Iterable[Any]) -> Box:
    return tuple((0, extent) for extent in shape)


def _corner(array: NDArray[Any], shape: Iterable[int]) -> NDArray[Any]:
    index: Any = (*map(slice, shape), ...)
    corner: NDArray[Any] = array[index]
    return corner


class Cells(NamedTuple):
    """A box of cells in a buffer, and the storage that holds them."""

    buffer: Buffer
    box: Box
    storage: Storage

    @property
    def place(self) -> Place:
        return array_place(self.storage) if self.buffer.memory.space is Space.ARRAY else self.buffer

    def view(self) -> NDArray[Any]:
        buffer, array = self.buffer, self.storage
        if buffer.memory.space is not Space.ARRAY:
            array = view_of(array, buffer)
            if (store := stores.get(buffer.memory)) is not None:  # An arena is mostly pages that nobody has touched.
                array = _corner(array, store.reach(buffer))
        index: Any = (*(slice(*ends) for ends in self.box), ...)
        part: NDArray[Any] = array[index]
        return part


def cells_of(array: Any, index: Index | None) -> list[Cells]:
    """The cells of a field, an ndarray or a tensor: all of them, or some that include one element's."""
    if is_tensor(array) or isinstance(array, Ndarray):
        storage = as_array(array, "array")
        parts = [(_ANY_ARRAY, storage, storage.shape)]
    else:
        cells = array._open()
        storages = {allocation.memory: allocation.storage for allocation in cells.allocations}
        parts = [(buffer, storages[buffer.memory], buffer.shape) for buffer in cells.buffers]
        index = index if cells.view() is not None else None
    element = tuple((k, k + 1) for k in index or ())
    return [Cells(buffer, element + whole(shape[len(element) :]), storage) for buffer, storage, shape in parts]


class Snapshot(NamedTuple):
    cells: Cells
    values: NDArray[Any]

    def restore(self) -> None:
        view = self.cells.view()
        if view.shape != self.values.shape:  # An arena has grown since.
            view[...] = 0
            view = _corner(view, self.values.shape)
        view[...] = self.values


def snapshot(cells: Cells) -> Snapshot:
    return Snapshot(cells, cells.view().copy("K"))


class Originals:
    """What cells held before they were first changed."""

    def __init__(self) -> None:
        self._snapshots: list[Snapshot] = []
        self._saved: set[Hashable] = set()

    def save(self, cells: Cells) -> None:
        key = (cells.place, id(cells.storage) if isinstance(cells.place, Buffer) else 0, cells.box)
        if key not in self._saved:
            self._saved.add(key)
            self._snapshots.append(snapshot(cells))

    def cells(self) -> list[Cells]:
        return [each.cells for each in self._snapshots]

    def restore(self) -> None:
        # Where boxes overlap, the oldest copy is the right one.
        for each in reversed(self._snapshots):
            each.restore()


class Boxes:
    """A set of cells that does not change. It may hold more than was put in, so as to stay small."""

    def __init__(self, boxes: Mapping[Place, tuple[Box, ...]] | None = None) -> None:
        self._boxes = boxes or {}

    def covers(self, place: Place, box: Box) -> bool:
        return any(contains(held, box) for held in self._boxes.get(place, ()))

    def meets(self, place: Place, box: Box) -> bool:
        if any(intersect(held, box) for held in self._boxes.get(place, ())):
            return True
        return isinstance(place, ArrayPlace) and any(
            intersect((place.byte_range(box),), (other.byte_range(held),))
            for other, boxes in self._boxes.items()
            if isinstance(other, ArrayPlace) and other != place
            for held in boxes
        )

    def adding(self, additions: Iterable[Cells]) -> Boxes:
        grown = self
        for cells in additions:
            place = cells.place
            if not grown.covers(place, cells.box):
                grown = Boxes({**grown._boxes, place: _joined(grown._boxes.get(place, ()), cells.box)})
        return grown


def _joined(boxes: tuple[Box, ...], new: Box) -> tuple[Box, ...]:
    for k, box in enumerate(boxes):
        differing = [(x, y) for x, y in zip(box, new, strict=True) if x != y]
        adjacent = len(differing) == 1 and max(x for x, _ in differing[0]) <= min(y for _, y in differing[0])
        if adjacent or contains(new, box):
            return _joined(boxes[:k] + boxes[k + 1 :], hull(box, new))
    if len(boxes) == _MOST_BOXES:
        return (hull(boxes[0], boxes[1]), *boxes[2:], new)
    return (*boxes, new)


class Shadows:
    """For each storage that is asked about, a zeroed one with the same layout."""

    def __init__(self) -> None:
        self._made: dict[ArrayPlace, tuple[Storage, Storage]] = {}

    def of(self, storage: Storage) -> Storage:
        place = array_place(storage)
        if place not in self._made:
            low, high = byte_range(storage)
            size = high - low + 64
            room = program().device.allocate(size) if isinstance(storage, RemoteArray) else np.zeros(size, np.uint8)
            start = (low - address_of(room)) % 64 + place.address - low
            layout = Buffer(_ANY_ARRAY.memory, from_numpy(storage.dtype) or u8, place.shape, place.strides, start)
            self._made[place] = storage, view_of(room, layout)
        return self._made[place][1]

    def cells(self, cells: Cells) -> Cells:
        return cells._replace(storage=self.of(cells.storage))
