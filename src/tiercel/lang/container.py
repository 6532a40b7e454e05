"""What fields and ndarrays of scalars and matrices have in common: access from Python, and copies in bulk."""

from __future__ import annotations

import importlib
import math
from copy import deepcopy
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import ArrayMismatchError, TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from tiercel.extras import require
from tiercel.frontend.annotations import cast_number, cast_numbers
from tiercel.frontend.expr import NUMBERS, described
from tiercel.frontend.staging import now
from tiercel.frontend.values import assign, load
from tiercel.ir import DataType
from tiercel.ir.types import f16
from tiercel.lang.elements import host_index
from tiercel.lang.matrix import Matrix
from tiercel.lang.matrix_views import HostMatrix
from tiercel.layout.cells import Cells, Index, component_of
from tiercel.layout.remote import RemoteArray
from tiercel.layout.tree import Leaf
from tiercel.runtime.program import host_hooks

_NOTHING: Any = ()
_COPIED_BEFORE_A_KERNEL = 100 << 20  # By then, NumPy has taken about as long as compiling one does.
_MISSES = (IndexError, TypeError, ValueError, NotImplementedError, OverflowError)


class Stored:
    """Can be pickled and copied. A copy has memory of its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        from tiercel.lang.stored import reduced

        return reduced(self)

    def __copy__(self) -> Any:
        return deepcopy(self)


class Exchange(Stored):
    """Copies to and from other libraries, by way of NumPy."""

    @property
    def shape(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def to_numpy(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def from_numpy(self, arr: Any) -> None:
        raise NotImplementedError

    def to_torch(self, device: Any = None, *, copy: bool = True, **options: Any) -> Any:
        """With `copy=False`, a tensor that shares the memory."""
        torch = require("torch", "torch")
        if copy:
            return _each_array(lambda array: torch.from_numpy(array).to(device), self.to_numpy(**options))
        return _interop().shared_tensors(self, device)

    def to_paddle(self, place: Any = None, **options: Any) -> Any:
        paddle = importlib.import_module("paddle")
        return _each_array(lambda array: paddle.to_tensor(array, place=place), self.to_numpy(**options))

    def from_paddle(self, arr: Any) -> None:
        self.from_numpy(_each_array(lambda tensor: tensor.numpy(), arr))

    def from_torch(self, arr: Any) -> None:
        self.from_numpy(_each_array(lambda tensor: tensor.detach().cpu().numpy(), arr))

    def __iter__(self) -> Any:
        if now.staging:
            raise TaichiSyntaxError("a loop over a field or an ndarray cannot be unrolled: drop ti.static()")
        raise NotImplementedError("only a kernel can loop over a field or an ndarray: in Python, use its to_numpy()")


def _interop() -> Any:
    return importlib.import_module("tiercel.lang.interop")


def _each_array(function: Any, arrays: Any) -> Any:
    if isinstance(arrays, dict):
        return {name: _each_array(function, member) for name, member in arrays.items()}
    return function(arrays)


class Container(Exchange):
    _is_derivative = False
    """Whether it is the `grad` or the `dual` of another."""
    _bytes_copied = 0

    def __init__(self, leaf: Leaf, component: Index = ()) -> None:
        self._leaf, self._component = leaf, component
        self._element_shape = leaf.element_shape[len(component) :]
        self._opened: Cells | None = None
        self._direct = _NOTHING
        """A memoryview of the scalars, where an index into it means the same."""

    @property
    def dtype(self) -> DataType:
        return self._leaf.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._leaf.home().shape

    def _open(self) -> Cells:
        """Its cells. The first call freezes and allocates the tree."""
        if self._opened is None:
            cells = self._leaf.cells
            for allocation in cells.allocations:
                allocation.watchers.add(self)
            view = cells.view()
            if (
                isinstance(view, np.ndarray)
                and not self._element_shape
                and not any(cells.origin)
                and self.dtype is not f16
            ):
                self._direct = memoryview(component_of(view, self._component))
            self._opened = cells
        return self._opened

    def _touch(self, index: Index | None, *, written: bool, source: Container | None = None) -> Cells:
        """Its cells, for an access from Python."""
        if now.staging and (written or index is None):  # An element that Python holds may serve as a constant.
            raise TaichiSyntaxError(
                "only Python can read or write a field or an ndarray this way, so it would happen just once, while "
                "the kernel is compiled. Do it before or after the kernel, or loop over the elements"
            )
        for hook in tuple(host_hooks):
            hook(self, index, written, source)
        return self._opened or self._open()

    def _released(self) -> None:
        self._direct = _NOTHING

    def _in_kernel(self, key: Any) -> Any:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        if now.staging:
            return self._in_kernel(key)
        if not self._element_shape and not host_hooks:
            try:
                if key is None:
                    return self._direct[()]
                if (min(key) if key.__class__ is tuple else key) >= 0:
                    return self._direct[key]
            except _MISSES:
                pass
        try:
            index = host_index(self._opened or self._open(), key)
        except TaichiCompilationError as error:
            return self._window(key, error).read()
        if self._element_shape:
            return HostMatrix(self, index)
        return self._touch(index, written=False).get(index + self._component)

    def __setitem__(self, key: Any, value: Any) -> None:
        if now.staging:
            assign(self._in_kernel(key), load(value))
            return
        try:
            if not host_hooks and (key is None or (min(key) if key.__class__ is tuple else key) >= 0):
                self._direct[() if key is None else key] = value
                return
        except _MISSES:
            pass
        try:
            index = host_index(self._opened or self._open(), key)
        except TaichiCompilationError as error:
            self._window(key, error).write(value)
            return
        numbers, cells = self._numbers(value), self._touch(index, written=True)
        if len(self._element_shape) == 1 and (view := cells.view()) is not None:
            view[index] = numbers
        elif self._element_shape:
            cells.set_element(index, numbers)
        else:
            cells.set(index + self._component, numbers[0])

    def _window(self, key: Any, otherwise: Exception) -> Any:
        from tiercel.lang.slices import Window, is_slice

        if not is_slice(key):
            raise otherwise
        return Window(self, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return _interop().as_numpy(self, dtype, copy)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return _interop().to_dlpack(self, max_version, dl_device, copy)

    def __dlpack_device__(self) -> Any:
        return _interop().dlpack_device(self)

    def _numbers(self, value: Any) -> list[Any]:
        """The entries of an element that is set to `value`."""
        size = math.prod(self._element_shape)
        if isinstance(value, NUMBERS) or (not isinstance(value, Matrix) and getattr(value, "shape", None) == ()):
            return [cast_number(value, self.dtype)] * size
        entries = (value if isinstance(value, Matrix) else Matrix(value))._entries
        if len(entries) != size:
            raise TaichiTypeError(f"an element has {size} value(s), but {len(entries)} are given")
        return cast_numbers(entries, self.dtype)

    def fill(self, val: Any) -> None:
        """Sets every element to a scalar, or to a vector or a matrix of the elements' shape."""
        element = np.array(self._numbers(val), self.dtype.numpy)
        is_uniform = element.tobytes() == element[:1].tobytes() * len(element)
        self._touch(None, written=True).write(
            element[0, ...] if is_uniform else element.reshape(self._element_shape), self._component
        )

    def to_numpy(self, dtype: Any = None, keep_dims: bool = False, *, copy: bool = True) -> NDArray[Any]:
        """A copy, or a view. The axes of a matrix element come last; with `keep_dims`, a vector counts as a column."""
        dtype = getattr(dtype, "numpy", dtype)
        array: NDArray[Any] = self._read() if copy else self.__array__(dtype, copy=False)
        if keep_dims and len(self._element_shape) == 1:
            array = array[..., None]
        return array if dtype is None else array.astype(dtype, copy=False)

    def _read(self) -> NDArray[Any]:
        cells = self._touch(None, written=False)
        if self._bytes_copied > _COPIED_BEFORE_A_KERNEL:
            array = np.empty(self.shape + self._element_shape, self.dtype.numpy)
            if self._copied_by_a_kernel(array, inwards=False):
                return array
        array = cells.read(self._component)
        self._bytes_copied += array.nbytes
        return array

    def _copied_by_a_kernel(self, array: NDArray[Any], *, inwards: bool) -> bool:
        from tiercel.lang.bulk_copies import try_copy

        return try_copy(self, array, inwards=inwards)

    def from_numpy(self, arr: Any) -> None:
        self._assign(arr, None)

    def _assign(self, arr: Any, source: Container | None) -> None:
        if not isinstance(arr, np.ndarray | np.generic):
            raise TypeError(f"from_numpy() takes a NumPy array, not {described(arr)}")
        shape, given = self.shape, arr.shape
        wanted = shape + self._element_shape
        is_padded = self._element_shape and _squeezed(given[len(shape) :]) == _squeezed(self._element_shape)
        if given != wanted and not (is_padded and given[: len(shape)] == shape):
            raise ArrayMismatchError(f"an array of shape {wanted} is needed here, not one of shape {given}")
        cells, values = self._touch(None, written=True, source=source), np.asarray(arr).reshape(wanted)
        if self._bytes_copied <= _COPIED_BEFORE_A_KERNEL or not self._copied_by_a_kernel(values, inwards=True):
            cells.write(values, self._component)
            self._bytes_copied += values.nbytes

    def copy_from(self, other: Any) -> None:
        if not isinstance(other, Container):
            raise TypeError(f"copy_from() takes a field or an ndarray, not {described(other)}")
        view = other._touch(None, written=False).view()
        source = other.to_numpy() if view is None else component_of(view, other._component)
        if isinstance(source, RemoteArray) and source.shape == self.shape + self._element_shape:
            self._touch(None, written=True).write(cast(NDArray[Any], source), self._component)
        else:
            self._assign(np.asarray(source), other)

    def __str__(self) -> str:
        return repr(self) if now.staging or self._leaf.node is None else str(self.to_numpy())

    def __repr__(self) -> str:
        return str(_interop().represent(self))


class MatrixElements:
    _element_shape: tuple[int, ...]

    @property
    def n(self) -> int:
        return self._element_shape[0]

    @property
    def m(self) -> int:
        return (*self._element_shape, 1)[1]

    @property
    def ndim(self) -> int:
        return len(self._element_shape)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent != 1]
