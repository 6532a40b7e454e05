"""Kernels of Tiercel's own, which run on the CPU beside the user's program and leave no trace in it.

They have their own device and options. So they outlive `ti.init`, ignore its arch, default types and `debug`, draw
no random seed, and are seen by no tape or profiler. They take NumPy arrays, and must name their types in full:
`int` and `float` stand for the user's defaults.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from tiercel.config import Config
from tiercel.frontend.staging import staged
from tiercel.ir import Kernel
from tiercel.ir.types import f32, i32
from tiercel.lang.kernel import Definition
from tiercel.locking import lock
from tiercel.runtime.parameters import Call, Translation
from tiercel.runtime.program import running_config
from tiercel.runtime.specialisation import Specialisation
from tiercel.targets.cpu import CpuDevice
from tiercel.targets.device import DeviceOptions

_CONFIG = Config(default_fp=f32, default_ip=i32)


@cache
def device(vector_width: int = 0) -> CpuDevice:
    """It keeps to the user's wishes about threads and the cache on disk, as they are when it is first needed."""
    wishes = running_config()
    folder = wishes.cache_folder if wishes.offline_cache else None
    threads, limit = wishes.cpu_max_num_threads, wishes.offline_cache_max_size_of_files
    return CpuDevice(DeviceOptions(threads=threads, vector_width=vector_width, cache_folder=folder, cache_bytes=limit))


class HostKernel:
    """A decorator, like `ti.kernel`. An array that the kernel writes must overlap no other."""

    vector_width = 0

    def __init__(self, function: Callable[..., Any]) -> None:
        self._definition = Definition(function)
        self._parameters = self._definition.parameters()
        self._compiled: dict[Hashable, Specialisation] = {}

    def __call__(self, *values: Any) -> Any:
        call = Call()
        key = tuple([x.take(value, call) for x, value in zip(self._parameters, values, strict=True)])
        if key not in self._compiled:
            with lock:
                self._compiled[key] = Specialisation(
                    self._translate(values), device(self.vector_width).compile, lambda: None
                )
        return self._compiled[key].launch(call)

    def _translate(self, values: tuple[Any, ...]) -> Translation:
        translation = Translation(Kernel(self._definition.name, fast_math=True), _CONFIG)
        with staged(translation):
            seen = [x.declare(value, translation) for x, value in zip(self._parameters, values, strict=True)]
            self._definition.body.run_strictly(seen, "it is an argument of the kernel")
        return translation


class ScalarHostKernel(HostKernel):
    """For a parallel loop with one long iteration a thread: across SIMD lanes, they would all land on one."""

    vector_width = 1
