"""`ti.distributed.Grid`."""

from __future__ import annotations

import operator
import pickle
from typing import Any

import numpy as np

from tiercel.distributed.ranks import Ranks, mpi
from tiercel.distributed.slabs import SlabCells
from tiercel.frontend.expr import described
from tiercel.ir.types import TYPES, i32
from tiercel.lang import creation
from tiercel.lang.container import Container
from tiercel.lang.field import MatrixField, ScalarField
from tiercel.lang.matrix_types import element_type
from tiercel.lang.slices import Window
from tiercel.lang.snode import checked_extents
from tiercel.lang.stored import record
from tiercel.lang.struct import StructType
from tiercel.lang.struct_containers import StructField
from tiercel.layout.cells import component_of
from tiercel.layout.tree import Leaf


class Grid:
    """Splits the first axis of `shape` evenly over the ranks of `comm`, by default all of them.

    `halo` is the furthest that a kernel reads from the row that it writes. Every rank must make the same calls of
    kernels, of methods here, and of reads from Python, in the same order.
    """

    def __init__(self, shape: Any, halo: int = 1, comm: Any = None) -> None:
        self.shape, self.halo = checked_extents(shape, i32.high), operator.index(halo)
        if not self.shape or self.halo < 0:
            raise ValueError(f"a grid needs at least one axis and a halo of 0 or more, not {shape} and {halo}")
        self.comm = mpi().COMM_WORLD if comm is None else comm
        self._ranks = Ranks(self.comm.Dup(), self.shape[0], self.halo)  # Its messages cannot meet the user's.
        self.rank, self.size = self._ranks.rank, self._ranks.size
        self.rows = self._own_rows(self.shape[0])
        """The indices on the first axis that this rank owns."""

    def _own_rows(self, extent: int) -> range:
        rows, least = self._ranks.all_rows(extent), max(self._ranks.halo, 1)
        if min(map(len, rows)) < least:
            raise ValueError(
                f"{extent} rows leave one of {self.size} ranks with fewer than {least}: "
                "use fewer ranks, more rows or a narrower halo"
            )
        return rows[int(self.rank)]

    def field(self, dtype: Any, shape: Any = None, name: str = "") -> Any:
        """A field of zeros, of which each rank holds its own rows. The last rank takes any that `shape` adds."""
        if isinstance(dtype, StructType):
            members = {key: self.field(x, shape, name and f"{name}.{key}") for key, x in dtype.members.items()}
            return StructField(dtype, members)
        shape = self.shape if shape is None else checked_extents(shape, i32.high)
        count = len(self._own_rows(shape[0] if shape else 0)) + 2 * self._ranks.halo
        held = creation.field(dtype, (count, *shape[1:]), name=name)
        leaf = Leaf(held.dtype, held._element_shape, name)
        leaf.place(creation._block(shape, None, planar=True))
        leaf.cells = SlabCells(self._ranks, shape[0], held._open())
        made = (SplitMatrixField if leaf.element_shape else SplitScalarField)(leaf)
        made._grid = self
        return made

    def _cells(self, x: Any) -> SlabCells:
        cells = x._open() if isinstance(x, Container) else None
        if not isinstance(cells, SlabCells) or cells.ranks is not self._ranks:
            raise TypeError(f"this takes a field of scalars or matrices that this grid made, not {described(x)}")
        return cells

    def local(self, x: Any) -> Any:
        """This rank's rows of a field, as an array that shares their memory. It sends no message."""
        return component_of(self._cells(x).own(), x._component)

    def gather(self, x: Any, root: int = 0) -> Any:
        """The whole field as a NumPy array on one rank, and None on the others."""
        if isinstance(x, StructField):
            members = {name: self.gather(member, root) for name, member in x.field_dict.items()}
            return members if self.rank == root else None
        return self._cells(x).read(x._component, root)

    def sum(self, x: Any) -> Any:
        """Over all cells, in 64 bits. Every rank gets it, as with `min` and `max`."""
        return self._reduced(x, np.add, np.float64 if self.local(x).dtype.kind == "f" else None)

    def min(self, x: Any) -> Any:
        return self._reduced(x, np.minimum)

    def max(self, x: Any) -> Any:
        return self._reduced(x, np.maximum)

    def _reduced(self, x: Any, combine: np.ufunc, dtype: Any = None) -> Any:
        own = combine.reduce(np.asarray(self.local(x)), tuple(range(len(x.shape))), dtype)
        total = self._ranks.combined(own, combine)
        return total if total.ndim else total.item()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.comm != mpi().COMM_WORLD:
            raise pickle.PicklingError("only a grid over all ranks can be pickled: save grid.local() of each field")
        return record("grid", shape=self.shape, halo=self.halo)

    def __deepcopy__(self, _: object) -> Grid:
        return self

    def __repr__(self) -> str:
        return f"<ti.distributed.Grid of shape {self.shape}, rank {self.rank} of {self.size}>"


class _SplitWindow(Window):
    def _move(self, values: Any, *, inwards: bool) -> None:
        cells: Any = self.x._open()
        places = [[k for k, row in enumerate(self.ranges[0]) if row in rows] for rows in cells.all_rows]
        own = places[cells.ranks.rank]
        first = self.ranges[0][own[0]] - cells.rows.start if own else 0
        part = component_of(cells.own(), self.x._component)[first :: self.ranges[0].step][: len(own)]
        if inwards:
            part[(slice(None), *self._key[1:])] = values[own]
        else:
            joined = cells.ranks.joined(np.asarray(part[(slice(None), *self._key[1:])]), list(map(len, places)))
            values[[k for each in places for k in each]] = joined


class _Split(Container):
    _grid: Grid

    def _window(self, key: Any, otherwise: Exception) -> Any:
        super()._window(key, otherwise)
        return _SplitWindow(self, key)

    def __reduce__(self) -> tuple[Any, ...]:
        """Each rank pickles its own rows."""
        cells, leaf = self._grid._cells(self), self._leaf
        facts = {"dtype": leaf.dtype.name, "shape": self.shape, "name": leaf.name, "values": np.array(cells.own())}
        return record("slab", grid=self._grid, start=cells.rows.start, **facts)


class SplitScalarField(_Split, ScalarField):
    pass


class SplitMatrixField(_Split, MatrixField):
    pass


def restore_field(grid: Grid, start: int, dtype: str, shape: tuple[int, ...], name: str, values: Any) -> Any:
    saved, own = range(start, start + len(values)), grid._own_rows(shape[0])
    if saved != own:
        raise pickle.UnpicklingError(
            f"this pickle has rows {saved[0]} to {saved[-1]}, but rank {grid.rank} of {grid.size} owns rows {own[0]} "
            f"to {own[-1]}: resume with as many ranks as before, each reading the file that it wrote"
        )
    made = grid.field(element_type(TYPES[dtype], values.shape[len(shape) :]), shape, name)
    grid.local(made)[...] = values
    return made
