"""Pickles kernels and functions that another process cannot import: those of a script, a notebook or a function.

They go by value, with their source and with copies of the globals that they name, as Dask sends any function.
Fields among those are left to the caller's pickler, so that all who name one field still share it afterwards.
"""

from __future__ import annotations

import functools
import io
import pickle
import pkgutil
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import cloudpickle

from tiercel.frontend.functions import Body
from tiercel.lang.container import Stored
from tiercel.lang.func import Func
from tiercel.lang.kernel import Kernel, kernel
from tiercel.lang.struct import StructType, dataclass


def _is_importable(x: Any) -> bool:
    try:
        return x.__module__ != "__main__" and pkgutil.resolve_name(f"{x.__module__}:{x.__qualname__}") is x
    except (ImportError, AttributeError, ValueError):
        return False


def _body(x: Kernel | Func) -> Body:
    return x.definition.body if isinstance(x, Kernel) else x._body


def _rebuilt(decorate: Callable[[Any], Any], function: FunctionType, header: dict[str, Any], lines: list[str]) -> Any:
    for name, value in header.items():  # A function that is part of a cycle has not been given them yet.
        setattr(function, name, value)
    made = decorate(function)
    _body(made).source._lines = lines
    return made


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.shared: dict[int, tuple[int, Stored]] = {}

    def persistent_id(self, x: Any) -> int | None:
        return self.shared.setdefault(id(x), (len(self.shared), x))[0] if isinstance(x, Stored) else None

    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, Kernel | Func) and not _is_importable(x):
            function, header = _body(x).function, _body(x).header
            facts = {name: getattr(function, name) for name in ("__qualname__", "__defaults__", "__kwdefaults__")}
            annotations = zip([*header.names, "return"], [*header.annotations, header.result], strict=True)
            facts["__annotations__"] = dict(annotations)
            return _rebuilt, (kernel if isinstance(x, Kernel) else type(x), function, facts, _body(x).source._lines)
        if isinstance(x, StructType) and "__qualname__" in vars(x) and not _is_importable(x):
            return dataclass, (x._class.__bases__[0],)
        return super().reducer_override(x)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: Sequence[Stored]) -> None:
        super().__init__(io.BytesIO(data))
        self.shared = shared

    def persistent_load(self, number: int) -> Stored:
        return self.shared[number]


def _unpacked(data: bytes, *shared: Stored) -> Any:
    return _Unpickler(data, shared).load()


@functools.lru_cache(64)
def _unpacked_once(data: bytes) -> Any:
    """A worker is sent the same kernel with each task, and should compile it only for the first."""
    return _unpacked(data)


def reduced(x: Kernel | Func) -> Any:
    """What `__reduce__` gives."""
    return _body(x).function.__qualname__ if _is_importable(x) else by_value(x)


def by_value(x: Kernel | Func | StructType) -> Any:
    pickler = _Pickler(stream := io.BytesIO())
    pickler.dump(x)
    shared = [own for _, own in pickler.shared.values()]
    return _unpacked if shared else _unpacked_once, (stream.getvalue(), *shared)
