"""`ti.aot.Module`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tiercel.aot import format
from tiercel.aot.backends import backend_for
from tiercel.aot.capabilities import lowest_level
from tiercel.aot.format import Contents, Entry, Launch, Region
from tiercel.aot.forms import Export
from tiercel.aot.signatures import parameter_of
from tiercel.config import Arch, suggestion
from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.graph import Arg, Graph, unbound
from tiercel.lang.arguments import TemplateParameter
from tiercel.lang.field import PlainField
from tiercel.lang.kernel import Kernel
from tiercel.layout.allocation import Allocation
from tiercel.layout.cells import DenseCells
from tiercel.numerics.random import first_seed
from tiercel.runtime.program import program
from tiercel.types.formats import Format

FilePath = str | os.PathLike[str]


class Module:
    """Collects kernels and graphs, compiled for `arch` or else for that of `ti.init`, and saves them.

    Their fields go with them, and are zero when the module is loaded.
    """

    def __init__(self, arch: Arch | None = None, caps: Iterable[str] | None = None) -> None:
        config = program().config
        self._backend = backend_for(arch or config.arch, lowest_level(caps or ()))
        self._seed = first_seed(config.random_seed)
        self._exports: list[Export] = []
        self._entries: dict[tuple[str, bool], Entry] = {}
        self._regions: dict[Allocation, tuple[int, Region]] = {}
        self._fields: dict[str, Any] = {}
        self._views: list[format.Field] = []

    def add_field(self, name: str, field: Any) -> None:
        """Names a field, for the keys of `add_kernel_template` and for the `fields` of a module that Python loads."""
        if name in self._fields:
            raise TaichiRuntimeError(f"the module has a field named `{name}` already: choose another name")
        self._fields[name] = field
        cells = field._open() if isinstance(field, PlainField) else None
        if isinstance(cells, DenseCells) and cells.digits is None:
            buffer: Any = cells.buffer
            where = self._region_of(cells.allocations[0]), format.DATA_TYPES.index(buffer.type), buffer.offset
            self._views.append(format.Field(name, *where, list(buffer.shape), list(buffer.strides)))

    def add_kernel(
        self, kernel_fn: Any, template_args: Mapping[str, Any] | None = None, name: str | None = None
    ) -> None:
        """`template_args` gives each template's value, and may give an example or a type for an array or a texture."""
        kernel, bound = unbound(kernel_fn)
        names, given = kernel.definition.body.header.names, dict(template_args or {})
        for stray in given.keys() - set(names):
            raise TaichiCompilationError(f"`{kernel.definition.name}` has no `{stray}`.{suggestion(stray, names)}")
        name = self._unused(name or kernel.definition.name, is_graph=False)
        export = self._export(kernel, dict(zip(names, bound, strict=False)) | given)
        arguments = [x.name for x in export.parameters]
        launch = Launch(len(self._exports), list(range(len(arguments))))
        self._exports.append(export)
        self._entries[name, False] = Entry(name, False, arguments, [launch], [0])

    @contextmanager
    def add_kernel_template(self, kernel_fn: Any) -> Iterator[KernelTemplate]:
        yield KernelTemplate(kernel_fn, self)

    def add_graph(self, name: str, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"add_graph() takes what GraphBuilder.compile() gives, not a {type(graph).__name__}")
        name, arguments = self._unused(name, is_graph=True), list(graph.args)
        exports: list[Export] = []
        launches: list[Launch] = []
        for kernel, values in graph.launches:
            exports.append(self._export(kernel, dict(zip(kernel.definition.body.header.names, values, strict=True))))
            passed = [arguments.index(x.name) for x in values if isinstance(x, Arg)]
            launches.append(Launch(len(self._exports) + len(launches), passed))
        self._exports += exports
        self._entries[name, True] = Entry(name, True, arguments, launches, list(graph.order))

    def _unused(self, name: str, *, is_graph: bool) -> str:
        if (name, is_graph) in self._entries:
            raise TaichiRuntimeError(f"the module has something named `{name}` already: give another `name`")
        return name

    def _export(self, kernel: Kernel, given: Mapping[str, Any]) -> Export:
        definition, values = kernel.definition, []
        for name, annotation in zip(definition.body.header.names, definition.annotations, strict=True):
            if not TemplateParameter.accepts(annotation):
                values.append(parameter_of(definition.name, name, annotation, given.get(name)))
            elif name in given and not isinstance(given[name], Arg):
                values.append(given[name])
            else:
                raise TaichiCompilationError(
                    f"the template `{name}` of `{definition.name}` needs its value now: give it in template_args"
                )
        export = Export(kernel, values, self._backend, self._region_of)
        export.forms(self._texture_formats(export))  # Globals are read now, and errors come from this call.
        return export

    def _texture_formats(self, *others: Export) -> set[int]:
        """In the C API, only a kernel can put texels in a texture, and such a kernel names its format."""
        return {Format["rgba8"].value}.union(*(x.formats for x in (*self._exports, *others)))

    def _region_of(self, allocation: Allocation) -> int:
        if allocation not in self._regions:
            contents = np.asarray(allocation.storage).tobytes() if allocation.is_table else b""
            self._regions[allocation] = len(self._regions), Region(allocation.storage.nbytes, contents)
        return self._regions[allocation][0]

    def to_bytes(self) -> bytes:
        """What `archive` writes."""
        backend, formats = self._backend, self._texture_formats()
        kernels = [format.Kernel(export.name, export.forms(formats)) for export in self._exports]
        libraries = backend.libraries([form for kernel in kernels for form in kernel.forms])
        regions, entries = [region for _, region in self._regions.values()], list(self._entries.values())
        contents = Contents(
            backend.target, backend.system, self._seed, regions, self._views, libraries, kernels, entries
        )
        return format.encode(contents)

    def archive(self, filepath: FilePath) -> None:
        """Writes the module as one file, whose name usually ends in `.tcm`."""
        Path(filepath).write_bytes(self.to_bytes())

    def save(self, filepath: FilePath) -> None:
        """Writes the module into a folder."""
        Path(filepath).mkdir(parents=True, exist_ok=True)
        self.archive(Path(filepath, format.FILE_IN_A_FOLDER))


class KernelTemplate:
    def __init__(self, kernel: Any, module: Module) -> None:
        self._kernel, self._module = kernel, module

    def instantiate(self, **templates: Any) -> None:
        """Adds the kernel under a name such as `fill|x=density,n=3,`. A field must have been given to `add_field`."""
        key = "".join(f"{name}={self._shown(name, value)}," for name, value in templates.items())
        self._module.add_kernel(self._kernel, templates, f"{self._kernel.definition.name}|{key}")

    def _shown(self, name: str, value: Any) -> object:
        known = [each for each, field in self._module._fields.items() if field is value]
        if not known and not isinstance(value, int | float):
            raise TaichiRuntimeError(f"`{name}` must be a number, or a field that add_field() has named")
        return known[0] if known else value


marked: list[Sequence[Any]] = []
"""The arguments of `add_kernel` for each kernel that `tiercel export` is to put in its module."""


def export_as(name: str, *, template_types: Mapping[str, Any] | None = None) -> Callable[[Any], Any]:
    """Marks a kernel for `tiercel export`. `template_types` is as the `template_args` of `Module.add_kernel`."""

    def mark(kernel: Any) -> Any:
        unbound(kernel)
        marked.append((kernel, template_types, name))
        return kernel

    return mark


def export(kernel: Any) -> Any:
    """Marks a kernel for `tiercel export`, under its own name."""
    return export_as(unbound(kernel)[0].definition.name)(kernel)
