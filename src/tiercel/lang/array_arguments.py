"""NumPy arrays, torch tensors and ndarrays as kernel arguments. None is copied if it is on the device."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from tiercel.errors import ArrayMismatchError, TaichiRuntimeError, TaichiRuntimeTypeError, TaichiTypeError
from tiercel.frontend.annotations import Annotation, from_numpy, scalar_type
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import staging
from tiercel.frontend.values import assign, load
from tiercel.ir import Buffer, DataType, Memory, Space, Value, builder
from tiercel.ir.types import i32, i64
from tiercel.lang.container import MatrixElements
from tiercel.lang.elements import element, indices_of
from tiercel.lang.field import for_each
from tiercel.lang.matrix_types import MatrixType, element_type
from tiercel.lang.ndarray import PlainNdarray
from tiercel.lang.struct import StructType
from tiercel.lang.struct_containers import StructContainer, StructNdarray
from tiercel.layout.allocation import freed
from tiercel.layout.cells import DenseCells
from tiercel.layout.domains import Domain
from tiercel.locking import cached_property
from tiercel.runtime.parameters import Call, Inexpressible, Parameter, Slots, Translation
from tiercel.runtime.program import program
from tiercel.targets.device import Storage
from tiercel.targets.routes import Instance, Pattern

_SHORT_AXIS = 4
_ORDINARY_EXTENT = 2**30
_ORDINARY, _HUGE, _HUGE_EXTENTS = range(3)


class NdarrayType(Annotation):
    """Marks an array argument. What is left out is taken from the array; `boundary="clamp"` clamps its indices."""

    def __init__(self, dtype: Any = None, ndim: int | None = None, needs_grad: Any = None, boundary: str = "unsafe"):
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f"`boundary` must be 'unsafe' or 'clamp', not {boundary!r}")
        self.dtype, self.ndim, self.needs_grad, self.boundary = dtype, ndim, needs_grad, boundary

    def __class_getitem__(cls, arguments: Any) -> NdarrayType:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)

    def _complaint(self, dtype: DataType, element_shape: tuple[int, ...], rank: int) -> str | None:
        if isinstance(self.dtype, MatrixType):
            fits = self.dtype._fits(element_shape)
        else:
            fits = self.dtype is None or (not element_shape and scalar_type(self.dtype) is dtype)
        if not fits:
            return f"has elements of type {self.dtype}, but those given are {element_type(dtype, element_shape)}"
        return None if self.ndim in (None, rank) else f"has ndim={self.ndim}, but the array given has {rank} axes"

    def _admit(self, value: Any, name: str) -> Any:
        if isinstance(value, ArrayArgument):
            if complaint := self._complaint(value.dtype, value._element_shape, len(value.shape)):
                raise TaichiTypeError(f"`{name}` {complaint}")
        elif type(value) is not StructContainer:
            raise TaichiTypeError(f"`{name}` takes an array argument of the kernel, not {described(value)}")
        return value


class ArrayArgument(Loopable, MatrixElements):
    """An array as the kernel sees it."""

    def __init__(self, buffer: Buffer, element_shape: tuple[int, ...], *, clamps: bool) -> None:
        self._cells, self._clamps = DenseCells(buffer, element_shape), clamps
        self.dtype = buffer.type
        self._element_shape = element_shape
        self.shape = tuple(Expr(builder().value(extent, i32)) for extent in self._cells.shape)

    def element_shape(self) -> list[int]:
        """As in Taichi, it is a method in a kernel and an attribute outside."""
        return list(self._element_shape)

    def __getitem__(self, key: Any) -> Any:
        return element(self._cells, indices_of(key, len(self.shape)), clamps=self._clamps)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self[key], load(value))

    __iter__ = None

    def _use(self) -> DenseCells:
        return self._cells

    def _domain(self) -> Domain:
        return self._cells.domain()

    def _described(self) -> str:
        return "a whole array: give it an index"

    def fill(self, val: Any) -> None:
        value = load(val)
        for_each(self._domain(), lambda indices: assign(self[indices], value))

    def _first_address(self, type: DataType) -> Value:
        if type is not self.dtype or not self._cells.buffer.solid:
            raise TaichiTypeError(f"the C function takes a pointer to {type}, so it needs a contiguous array of that")
        first = self[(0,) * len(self.shape)]
        address: Value = (first._at(0) if self._element_shape else first).address()
        return address

    @cached_property
    def grad(self) -> ArrayArgument:
        buffer = companion(staging().translation, self._cells.buffer, "grad")
        return ArrayArgument(buffer, self._element_shape, clamps=self._clamps)


def companion(translation: Translation, buffer: Buffer, role: str) -> Buffer:
    """The buffer of an attribute of an array argument, such as its `grad`, which must be laid out like the array."""
    if (buffer, role) not in translation.companions:
        k, name = translation.arrays.index(buffer), f"{buffer.name}.{role}"

        def supplier(call: Call) -> Storage:
            source, like = getattr(call.sources[k], role, None), call.arrays[k]
            if source is None:
                raise TaichiRuntimeError(f"the kernel needs `{name}`, but the array has none: use needs_grad=True")
            array = as_array(source, name)
            steps = zip(array.strides, like.strides, like.shape, strict=False)
            if (array.dtype, array.shape) != (like.dtype, like.shape) or any(x != y and n > 1 for x, y, n in steps):
                raise ArrayMismatchError(f"`{name}` must have the type, the shape and the strides of its array")
            return array

        memory = dataclasses.replace(buffer.memory)
        translation.supply(memory, supplier)
        translation.companions[buffer, role] = dataclasses.replace(buffer, memory=memory, name=name)
    return translation.companions[buffer, role]


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], "Tensor", ()))


def _may_be_differentiated() -> bool:
    """False under `torch.no_grad()`. An `autograd.Function` switches gradients off too, but forward mode with them."""
    torch = sys.modules["torch"]
    return torch.is_grad_enabled() or not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def as_array(value: Any, name: str) -> Storage:
    """A view of the value's own memory."""
    if isinstance(value, PlainNdarray):
        if value._array is None:
            raise freed()
        return value._array
    if isinstance(value, np.ndarray):
        return value
    if is_tensor(value):
        if value.requires_grad and value.is_leaf and value.grad is None and _may_be_differentiated():
            value.grad = value.detach().clone().zero_()  # Programs seed it after the launch, before kernel.grad().
        value = value.detach()
    if (adopted := program().device.adopt(value, name)) is not None:
        return adopted
    if is_tensor(value):
        if value.device.type != "cpu":
            raise TaichiRuntimeTypeError(f"`{name}` is on {value.device}, which this arch cannot reach: use .cpu()")
        view: Storage = value.numpy()
        return view
    if hasattr(value, "__dlpack__") and not isinstance(value, Loopable):
        return np.from_dlpack(value)
    raise TaichiRuntimeTypeError(
        f"`{name}` takes a NumPy array, a torch tensor or a ti.ndarray, not a {type(value).__name__}"
        + (": annotate it with ti.template() to pass a field" if isinstance(value, Loopable) else "")
    )


