"""Runs a saved module from Python."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tiercel.aot import format
from tiercel.aot.backends import SYSTEMS, plan_of
from tiercel.aot.format import DATA_TYPES, Entry, Form, Kind, ModuleError, Parameter, Source, System, Target
from tiercel.aot.messages import site_of
from tiercel.config import suggestion
from tiercel.errors import ArrayMismatchError, TaichiRuntimeError, TaichiRuntimeTypeError
from tiercel.ir import Buffer, Memory, Space
from tiercel.lang.arguments import MatrixParameter, ScalarParameter
from tiercel.lang.array_arguments import as_array, is_ordinary
from tiercel.lang.matrix_types import element_type
from tiercel.layout.remote import view_of
from tiercel.runtime.overlap import any_overlap
from tiercel.runtime.parameters import Call
from tiercel.runtime.program import program
from tiercel.targets.cpu.exported import ExportedLibrary
from tiercel.targets.cpu.machine import host_machine, portable_machines
from tiercel.targets.device import Storage
from tiercel.targets.interface import Interface
from tiercel.textures import Texture

Run = Callable[[Sequence[Any], Sequence[Storage]], Sequence[Any]]


def load(source: str | os.PathLike[str] | bytes) -> LoadedModule:
    """Takes a file, a folder or a module's bytes. A module is a program: load only one that you trust."""
    if isinstance(source, bytes):
        return LoadedModule(format.decode(source, "this"))
    path = Path(source, format.FILE_IN_A_FOLDER) if os.path.isdir(source) else Path(source)
    return LoadedModule(format.decode(path.read_bytes(), str(path)))


class LoadedModule:
    def __init__(self, contents: format.Contents) -> None:
        self._contents, self._device = contents, program().device
        system, arch = SYSTEMS.get(sys.platform), program().config.arch.name
        if contents.target.name.lower() != arch or contents.system not in (System.ANY, system):
            raise ModuleError(
                f"this module is for ti.{contents.target.name.lower()} on {contents.system.name.lower()} systems, but "
                f"the program runs ti.{arch} on {sys.platform}: give ti.init() that arch, or export it again here"
            )
        self._regions = [self._device.allocate(region.size) for region in contents.regions]
        for storage, region in zip(self._regions, contents.regions, strict=True):
            storage[: len(region.contents)] = np.frombuffer(region.contents, np.uint8)
        self.fields = {field.name: self._view(field) for field in contents.fields}
        """Each dense field that `add_field` named, as an array that shares its memory."""
        self._runs: dict[int, Run] = {}
        if contents.target is not Target.CUDA:
            self._library = ExportedLibrary(self._device, _best_library(contents), contents.seed)

    def _view(self, field: format.Field) -> Storage:
        layout = tuple(field.shape), tuple(field.strides), field.offset
        return view_of(self._regions[field.region], Buffer(Memory(Space.FIELD), DATA_TYPES[field.type], *layout))

    def get_kernel(self, name: str) -> Callable[..., Any]:
        """It takes the arguments that are not templates. It gives a number, or a flat tuple of them."""
        entry = self._entry(name, is_graph=False)

        def kernel(*values: Any) -> Any:
            if len(values) != len(entry.arguments):
                raise TaichiRuntimeTypeError(f"`{name}` takes ({', '.join(entry.arguments)}), not {len(values)} values")
            results = self._bind(entry.launches[0], values)()
            return tuple(results) if len(results) > 1 else results[0] if results else None

        return kernel

    def get_compute_graph(self, name: str) -> LoadedGraph:
        return LoadedGraph(self, self._entry(name, is_graph=True))

    def _entry(self, name: str, *, is_graph: bool) -> Entry:
        entries = {x.name: x for x in self._contents.entries if x.is_graph == is_graph}
        if name not in entries:
            raise KeyError(f"the module has no {'graph' if is_graph else 'kernel'} {name}.{suggestion(name, entries)}")
        return entries[name]

    def _bind(self, launch: format.Launch, arguments: Sequence[Any]) -> Callable[[], Sequence[Any]]:
        kernel, values = self._contents.kernels[launch.kernel], [arguments[k] for k in launch.arguments]
        formats = [x.fmt.value if isinstance(x, Texture) else 0 for x in values]
        forms = [form for form in kernel.forms if [x.format for x in form.parameters] == formats]
        if not forms:
            raise TaichiRuntimeTypeError(f"`{kernel.name}` was not exported for these textures, or takes none there")
        parameters = forms[0].parameters
        taken = list(map(_take, parameters, values))
        pairs = [(x, array) for x, array in zip(parameters, taken, strict=True) if not isinstance(array, list)]
        arrays, written = [array for _, array in pairs], [k for k, (x, _) in enumerate(pairs) if x.written]
        form = forms[not all(map(is_ordinary, arrays)) or any_overlap(arrays, written)]
        readers: dict[Source, Callable[[int, int], Any]] = {
            Source.NUMBER: lambda k, entry: taken[k][entry],
            Source.EXTENT: lambda k, axis: taken[k].shape[axis],
            Source.STRIDE: lambda k, axis: taken[k].strides[axis],
            Source.ADDRESS: lambda k, _: taken[k],
            Source.REGION: lambda k, _: self._regions[k],
        }
        inputs = [readers[x.source](x.owner, x.part) for x in form.inputs]
        count = sum(x.source < Source.ADDRESS for x in form.inputs)
        if id(form) not in self._runs:
            self._runs[id(form)] = self._load(kernel.name, form)
        return partial(self._runs[id(form)], inputs[:count], inputs[count:])

    def _load(self, name: str, form: Form) -> Run:
        memories = [x for x in form.inputs if x.source >= Source.ADDRESS]
        interface = Interface(
            name,
            [DATA_TYPES[x.type] for x in form.inputs if x.source < Source.ADDRESS],
            len(memories),
            [DATA_TYPES[type] for type in form.results],
            {k for k, x in enumerate(memories) if x.source is Source.REGION or form.parameters[x.owner].written},
            form.draws,
            list(map(site_of, form.messages)),
            {k: [DATA_TYPES[type] for type in message.types] for k, message in enumerate(form.messages)},
        )
        if self._contents.target is not Target.CUDA:
            return self._library.function(form.code, interface, form.stack_bytes, form.workspace_bytes)
        device: Any = self._device
        executable = device.executable_type(device, interface)
        executable.load(plan_of(form))
        run: Run = executable.launch
        return run


