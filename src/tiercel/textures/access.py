"""What a kernel sees of a texture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import SCALARS, Expr, described, value_of
from tiercel.frontend.ranges import Loopable
from tiercel.ir import Value, builder, ops
from tiercel.ir.types import f32, i32, i64, u1, u32
from tiercel.lang.matrix import Matrix, of
from tiercel.layout.cells import Cells
from tiercel.layout.domains import Domain
from tiercel.textures.encoding import encoding_of


def _scalars(given: Any) -> list[Value]:
    entries = given._values() if isinstance(given, Matrix) else [given] if isinstance(given, SCALARS) else given
    if not isinstance(entries, list | tuple):
        raise TaichiTypeError(f"a vector is needed here, not {described(given)}")
    return [value_of(entry, i64) for entry in entries]


def _vector(rgba: Sequence[Value]) -> Matrix:
    return of((4,), list(map(Expr, rgba)))


class TextureArgument(Loopable):
    def __init__(self, name: str, fmt: Any, cells: Cells, *, writable: bool) -> None:
        self._name, self._cells, self._encoding, self._writable = name, cells, encoding_of(fmt), writable
        self.fmt, self.num_dims = fmt, len(cells.shape)
        self.shape = tuple(map(Expr, cells.shape))

    def _domain(self) -> Domain:
        return self._cells.domain()

    def _described(self) -> str:
        return "a whole texture: use its sample_lod(), fetch(), load() or store()"

    def _coordinates(self, given: Any) -> list[Value]:
        if len(scalars := _scalars(given)) != self.num_dims:
            raise TaichiTypeError(f"`{self._name}` takes {self.num_dims} coordinate(s), but is given {len(scalars)}")
        return scalars

    def _locate(self, given: Any) -> tuple[list[Value], Value]:
        """A texel's index, and whether there is such a texel."""
        b, index = builder(), []
        inside = b.const(u1, 1)
        for scalar, extent in zip(self._coordinates(given), self._cells.shape, strict=True):
            if scalar.type.is_float:
                raise TaichiTypeError("a texel's index must be integers: convert it with int(), or use sample_lod()")
            wide = scalar.cast(i64 if scalar.type.bits == 64 else i32)
            inside &= b.apply(ops.WITHIN, wide, extent.cast(wide.type))
            index.append(wide.cast(i32))
        return index, inside

    def _words(self, index: Sequence[Value]) -> list[Value]:
        return [self._cells.load([*index, builder().const(i32, k)]) for k in range(self._encoding.words)]

    def load(self, index: Any) -> Matrix:
        """The texel at an integer index. Outside the texture, the format's channels are zero."""
        b, (at, inside) = builder(), self._locate(index)
        zeros = [b.const(self._encoding.word, 0)] * self._encoding.words
        return _vector(self._encoding.decode(b.choose(inside, lambda: self._words(at), lambda: zeros)))

    def fetch(self, index: Any, lod: Any = 0) -> Matrix:
        """The same as `load`: a texture has one level of detail."""
        return self.load(index)

    def store(self, index: Any, value: Any) -> None:
        """Sets a texel from red, green, blue and alpha. Outside the texture, it does nothing."""
        if not self._writable:
            raise TaichiTypeError(f"`{self._name}` is read-only: annotate it with ti.types.rw_texture() to store to it")
        rgba, needed = _scalars(value), len(self._encoding.order)
        if not needed <= len(rgba) <= 4:
            raise TaichiTypeError(f"a texel of {self.fmt} is set from a vector of 4 values, not of {len(rgba)}")
        self._store_words(index, self._encoding.encode(rgba))

    def _store_words(self, index: Any, words: Sequence[Value]) -> None:
        b, (at, inside) = builder(), self._locate(index)
        with b.when(inside):
            for k, word in enumerate(words):
                self._cells.store([*at, b.const(i32, k)], word)

    def _upload(self, index: Any, element: Any) -> None:
        """Stores an element of a field or an array. Integers that are as wide as the format's go in as they are."""
        encoding, b = self._encoding, builder()
        given = _scalars(element)[:4]
        type, count = given[0].type, len(encoding.order)
        if type.is_integer and len(given) == encoding.words == 1 < count and type.size == encoding.size:
            self._store_words(index, [given[0].cast(encoding.word)])
        elif type is encoding.channel and not encoding.kind:
            padded = [*given, *(b.const(type, type.high * (k == 3)) for k in range(len(given), 4))]
            self._store_words(index, encoding.pack(padded[:count]))
        elif type.is_integer and type is not u1 and not encoding.kind:
            raise TaichiTypeError(
                f"there is no telling which {type} stands for 1 in {self.fmt}: give floats, or {encoding.channel}"
            )
        else:
            padded = [*given, *(b.const(type, k == 3) for k in range(len(given), 4))]
            self._store_words(index, encoding.encode(padded))

    def sample_lod(self, uv: Any, lod: Any = 0) -> Matrix:
        """Interpolates linearly between the centres of texels. The texture repeats, once in each unit of `uv`."""
        axes = [_neighbours(u.cast(f32), n) for u, n in zip(self._coordinates(uv), self._cells.shape, strict=True)]

        def blend(index: list[Value]) -> list[Value]:
            if len(index) == len(axes):
                return [x.cast(f32) for x in self._encoding.decode(self._words(index))]
            low, high, weight = axes[len(index)]
            pairs = zip(blend([*index, low]), blend([*index, high]), strict=True)
            return [x if x is y else x + weight * (y - x) for x, y in pairs]

        return _vector(blend([]))


def _neighbours(u: Value, extent: Value) -> tuple[Value, Value, Value]:
    """The texels on both sides of a coordinate, and the share of the second. They exist whatever `u` is."""
    x = (u - ops.FLOOR(u)) * extent.cast(f32) - 0.5
    floor = ops.FLOOR(x)
    low = ops.MIN(floor.cast(i32).cast(u32), (extent - 1).cast(u32)).cast(i32)  # Unsigned, so that -1 wraps round.
    return low, (low + 1 < extent).select(low + 1, 0), x - floor