def _size_class(array: Storage) -> int:
    longest = max(array.shape, default=0)
    span = sum(abs(stride) * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)) + array.itemsize
    return _HUGE_EXTENTS if longest > i32.high else _HUGE if span >= 2**31 or longest > _ORDINARY_EXTENT else _ORDINARY


def is_ordinary(array: Storage) -> bool:
    """Whether code that was compiled without `large_arrays` can take it."""
    return _size_class(array) == _ORDINARY


class ArrayParameter(Parameter):
    def __init__(self, name: str, annotation: Any) -> None:
        super().__init__(name, annotation() if annotation is NdarrayType else annotation)
        dtype = self.annotation.dtype
        self._element_axes = dtype.ndim if isinstance(dtype, MatrixType) else 0

    @staticmethod
    def accepts(annotation: Any) -> bool:
        return isinstance(annotation, NdarrayType) or annotation is NdarrayType

    def _members(self, value: Any) -> dict[str, tuple[Parameter, Any]]:
        """An array of structs is passed as one array for each member."""
        wanted = self.annotation.dtype
        if isinstance(value, StructNdarray):
            types, arrays = value._struct_type.members, value.field_dict
        else:
            types, arrays = wanted.members, {name: value[name] for name in getattr(value.dtype, "names", None) or ()}
        if set(arrays) != set(getattr(wanted, "members", types if wanted is None else ())):
            raise ArrayMismatchError(f"`{self.name}` has elements of type {wanted}, but is given ({', '.join(arrays)})")
        ndim, boundary = self.annotation.ndim, self.annotation.boundary
        return {
            name: (ArrayParameter(f"{self.name}.{name}", NdarrayType(type, ndim, None, boundary)), arrays[name])
            for name, type in types.items()
        }

    def _holds_structs(self, value: Any) -> bool:
        return isinstance(value, StructNdarray) or isinstance(self.annotation.dtype, StructType)

    def take(self, value: Any, call: Call) -> Hashable:
        if value.__class__ is np.ndarray and value.dtype.names is None:
            array, rank = value, value.ndim - self._element_axes
        elif self._holds_structs(value):
            return tuple((name, x.take(member, call)) for name, (x, member) in self._members(value).items())
        else:
            array = as_array(value, self.name)
            rank = array.ndim - (len(value.element_shape) if isinstance(value, PlainNdarray) else self._element_axes)
        flags, shape = array.flags, array.shape
        is_contiguous = flags.c_contiguous
        if not flags.aligned:
            raise ArrayMismatchError(f"the elements of `{self.name}` are not aligned in memory: pass a copy")
        call.arrays.append(array)
        call.sources.append(value)
        # A short last axis is as good as a vector element: with its length known, rows move whole.
        free = rank - (is_contiguous and rank == len(shape) > 1 and 0 < shape[-1] <= _SHORT_AXIS)
        call.numbers += shape[:free]
        call.numbers += array.strides[: max(free - 1, 0)] if is_contiguous else array.strides
        size = _ORDINARY if is_contiguous and 0 < array.nbytes <= _ORDINARY_EXTENT else _size_class(array)
        return array.dtype, rank, shape[free:], is_contiguous, size

    def declare(self, value: Any, translation: Translation) -> Any:
        if self._holds_structs(value):
            members = {name: x.declare(member, translation) for name, (x, member) in self._members(value).items()}
            return StructContainer(getattr(value, "_struct_type", self.annotation.dtype), members)
        call = Call()
        key: Any = self.take(value, call)
        numpy_type, rank, fixed, is_contiguous, size = key
        size = max(size, _HUGE) if translation.large_arrays else size
        free = call.arrays[0].ndim - len(fixed)
        element_shape = fixed[rank - free :]
        dtype, b = from_numpy(numpy_type), builder()
        if dtype is None:
            raise ArrayMismatchError(f"`{self.name}` holds {numpy_type}, which kernels cannot use: convert it")
        if complaint := self.annotation._complaint(dtype, element_shape if rank >= 0 else (), rank):
            raise ArrayMismatchError(f"`{self.name}` {complaint}")
        index_type = i64 if size == _HUGE_EXTENTS else i32
        longest = _ORDINARY_EXTENT if size == _ORDINARY else index_type.high
        shape = (*(b.arg(index_type, (0, longest)) for _ in range(free)), *fixed)
        given = max(free - 1, 0) if is_contiguous else len(shape)
        strides = [b.arg(i64) if k < given else dtype.size * math.prod(shape[k + 1 :]) for k in range(len(shape))]
        memory = Memory(Space.ARRAY, huge=size != _ORDINARY)
        buffer = Buffer(memory, dtype, shape, tuple(strides), solid=is_contiguous, name=self.name)
        translation.kernel.memories.append(memory)
        translation.arrays.append(buffer)
        return ArrayArgument(buffer, element_shape, clamps=self.annotation.boundary == "clamp")

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        if not isinstance(value, np.ndarray | PlainNdarray) or self._holds_structs(value):
            raise Inexpressible
        array = next(slots.arrays)
        if not array.buffer.solid or array.buffer.memory.huge:
            raise Inexpressible
        for size in (*array.buffer.shape, *array.buffer.strides):
            if isinstance(size, Value):
                next(slots.numbers)
        return array if isinstance(value, np.ndarray) else Instance(type(value), {"_array": array})
