"""Translates one kernel into its forms, and says where each of their inputs comes from."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tiercel.aot.backends import Backend
from tiercel.aot.format import DATA_TYPES, Form, Input, Kind, Meaning, Message, Parameter, Source
from tiercel.aot.messages import message_of
from tiercel.aot.signatures import example, with_format
from tiercel.errors import RecursionDepthError, TaichiCompilationError
from tiercel.ir import Site, Value, ops
from tiercel.lang.kernel import Kernel
from tiercel.layout.allocation import Allocation
from tiercel.runtime.parameters import Translation
from tiercel.runtime.program import compiling, program
from tiercel.targets.device import recursive_calls, too_deep
from tiercel.targets.interface import Interface

_MOST_FORMAT_COMBINATIONS = 64


class Export:
    """A kernel with a `Parameter` for each argument that is passed at launch, and a value for each template."""

    def __init__(
        self, kernel: Kernel, values: Sequence[Any], backend: Backend, region_of: Callable[[Allocation], int]
    ) -> None:
        self.kernel, self.name, self._values = kernel, kernel.definition.name, values
        self._backend, self._region_of = backend, region_of
        self.parameters = [x for x in values if isinstance(x, Parameter)]
        self.formats = {x.format for x in self.parameters if x.format}
        self._compiled: dict[tuple[int, ...], list[Form]] = {}

    def forms(self, formats: Iterable[int]) -> list[Form]:
        """A texture whose format is unknown may have any of these."""
        choices = [[x.format] if x.format or x.kind is not Kind.TEXTURE else sorted(formats) for x in self.parameters]
        if math.prod(map(len, choices)) > _MOST_FORMAT_COMBINATIONS:
            raise self._refusal("its textures may have too many combinations of formats: give each its `fmt`")
        combinations = list(itertools.product(*choices))
        has_arrays = any(x.kind in (Kind.NDARRAY, Kind.TEXTURE) for x in self.parameters)
        for chosen in combinations:
            if chosen not in self._compiled:
                self._compiled[chosen] = [self._form(chosen, x) for x in (False, True)[: 1 + has_arrays]]
        return [form for chosen in combinations for form in self._compiled[chosen]]

    def _refusal(self, reason: str) -> Exception:
        return TaichiCompilationError(f"kernel `{self.name}` cannot be exported, since {reason}")

    def _form(self, formats: Sequence[int], is_general: bool) -> Form:
        parameters = [
            with_format(x, format) if format else dataclasses.replace(x)
            for x, format in zip(self.parameters, formats, strict=True)
        ]
        examples = map(example, parameters)
        values = [next(examples) if isinstance(x, Parameter) else x for x in self._values]
        arrays = [x for x in parameters if x.kind in (Kind.NDARRAY, Kind.TEXTURE)]
        with compiling():
            overlap = is_general and len(arrays) > 1
            translation = self.kernel.launcher.translate(values, overlap=overlap, large_arrays=is_general)
            kernel = translation.kernel
            self._require_self_contained(translation, len(arrays))
            interface = Interface.of(kernel)
            for k, array in enumerate(arrays):
                array.written = k in interface.written
            inputs = [*self._numbers(translation, parameters)]
            inputs += [Input(Source.ADDRESS, parameters.index(array)) for array in arrays]
            further = kernel.memories[len(arrays) :]
            inputs += [Input(Source.REGION, self._region_of(translation.allocations[x])) for x in further]
            deep = Site(lambda: str(too_deep(self.name, recursive_calls(kernel))), RecursionDepthError)
            messages = [*self._messages(interface), message_of(deep, [])]
            results = [DATA_TYPES.index(type) for type in interface.results]
            form = Form(is_general, interface.draws, parameters, inputs, results, messages)
            options = dataclasses.replace(program().device.options, time_stage=None)
            self._backend.compile(kernel, form, options)
        return form

    def _require_self_contained(self, translation: Translation, arrays: int) -> None:
        if any(inst.op is ops.FOREIGN for inst in translation.kernel.walk()):
            raise self._refusal("it calls a C function by its address in this process")
        if translation.suppliers:
            raise self._refusal("it uses the `grad` of an array: pass that as an argument of its own")
        if len(translation.arrays) != arrays:
            raise self._refusal("it takes an ndarray as a template: annotate that with ti.types.ndarray()")
        if translation.compile:
            raise self._refusal("its fields are split over ranks")

    def _numbers(self, translation: Translation, parameters: Sequence[Parameter]) -> Iterator[Input]:
        """One for each argument of the IR."""
        sources: list[tuple[Source, int, int]] = []
        buffers = iter(translation.arrays)
        for k, parameter in enumerate(parameters):
            if parameter.kind in (Kind.SCALAR, Kind.MATRIX):
                sources += [(Source.NUMBER, k, entry) for entry in range(math.prod(parameter.element))]
                continue
            buffer = next(buffers)
            for source, sizes in ((Source.EXTENT, buffer.shape), (Source.STRIDE, buffer.strides)):
                sources += [(source, k, axis) for axis, size in enumerate(sizes) if isinstance(size, Value)]
        for origin, arg in zip(sources, translation.kernel.args, strict=True):
            yield Input(*origin, DATA_TYPES.index(arg.type))

    def _messages(self, interface: Interface) -> Iterator[Message]:
        for k, site in enumerate(interface.sites):
            if k in interface.details:
                yield message_of(site, [self._backend.sent_as(type) for type in interface.details[k]])
            else:
                yield Message(Meaning.OTHER, [], [])
