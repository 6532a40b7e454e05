"""Quantised fields in a tree. The tree lays out only their words, each of which is an ordinary leaf."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.ir.types import DataType, unsigned
from tiercel.layout.cells import Cells
from tiercel.layout.domains import Domain
from tiercel.layout.quant.arrays import ArrayCells, CellsOfWords, Tiling
from tiercel.layout.quant.cells import PackedCells, PackedMatrixCells
from tiercel.layout.quant.types import QuantFloat, QuantType
from tiercel.layout.quant.words import Member, SharedExponent
from tiercel.layout.tree import Leaf, Node
from tiercel.locking import locked_property

_WORD_SIZES = (8, 16, 32, 64)


def _word_type(bits: int) -> DataType:
    if bits not in _WORD_SIZES:
        raise TaichiRuntimeError(f"max_num_bits must be 8, 16, 32 or 64, not {bits!r}")
    return unsigned(int(bits))


class QuantLeaf(Leaf):
    """A scalar field. Placed by itself, it gets the smallest word that it fits."""

    has_derivatives = False
    words: Leaf

    def __init__(self, type: QuantType, name: str = "") -> None:
        super().__init__(type.compute, (), name)
        self.type, self.member, self.member_count = type, Member(type, 0), 1

    def place(self, node: Node, origin: Sequence[int] = ()) -> None:
        if isinstance(node, QuantArray):
            node.take(self, origin)
        else:
            pack = Pack(next(size for size in _WORD_SIZES if size >= self.type.bits))
            pack.add([self])
            pack.place(node, origin)

    @locked_property
    def cells(self) -> Cells:
        node = self.home()
        if isinstance(node, QuantArray):
            return ArrayCells(self.words.cells, self.type, node.tiling, node.shape, self.origin)
        return PackedCells(self.words.cells, self.member, self.member_count)


class QuantMatrixLeaf(Leaf):
    has_derivatives = False

    def __init__(self, types: Sequence[QuantType], element_shape: tuple[int, ...], name: str = "") -> None:
        super().__init__(types[0].compute, element_shape, name)
        components = itertools.product(*map(range, element_shape))
        self.parts = {own: QuantLeaf(type, name) for own, type in zip(components, types, strict=True)}

    def place(self, node: Node, origin: Sequence[int] = ()) -> None:
        for part in self.parts.values():
            part.place(node, origin)
        self.follow_parts()

    def follow_parts(self) -> None:
        first = next(iter(self.parts.values()))
        self.node, self.origin, self.rank = first.node, first.origin, first.rank

    @locked_property
    def cells(self) -> Cells:
        self.home()
        return PackedMatrixCells({own: part.cells for own, part in self.parts.items()}, self.element_shape)


class Pack:
    """Fields that share a word in each cell."""

    def __init__(self, bits: int) -> None:
        self.word_type, self.used = _word_type(bits), 0
        self.members: dict[QuantLeaf, Member] = {}
        self.matrices: list[QuantMatrixLeaf] = []
        self.is_placed = False

    def add(self, leaves: Sequence[Leaf], *, shared_exponent: bool = False) -> None:
        if self.is_placed:
            raise TaichiRuntimeError("this pack is in a tree already: add all its fields before you place it")
        given = [part for leaf in leaves for part in leaf.parts.values() or [leaf]]
        scalars = [leaf for leaf in given if isinstance(leaf, QuantLeaf)]
        if len(scalars) < len(given):
            raise TaichiRuntimeError("only fields of the types in ti.types.quant can be packed")
        if len({*self.members, *scalars}) < len(self.members) + len(scalars):
            raise TaichiRuntimeError("a field can be in a pack only once")
        types = [leaf.type for leaf in scalars]
        offsets = itertools.accumulate((type.bits for type in types), initial=self.used)
        members = self._sharing(types) if shared_exponent else list(map(Member, types, offsets))
        end = max((member.offset + member.bits for member in members), default=self.used)
        if end > self.word_type.bits:
            raise TaichiRuntimeError(
                f"these fields take {end} bits, but the pack has {self.word_type.bits}: "
                "use narrower types, a larger max_num_bits, or a second pack"
            )
        self.used = end
        self.members.update(zip(scalars, members, strict=True))
        self.matrices += [leaf for leaf in leaves if isinstance(leaf, QuantMatrixLeaf)]

    def _sharing(self, types: Sequence[QuantType]) -> list[Member]:
        floats = tuple(type for type in types if isinstance(type, QuantFloat))
        if len(types) < 2 or len(floats) < len(types) or len({type.exponent_bits for type in floats}) > 1:
            raise TaichiCompilationError("a shared exponent needs two or more quantised floats with the same `exp`")
        return SharedExponent(floats, self.used).members()

    def place(self, node: Node, origin: Sequence[int] = ()) -> None:
        if isinstance(node, QuantArray):
            raise TaichiRuntimeError("a quant_array takes one field, not a pack: put the pack under a dense node")
        for leaf in self.members:
            leaf.require_fits(node, origin)
        words = Leaf(self.word_type, (), next((leaf.name for leaf in self.members), ""))
        words.place(node, origin)
        self.is_placed = True
        for leaf, member in self.members.items():
            leaf.settle(node, origin)
            leaf.words, leaf.member, leaf.member_count = words, member, len(self.members)
        for matrix in self.matrices:
            matrix.follow_parts()


class QuantArray(Node):
    """A block of cells within one word."""

    def __init__(self, parent: Node, extents: Mapping[int, int], bits: int) -> None:
        self.words, self.is_taken = Leaf(_word_type(bits)), False
        super().__init__(parent, extents)
        parent.children.remove(self)
        self.words.place(parent)
        self.tiling = Tiling(extents, list(parent.totals))
        self.cell_size = self.words.dtype.size

    @property
    def owner(self) -> Node:
        return self.path[-1]

    def require_room_for_nodes(self) -> None:
        raise TaichiRuntimeError("a quant_array holds only a field: call place() on it")

    def require_room_for(self, leaf: Leaf) -> None:
        if not isinstance(leaf, QuantLeaf) or self.is_taken:
            raise TaichiRuntimeError("a quant_array holds one scalar field, of one of the types in ti.types.quant")
        if (bits := leaf.type.bits * math.prod(self.extents.values())) > self.words.dtype.bits:
            raise TaichiRuntimeError(
                f"these cells take {bits} bits, but the quant_array has {self.words.dtype.bits}: "
                "use fewer cells, a narrower type, or a larger max_num_bits"
            )

    def take(self, leaf: QuantLeaf, origin: Sequence[int]) -> None:
        leaf.require_fits(self, origin)
        leaf.settle(self, origin)
        leaf.words, self.words.name, self.is_taken = self.words, leaf.name, True

    def domain(self) -> Domain:
        return CellsOfWords(self.words.cells, self.tiling, (0,) * len(self.shape))
