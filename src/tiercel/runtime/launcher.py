"""From a call in Python to a launch: binds the arguments, finds or compiles the code, and runs it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.ir import Kernel
from tiercel.locking import lock
from tiercel.runtime.overlap import any_overlap
from tiercel.runtime.parameters import Call, Parameter, Translation
from tiercel.runtime.program import Program, compiling, program
from tiercel.runtime.specialisation import Specialisation
from tiercel.targets.routes import Dispatcher

# A native route takes time to make, which a short program would not win back.
_LAUNCHES_BEFORE_ROUTES = 200
_LAUNCHES_FOR_A_ROUTE = 7


class Definition(Protocol):
    """A kernel as the user wrote it."""

    name: str

    def parameters(self) -> list[Parameter]: ...

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """A value for each parameter."""

    def translate(self, translation: Translation, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
        """Fills in the translation."""


class Launcher:
    """One kernel's compiled forms. `redirect` is told the function that calls should reach from now on."""

    def __init__(
        self,
        definition: Definition,
        redirect: Callable[[Callable[..., Any]], None] = lambda _: None,
        transform: Callable[[Translation], None] | None = None,
        differentiated: bool = False,
    ) -> None:
        self.definition = definition
        self.transform, self.differentiated = transform, differentiated
        self.compiled: dict[Hashable, Specialisation] = {}
        self.derived: dict[Hashable, Any] = {}
        """Launchers of the same source that autodiff has made."""
        self._redirect = redirect
        self._program: Program | None = None
        self._parameters: list[Parameter] = []
        self._dispatcher: Dispatcher | None = None
        self._routed = False

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        running = self._program or self._join()
        if kwargs or len(args) != len(self._parameters):
            args = self.definition.bind(args, kwargs)
            if self._routed and self._dispatcher:
                return self._dispatcher.call(*args)
        try:
            if not running.hooks:
                return self.launch(args)
            proceed = partial(self.launch, args)
            for hook in tuple(running.hooks):  # Another thread may remove its own meanwhile.
                proceed = partial(hook, self, args, proceed)
            return proceed()
        except (TaichiCompilationError, TaichiRuntimeError) as error:
            if running.config.print_full_traceback:
                raise
            raise error.with_traceback(None) from None

    def _join(self) -> Program:
        with lock:
            running = program()
            self._parameters = self.definition.parameters()
            running.launchers.add(self)
            self._program = running
        return running

    def resolve(self, values: Sequence[Any]) -> tuple[Specialisation, Call]:
        """The compiled kernel for a value of each parameter, and those values taken apart."""
        if self._program is None:
            self._join()
        call = Call()
        key: Hashable = tuple([x.take(value, call) for x, value in zip(self._parameters, values, strict=True)])
        found = self.compiled.get(key) or self._compile(key, values, overlap=False)
        if found.written and any_overlap(call.arrays, found.written):
            key = (key, "overlap")
            found = self.compiled.get(key) or self._compile(key, values, overlap=True)
        return found, call

    def launch(self, values: Sequence[Any]) -> Any:
        """Runs the kernel. No hook sees it."""
        running = self._program or self._join()
        found, call = self.resolve(values)
        result = found.launch(call)
        running.launches += 1
        if running.launches > _LAUNCHES_BEFORE_ROUTES and not running.hooks:
            found.launches += 1
            if found.launches % _LAUNCHES_FOR_A_ROUTE == 0:
                with lock:
                    found.add_route(self._make_dispatcher, self._parameters, values)
            if self._dispatcher and not self._routed:
                self._follow_routes()
        return result

    def _follow_routes(self) -> None:
        with lock:  # Another thread may be adding a hook, or ending the program.
            if self._dispatcher and self._program and not self._program.hooks:
                self._routed = True
                self._redirect(self._dispatcher.call)

    def translate(self, values: Sequence[Any], *, overlap: bool = False, large_arrays: bool = False) -> Translation:
        """Fresh IR for a call with these values."""
        with compiling():
            running, start = self._program or self._join(), perf_counter()
            config = running.config
            kernel = Kernel(self.definition.name, arrays_overlap=overlap, fast_math=config.fast_math)
            kernel.differentiated = self.differentiated
            translation = Translation(kernel, config, large_arrays)
            self.definition.translate(translation, self._parameters, values)
            if self.transform:
                self.transform(translation)
            running.timeline.stages.add(kernel.name, "frontend", start)
            return translation

    def _compile(self, key: Hashable, values: Sequence[Any], *, overlap: bool) -> Specialisation:
        with compiling():
            if key in self.compiled:
                return self.compiled[key]
            translation = self.translate(values, overlap=overlap)
            found = Specialisation(translation, program().device.compile, partial(self.compiled.pop, key, None))
            self.compiled[key] = found
            return found

    def _make_dispatcher(self) -> Dispatcher | None:
        self._dispatcher = self._dispatcher or program().device.dispatcher(self.call)
        return self._dispatcher

    def bypass_routes(self) -> None:
        """Sends calls down the ordinary path, until one of them finds no hook there."""
        if self._routed:
            self._routed = False
            self._redirect(self.call)

    def clear(self) -> None:
        self.bypass_routes()
        for found in list(self.compiled.values()):
            found._released()
        self._program = self._dispatcher = None