class LoadedGraph:
    def __init__(self, module: LoadedModule, entry: Entry) -> None:
        self._module, self._entry = module, entry

    def run(self, args: Mapping[str, Any]) -> None:
        for name in self._entry.arguments:
            if name not in args:
                raise TaichiRuntimeError(f"the graph needs a value for `{name}`")
        values = [args[name] for name in self._entry.arguments]
        launches = [self._module._bind(launch, values) for launch in self._entry.launches]
        for k in self._entry.order:
            launches[k]()


def _best_library(contents: format.Contents) -> bytes:
    host = host_machine()
    runs = [level for level, machine in portable_machines(host.triple).items() if host.covers(machine)]
    usable = {library.level: library.code for library in contents.libraries if library.level in runs}
    if not usable:
        raise ModuleError("this module needs a later processor: export it again, with lower `caps`")
    return usable[max(usable)]


def _take(parameter: Parameter, value: Any) -> Any:
    """A list of numbers, or an array."""
    name, type, element = parameter.name, DATA_TYPES[parameter.type], tuple(parameter.element)
    if parameter.kind in (Kind.SCALAR, Kind.MATRIX):
        call, annotation = Call(), element_type(type, element)
        (MatrixParameter if element else ScalarParameter)(name, annotation).take(value, call)
        return call.numbers
    array = as_array(value._words if parameter.kind is Kind.TEXTURE else value, name)
    if (array.dtype, array.ndim - len(element), array.shape[parameter.rank :]) != (type.numpy, parameter.rank, element):
        raise ArrayMismatchError(
            f"`{name}` takes elements of {element_type(type, element)}, with ndim={parameter.rank}"
        )
    if not (array.flags.c_contiguous and array.flags.aligned) or max(array.shape, default=0) >= 2**31:
        raise ArrayMismatchError(f"`{name}` must be contiguous, with axes shorter than 2**31: pass a copy")
    if parameter.written and not array.flags.writeable:
        raise TaichiRuntimeError(f"the kernel writes to `{name}`, but that array is read-only: pass a copy")
    return array
