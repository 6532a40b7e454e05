"""What a random kernel works on: containers of every kind, all of one shape, and their twins in NumPy."""

from dataclasses import dataclass

import numpy as np

import tiercel as ti

QUANT_BITS = 11
RECORD = np.dtype([("count", "i4"), ("push", "f4", 3), ("small", "u8")])
Record = ti.types.struct(count=ti.i32, push=ti.math.vec3, small=ti.u64)
COMPOUNDS = {"vec": ("f32", (3,)), "ivec": ("i32", (2,)), "mat": ("i32", (2, 2))}
FIELDS = ["plain", "transposed", "blocked", "interleaved"]
ARRAYS = ["numpy", "strided", "ndarray"]
SPARSE = ["pointer", "bitmasked"]


def numpy_type(type):
    return RECORD if type == "record" else getattr(ti, COMPOUNDS.get(type, [type])[0]).numpy


def taichi_type(type):
    if type not in COMPOUNDS:
        return Record if type == "record" else getattr(ti, type)
    name, shape = COMPOUNDS[type]
    return (ti.types.vector, ti.types.matrix)[len(shape) - 1](*shape, getattr(ti, name))


@dataclass(frozen=True)
class Container:
    name: str
    type: str
    kind: str
    """One of those above, or "quant", or the name of the container that it is another name for."""

    @property
    def annotation(self):
        is_array = self.kind not in [*FIELDS, *SPARSE, "quant"]
        return f"ti.types.ndarray(taichi_type({self.type!r}), 2)" if is_array else "ti.template()"

    def contents(self, shape, rng):
        def numbers(dtype, shape):
            if dtype.kind == "f":
                return rng.integers(-64, 64, shape).astype(dtype) / dtype.type(8)
            wild = rng.integers(-(2**63), 2**63 - 1, shape)
            return np.where(rng.random(shape) < 0.2, wild, rng.integers(-9, 9, shape)).astype(dtype)

        if self.type == "record":
            cells = np.zeros(shape, RECORD).view(np.recarray)
            for name in RECORD.names:
                cells[name] = numbers(cells[name].dtype, cells[name].shape)
            return cells
        cells = numbers(numpy_type(self.type), shape + COMPOUNDS.get(self.type, (0, ()))[1])
        if self.kind in SPARSE:
            cells[rng.random(shape) < 0.9] = 0
        return quantised(cells) if self.kind == "quant" else cells

    def make(self, cells, shape, *, differentiable):
        type = taichi_type(self.type)
        if self.kind == "numpy":
            return cells.copy()
        if self.kind == "strided":
            view = np.zeros((shape[1] * 2, shape[0], *cells.shape[2:]), cells.dtype).swapaxes(0, 1)[::-1, ::2]
            view[...] = cells
            return view
        made = ti.ndarray(type, shape) if self.kind == "ndarray" else self._field(type, shape, differentiable)
        if self.kind in SPARSE:
            for index in np.argwhere(cells.reshape(*shape, -1).any(axis=-1)):
                made[tuple(index)] = cells[tuple(index)]
        else:
            spare = [(0, whole - used) for whole, used in zip(made.shape, shape, strict=True)]
            cells = np.pad(cells, spare + [(0, 0)] * (cells.ndim - 2))
            made.from_numpy({name: cells[name] for name in RECORD.names} if self.type == "record" else cells)
        return made

    def _field(self, type, shape, differentiable):
        blocks = [-(-extent // 4) for extent in shape]
        if self.kind == "quant":
            made, neighbour = (ti.field(ti.types.quant.int(bits)) for bits in (QUANT_BITS, 9))
            pack = ti.BitpackedFields(32)
            pack.place(neighbour, made)
            ti.root.dense(ti.ij, shape).place(pack)
        elif self.kind == "blocked":
            made = ti.field(type)
            ti.root.dense(ti.ij, blocks).dense(ti.ij, 4).place(made)
        elif self.kind in SPARSE:
            made, top = ti.field(type), ti.root.pointer(ti.ij, blocks)
            (top.dense if self.kind == "pointer" else top.bitmasked)(ti.ij, 4).place(made)
        else:
            layout = {"transposed": {"order": "ji"}, "interleaved": {"layout": ti.Layout.AOS}}.get(self.kind, {})
            if self.type == "record":
                return type.field(shape, **layout if self.kind == "interleaved" else {})
            layout = layout if self.type in COMPOUNDS or self.kind == "transposed" else {}
            return ti.field(type, shape, needs_grad=differentiable, needs_dual=differentiable, **layout)
        return made


def quantised(number):
    spare = np.int32(32 - QUANT_BITS)
    return number << spare >> spare


def as_numpy(container, shape):
    """A list of arrays: one, or one for each member."""
    cells = container.to_numpy() if hasattr(container, "to_numpy") else container
    members = [cells[name] for name in RECORD.names] if isinstance(cells, dict | np.recarray) else [cells]
    return [np.asarray(member)[: shape[0], : shape[1]] for member in members]
