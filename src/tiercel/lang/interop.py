"""Fields and ndarrays as other libraries' arrays, and the reverse."""

from __future__ import annotations

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiercel.config import Arch
from tiercel.errors import ArrayMismatchError
from tiercel.frontend.annotations import from_numpy
from tiercel.frontend.staging import now
from tiercel.ir.types import i32
from tiercel.lang.container import Container
from tiercel.lang.creation import _block
from tiercel.lang.ndarray import MatrixNdarray, ScalarNdarray, VectorNdarray
from tiercel.lang.snode import checked_extents
from tiercel.layout.allocation import Allocation
from tiercel.layout.cells import component_of
from tiercel.layout.remote import RemoteArray
from tiercel.layout.tree import Leaf
from tiercel.runtime.program import program

_HOST, _CUDA = 1, 2  # DLPack's numbers for kinds of device.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}


def view_of(x: Container) -> Any:
    """Its own memory as one array, on the host or not; None if its cells do not form one."""
    view = x._touch(None, written=False).view()
    return None if view is None else component_of(view, x._component)


def _no_view(kind: type[Exception]) -> Exception:
    return kind(
        "there is no view of these cells: they are on a GPU, sparse, quantised, in blocks or placed one component "
        "at a time. Leave out copy=False"
    )


def as_numpy(x: Container, dtype: Any, copy: bool | None) -> Any:
    """`__array__`. A copy that stands in for a view is read-only, since a write to it would be lost."""
    view = view_of(x)
    if isinstance(view, np.ndarray) and not copy:
        array = view.astype(dtype or view.dtype, copy=False)
        if array is not view and copy is False:
            raise ValueError(f"there is no view of {x.dtype} as {np.dtype(dtype)}: leave out copy=False")
        return array
    if copy is False:
        raise _no_view(ValueError)
    array = Container.to_numpy(x, dtype)
    array.flags.writeable = bool(copy)
    return array


def dlpack_device(x: Container) -> tuple[int, int]:
    is_shared = program().config.arch is Arch.cuda and isinstance(view_of(x), RemoteArray)
    return (_CUDA, program().device.options.index) if is_shared else (_HOST, 0)


def to_dlpack(x: Container, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    view, device = view_of(x), dlpack_device(x)
    options = {"max_version": max_version} if max_version else {}
    wanted = device if dl_device is None else tuple(dl_device)
    if wanted[0] == _HOST:
        if copy is False and not isinstance(view, np.ndarray):
            raise _no_view(BufferError)
        return (view if isinstance(view, np.ndarray) and not copy else Container.to_numpy(x)).__dlpack__(**options)
    if wanted != device or copy:
        raise BufferError("a GPU's consumer can have only a view, on the same GPU: make the copy in that library")
    program().device.synchronize()
    return _capsule_on(device, view, options)


def _capsule_on(device: tuple[int, int], view: RemoteArray, options: dict[str, Any]) -> Any:
    """NumPy describes the memory, which it never reads, and keeps it alive. Only the device is then put right."""
    layout = {"shape": view.shape, "strides": view.strides, "typestr": view.dtype.str, "version": 3}
    holder = SimpleNamespace(owner=view, __array_interface__={"data": (view.address, not view.writeable), **layout})
    capsule = np.asarray(holder).__dlpack__(**options)
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    (ctypes.c_int32 * 2).from_address(pointer(capsule, name) + _DEVICE_OFFSETS[name])[:] = [*device]
    return capsule


def shared_tensors(x: Any, device: Any) -> Any:
    """One, or for structs one for each member."""
    if not isinstance(x, Container):
        return {name: shared_tensors(member, device) for name, member in x.field_dict.items()}
    if view_of(x) is None:
        raise _no_view(ValueError)
    tensor = sys.modules["torch"].from_dlpack(x)
    if tensor.to(device) is not tensor:
        raise ValueError(f"memory on {tensor.device} has no view on {device}: leave out copy=False")
    return tensor


def from_dlpack(array: Any, element_ndim: int = 0) -> Any:
    """An ndarray that shares a contiguous array's memory. The last `element_ndim` axes become those of its elements."""
    view: Any = program().device.adopt(array, "array")
    if view is None:
        view = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    dtype, rank = from_numpy(view.dtype), view.ndim - element_ndim
    if dtype is None or not view.flags.c_contiguous or not view.flags.aligned:
        raise ArrayMismatchError(
            f"an ndarray can share only contiguous, aligned memory of a type that kernels know, and this array of "
            f"{view.dtype} is not that: pass a copy, or pass it straight to the kernel"
        )
    if element_ndim not in (0, 1, 2) or rank < 0:
        raise ArrayMismatchError(
            f"`element_ndim` is 0, 1 or 2, and at most the array's {view.ndim}, not {element_ndim}"
        )
    leaf, node = (
        Leaf(dtype, view.shape[rank:]),
        _block(checked_extents(view.shape[:rank], i32.high), None, planar=False),
    )
    node.tree.allocate = lambda memory, _: Allocation(memory, view)
    leaf.place(node)
    return (ScalarNdarray, VectorNdarray, MatrixNdarray)[element_ndim](leaf)


def summary(x: Container) -> str:
    """It neither reads the cells nor freezes the tree."""
    leaf, name = x._leaf, getattr(x, "name", "")
    first = next(iter(leaf.parts.values()), leaf)
    element = f"{'x'.join(map(str, x._element_shape))} {x.dtype}".lstrip()
    facts = [f"{type(x).__name__}{name and f' `{name}`'} of {element}"]
    facts.append(f"shape {first.node.shape}" if first.node else "not placed")
    return ", ".join(facts + [f"offset {first.origin}"] * any(first.origin))


def represent(x: Container) -> str:
    """With some values, where they can be had for nothing."""
    is_live = x._opened and not now.staging and all(own._storage is not None for own in x._opened.allocations)
    view = x._opened.view() if x._opened and is_live else None
    if not isinstance(view, np.ndarray):
        return f"<ti.{summary(x)}>"
    return f"<ti.{summary(x)}:\n{np.array2string(component_of(view, x._component), threshold=100, edgeitems=2)}>"
