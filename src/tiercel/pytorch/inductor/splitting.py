"""Cuts long reductions and scans into blocks, which meet again in a temporary tensor.

That makes work for every thread when there are few rows. Down the columns of a large matrix it also keeps the reads
close together, and the sums short.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import sympy
from torch.utils._sympy.functions import FloorDiv

from tiercel.ir import DataType
from tiercel.ir.types import i64
from tiercel.pytorch.inductor.arrangement import Arrangement, Hardware
from tiercel.pytorch.inductor.axes import new_symbol, product
from tiercel.pytorch.inductor.dtypes import STORED
from tiercel.pytorch.inductor.nests import Axis, Nest, Store, Tensor, trips
from tiercel.pytorch.inductor.terms import Expr, Place, Term, Terms

_FITS_THE_CACHE = 1 << 16  # Cells.
_WIDE_ROW = 512
_ROWS_IN_A_WIDE_BLOCK = 16  # The processor follows about this many streams.
_ROWS_IN_A_NARROW_BLOCK = 128
_THREADS_OF_A_GPU = 1 << 16
_STEPS_OF_A_GPU_THREAD = 32
_FEW_SCANS = 8
_SCAN_BLOCK = 1008  # Not a power of two, which would put every lane in one set of the cache.
_DTYPES = {type: dtype for dtype, type in reversed(STORED.items())}


class Splitter:
    def __init__(self, terms: Terms, tensors: dict[str, Tensor], hardware: Hardware) -> None:
        self.terms, self.tensors, self.hardware = terms, tensors, hardware

    def split(self, nest: Nest) -> Iterator[Nest]:
        """Nests that do the same, one after another."""
        if nest.of_kind("scan"):
            yield from self._scan(nest)
        elif not nest.of_kind("reduce"):
            yield from self._pointwise(nest)
        elif length := self._block_length(nest):
            yield from self._reduction(nest, length)
        else:
            yield nest

    def _pointwise(self, nest: Nest) -> Iterator[Nest]:
        for inside in (True, False):
            stores = [store for store in nest.stores if store.inside == inside]
            checks = [check for check in nest.checks if nest.is_inside(check) == inside]
            if stores or checks:
                axes = [*nest.outer, *nest.inner * inside]
                yield Nest(self._by_stride(nest, axes) if nest.inner else axes, [], stores, checks)

    def _by_stride(self, nest: Nest, axes: Sequence[Axis]) -> list[Axis]:
        arrangement = Arrangement(nest, self.hardware)
        widest = max((arrangement.strides(store.place) for store in nest.stores), key=len, default={})
        return sorted(axes, key=lambda axis: -widest.get(axis, 0))

    def _block_length(self, nest: Nest) -> int | None:
        arrangement, rows = Arrangement(nest, self.hardware), trips(nest.outer)
        inside = arrangement.lanes_go_inside()
        if self.hardware.is_gpu:
            together = self.hardware.lanes if inside else 1
            length, wanted = together * _STEPS_OF_A_GPU_THREAD, rows * together < _THREADS_OF_A_GPU
        else:
            length = _ROWS_IN_A_WIDE_BLOCK if rows >= _WIDE_ROW else _ROWS_IN_A_NARROW_BLOCK
            wanted = not inside and rows * trips(nest.inner) > _FITS_THE_CACHE
        return length if wanted and trips(nest.inner) >= 4 * length else None

    def _blocks(self, axes: Sequence[Axis], length: int) -> tuple[list[Axis], list[Axis]]:
        """The axes that number the blocks, and those within one."""
        whole = len(axes)
        while trips(axes[whole - 1 :]) <= length:
            whole -= 1
        cut, length = axes[whole - 1], max(1, length // trips(axes[whole:]))
        block = Axis(new_symbol(f"block{len(self.tensors)}"), FloorDiv(cut.size + length - 1, length))
        return [*axes[: whole - 1], block], [cut._replace(block=(block.symbol, length)), *axes[whole:]]

    def _temporary(self, type: DataType, axes: Sequence[Axis]) -> Place:
        name, index = f"temporary{len(self.tensors)}", sympy.Integer(0)
        for axis in axes:
            index = sympy.expand_mul(index * axis.size) + axis.symbol
        self.tensors[name] = Tensor(_DTYPES[type], temporary=product([axis.size for axis in axes]))
        return Place(name, index)

    def _load(self, place: Place) -> Term:
        return self.terms.make("load", attr=place)

    def _reduce_along(self, reduction: Term, value: Term, axes: Sequence[Axis]) -> Term:
        along = frozenset(axis.symbol for axis in axes)
        return self.terms.make("reduce", value, attr=(*reduction.attr[:2], along))

    def _reduction(self, nest: Nest, length: int) -> Iterator[Nest]:
        arrangement = Arrangement(nest, self.hardware)
        inner = arrangement.ordered(nest.inner) if arrangement.lanes_go_inside() else nest.inner
        blocks, within = self._blocks(inner, length)
        outer = arrangement.ordered(nest.outer)
        first = [term for term in nest.of_kind("reduce") if term.stage == 1]
        parts = {term: self._temporary(term.attr[1], [*blocks, *outer]) for term in first}
        stores = [Store(place, self._reduce_along(term, term.args[0], within)) for term, place in parts.items()]
        yield Nest([*blocks, *outer], within, stores)
        totals = {term: self._reduce_along(term, self._load(place), blocks) for term, place in parts.items()}
        more = any(term.stage > 1 for term in nest.of_kind("reduce"))
        if not more and not any(store.inside for store in nest.stores) and not any(map(nest.is_inside, nest.checks)):
            yield from self.split(dataclasses.replace(nest.substituted(self.terms, totals), inner=blocks))
            return
        kept = {term: self._temporary(term.attr[1], outer) for term in first}
        yield from self.split(Nest(outer, blocks, [Store(kept[term], totals[term]) for term in first]))
        yield from self.split(nest.substituted(self.terms, {term: self._load(kept[term]) for term in first}))

    def _scan(self, nest: Nest) -> Iterator[Nest]:
        """Each block is scanned for its total, the totals are scanned, and each block is scanned again from there."""
        few = trips(nest.outer) < (_THREADS_OF_A_GPU if self.hardware.is_gpu else _FEW_SCANS)
        length = _STEPS_OF_A_GPU_THREAD if self.hardware.is_gpu else _SCAN_BLOCK
        scan, *others = nest.of_kind("scan")
        if others or not few or trips(nest.inner) < self.hardware.lanes * length:
            yield nest
            return
        make, step, count = self.terms.make, scan.attr, len(scan.attr.types)
        (block,), within = self._blocks(nest.inner, length)
        outer = [*nest.outer, block]
        step = step._replace(types=tuple(map(self.hardware.carried, step.types)))
        totals, sums = ([self._temporary(type, outer) for type in step.types] for _ in range(2))

        def keep(places: Sequence[Place], scan: Term, *, inside: bool) -> list[Store]:
            return [Store(place, make("result", scan, attr=k), inside=inside) for k, place in enumerate(places)]

        local = make("scan", *scan.args, attr=step)
        yield Nest(outer, within, keep(totals, local, inside=False))
        of_totals = make("scan", *map(self._load, totals), self._position(block.symbol), attr=step)
        yield from self.split(Nest(nest.outer, [block], keep(sums, of_totals, inside=True)))
        previous = sympy.Max(block.symbol - 1, 0)
        before = [self._load(Place(place.tensor, place.index.subs(block.symbol, previous))) for place in sums]
        own = [make("result", local, attr=k) for k in range(count)]
        joined = self.terms.substitute(step.results, dict(zip(step.before + step.following, before + own, strict=True)))
        later = make("gt", self._position(block.symbol), make("constant", attr=(0, i64)))
        results = {
            make("result", scan, attr=k): make("convert", make("where", later, joined[result], own[k]), attr=type)
            for k, (result, type) in enumerate(zip(step.results, scan.attr.types, strict=True))
        }
        yield dataclasses.replace(nest.substituted(self.terms, results), outer=outer, inner=within)

    def _position(self, symbol: Expr) -> Term:
        return self.terms.make("index", attr=(symbol, i64))
