"""A kernel compiled for one key."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.ir import Buffer, Kernel, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.excerpts import describe
from tiercel.runtime.parameters import Call, Inexpressible, Parameter, Slots, Translation
from tiercel.targets.device import Executable, Storage
from tiercel.targets.routes import Array, Dispatcher, Route

_MOST_ROUTES = 8


class Specialisation:
    """It keeps no field or template argument alive: when one of them goes, it calls `forget`."""

    def __init__(
        self, translation: Translation, compile: Callable[[Kernel], Executable], forget: Callable[[], object]
    ) -> None:
        kernel = translation.kernel
        self.name = kernel.name
        self.launches = 0
        self.arrays = translation.arrays
        writes = effects_of(kernel.body).writes if self.arrays else ()
        self.written = [k for k, buffer in enumerate(self.arrays) if buffer in writes]
        changes = (x for x in kernel.walk() if x.op is not ops.LOAD and isinstance(x.attr, Buffer))
        self._writes = {inst.attr: inst.position for inst in changes} if self.written else {}
        self.derivatives = [weakref.ref(x) for x in translation.fields.values() if getattr(x, "_is_derivative", False)]
        """The fields of that kind that it uses."""
        self._args = list(kernel.args)
        self._overlaps = kernel.arrays_overlap
        self._numbers, self._finish = translation.numbers, translation.finish
        self._forget = forget
        self._routes: dict[tuple[type, ...], Callable[[], None] | None] = {}
        """By the classes of the arguments, how to remove each route; None where there can be none."""

        this = weakref.ref(self)

        def gone(_: object) -> None:
            if alive := this():
                alive._released()

        self._anchors = [_weakly(anchor, gone) for anchor in translation.anchors]
        self._allocations = {memory: weakref.ref(x, gone) for memory, x in translation.allocations.items()}
        for allocation in translation.allocations.values():
            allocation.watchers.add(self)
        self._suppliers, self._is_native = translation.suppliers, translation.compile is None
        self._further = kernel.memories[len(self.arrays) :]
        self.executable = (translation.compile or compile)(kernel)

    def _released(self) -> None:
        for remove in filter(None, self._routes.values()):
            remove()
        self._forget()

    def operands(self, call: Call) -> tuple[list[Any], list[Storage]]:
        """What `executable.launch` takes."""
        arrays = call.arrays
        for k in self.written:
            if not arrays[k].flags.writeable:
                buffer = self.arrays[k]
                message = f"kernel `{self.name}` writes to `{buffer.name}`, but that array is read-only: pass a copy"
                raise TaichiRuntimeError(describe(message, self._writes.get(buffer)))
        memories = arrays + [self._storage(memory, call) for memory in self._further] if self._further else arrays
        return call.numbers + self._numbers, memories

    def launch(self, call: Call) -> Any:
        return self.value_of(self.executable.launch(*self.operands(call)))

    def value_of(self, results: Sequence[Any]) -> Any:
        if self._finish:
            return self._finish(results)
        return results[0] if results else None

    def _storage(self, memory: Any, call: Call | None) -> Storage:
        if memory in self._allocations:
            allocation = self._allocations[memory]()
            assert allocation is not None
            return allocation.storage
        assert call is not None
        return self._suppliers[memory](call)

    def add_route(
        self, dispatcher: Callable[[], Dispatcher | None], parameters: Sequence[Parameter], values: Sequence[Any]
    ) -> None:
        """Lets calls like this one bypass Python, if patterns can describe them."""
        classes = tuple(map(type, values))
        if classes in self._routes or len(self._routes) == _MOST_ROUTES:
            return
        self._routes[classes] = None
        if self._overlaps or self._numbers or self._suppliers or not self._is_native:
            return
        slots = Slots(iter(self._args), (Array(x, k in self.written) for k, x in enumerate(self.arrays)))
        try:
            patterns = [parameter.pattern(value, slots) for parameter, value in zip(parameters, values, strict=True)]
        except Inexpressible:
            return
        if native := dispatcher():
            fixed = {memory: self._storage(memory, None) for memory in self._further}
            self._routes[classes] = native.add(Route(self.executable, patterns, fixed, self._finish))


def _weakly(anchor: object, gone: Callable[[object], None]) -> object:
    try:
        return weakref.ref(anchor, gone)
    except TypeError:
        return anchor  # Kept alive, so that no other object takes its identity.
