"""What a tape and forward mode share: standing in for launches, and hearing of accesses from Python."""

from __future__ import annotations

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tiercel.ad.clearing import Claims
from tiercel.errors import TaichiRuntimeError
from tiercel.frontend.annotations import Template
from tiercel.frontend.builtins import static
from tiercel.ir.types import i32
from tiercel.lang.array_arguments import as_array, is_tensor
from tiercel.lang.derivatives import derivative_of, following
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import grouped
from tiercel.lang.matrix import Vector
from tiercel.lang.matrix_types import VectorType
from tiercel.layout.cells import Index
from tiercel.layout.sparse.placement import stores
from tiercel.layout.tree import MAX_AXES
from tiercel.runtime.interrupts import to_the_end
from tiercel.runtime.launcher import Launcher
from tiercel.runtime.program import host_hooks, program
from tiercel.runtime.specialisation import Specialisation

if TYPE_CHECKING:
    Static = Any
    Position = Any
else:
    Static, Position = Template, VectorType(MAX_AXES, i32)


class _Current(threading.local):
    watcher: Watcher | None = None


current = _Current()


@contextmanager
def following_role(role: str | None) -> Iterator[None]:
    before, following.role = following.role, role
    try:
        yield
    finally:
        following.role = before


class Watcher(ABC):
    role: str

    def __init__(self, clear_gradients: bool) -> None:
        self.clear_gradients = clear_gradients
        self.claims = Claims()
        self._met: dict[int, Any] = {}
        self._launched = False
        self._just_read: tuple[Any, Index | None] | None = None

    def require_unwatched(self) -> None:
        if current.watcher is not None:
            raise TaichiRuntimeError(
                "a Tape or a FwdMode cannot stand inside another. For second derivatives, use "
                "ti.ad.hessian_vector_product()"
            )

    def start(self) -> None:
        self._program, self._role_before = program(), following.role
        try:
            current.watcher, following.role = self, self.role
            host_hooks.append(self._hear)
            self._program.intercept(self._intercept)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        to_the_end(self._unhook)

    def _unhook(self) -> None:
        current.watcher, following.role = None, self._role_before
        if self._hear in host_hooks:
            host_hooks.remove(self._hear)
        if self._intercept in self._program.hooks:
            self._program.hooks.remove(self._intercept)

    def meet_kernel(self, kernel: Specialisation) -> None:
        if id(kernel) not in self._met:
            self._met[id(kernel)] = kernel
            self.claims.claim(x for reference in kernel.derivatives if (x := reference()) is not None)

    def meet(self, arrays: Iterable[Any]) -> None:
        """There is no list of all ndarrays and tensors, so each has its derivative cleared when it first comes up."""
        for array in arrays:
            if id(array) not in self._met and (derivative := derivative_of(array, self.role)) is not None:
                self._met[id(array)] = array
                if self.clear_gradients:
                    assign(derivative, 0)

    @abstractmethod
    def launch(self, launcher: Launcher, values: Sequence[Any]) -> Any: ...

    @abstractmethod
    @contextmanager
    def opaque(self, backward: Callable[[], None] | None) -> Iterator[None]:
        """What runs in here is not differentiated. In reverse, `backward` stands for it."""
        yield

    def before_write(self, container: Any, index: Index | None) -> None:  # noqa: B027
        """Python is about to write to a field or an ndarray."""

    def after_cut(self, container: Any, index: Index) -> None:  # noqa: B027
        """Python is about to put a new input in an element."""

    def _intercept(self, launcher: Launcher, values: tuple[Any, ...], proceed: Callable[[], Any]) -> Any:
        if current.watcher is not self:
            return proceed()
        self._launched, self._just_read = True, None
        return self.launch(launcher, values)

    def _hear(self, container: Any, index: Index | None, written: bool, source: Any) -> None:
        if current.watcher is not self or container._is_derivative:
            return
        element = None if index is None else index[: len(container.shape)]
        if not written:
            self._just_read = container, element
            return
        if self._launched and index is not None and container._open().buffers[0].memory in stores:
            _touch_element(container, *_locate(container, index), True)  # Activation is recorded only in a kernel.
        if derivative_of(container, self.role) is not None:
            if source is not None and derivative_of(source, self.role) is not None:
                shift = [x - y for x, y in zip(source._open().origin, container._open().origin, strict=True)]
                _copy(container, source, tuple(shift))
            elif (
                self._launched and self._just_read and self._just_read[0] is container and self._just_read[1] == element
            ):
                warnings.warn(
                    "arithmetic in Python is not differentiated, so this change counts as adding a constant. "
                    "Make it in a kernel",
                    RuntimeWarning,
                    stacklevel=4,
                )
            elif self._launched:
                self._cut(container, index)
        self.before_write(container, element)

    def _cut(self, container: Any, index: Index | None) -> None:
        """A value from Python does not depend on the one that it replaces. A kernel's store says just that."""
        if index is None:
            _clear(container)
            return
        _touch_element(container, *_locate(container, index), False)
        self.after_cut(container, index)


@kernel
def _copy(target: Static, source: Static, shift: Static) -> None:
    for index in grouped(target):
        if static(any(shift)):
            target[index] = source[index + Vector(shift)]
        else:
            target[index] = source[index]


@kernel
def _clear(target: Static) -> None:
    target.fill(0)


def _locate(container: Any, index: Index) -> tuple[list[int], int, Index]:
    rank = len(container.shape)
    position = [k + low for k, low in zip(index, container._open().origin, strict=False)]
    return position + [0] * (MAX_AXES - rank), rank, index[rank:]


@kernel
def _touch_element(target: Static, position: Position, rank: Static, component: Static, keep: Static) -> None:
    index = tuple([position[k] for k in static(range(rank))])
    if static(keep):
        target[index] += 0
    elif static(component):
        target[index][component] = 0
    else:
        target[index] = 0


def values_of(array: Any) -> Any:
    """A copy of a field, an ndarray or a tensor, as a NumPy array."""
    return as_array(array, "tensor").copy() if is_tensor(array) else array.to_numpy()


def assign(array: Any, values: Any) -> None:
    """Sets every element to a number, or all to a NumPy array."""
    if is_tensor(array):
        as_array(array, "tensor")[...] = values
    elif isinstance(values, int | float):
        array.fill(values)
    else:
        array.from_numpy(values)
