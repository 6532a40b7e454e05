"""Turns the IR in a compiled module into a function of numbers and addresses, on devices that no `ti.init` touches."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.runtime.cache_dir_utils import cache_dir

import tiercel.libdevice.catalogue  # noqa: F401  (defines ops that the IR may name)
from tiercel.config import read_options
from tiercel.ir import Kernel
from tiercel.ir.text import parse
from tiercel.pytorch.inductor.failures import Failure
from tiercel.runtime.backends import stage_printer
from tiercel.targets.cpu import CpuDevice, abi, system
from tiercel.targets.cpu.device import CpuExecutable
from tiercel.targets.device import DeviceOptions
from tiercel.targets.routes import Address, Pattern, Route, Scalar


def is_gpu(device: Any) -> bool:
    return bool(device.type == "cuda")


def load(name: str, device: str, failures: Sequence[Failure], text: str) -> Callable[..., None]:
    """The function takes the kernel's arguments, then the address of each memory."""
    kernel = parse(text)
    kernel.name, kernel.sites = name, [failure.site() for failure in failures]
    where = torch.device(device)
    return _on_gpu(kernel, where) if is_gpu(where) else _on_cpu(kernel)


def _options(**particular: Any) -> DeviceOptions:
    """The environment's `TI_PRINT_*` and `TI_VERIFY_IR` apply. Machine code is kept with Inductor's own caches."""
    environment = read_options({})
    folder = None if config.force_disable_caches else Path(cache_dir(), "tiercel")
    shows = stage_printer(environment)
    return DeviceOptions(cache_folder=folder, verify=environment.verify_ir, show_stage=shows, **particular)


def _on_cpu(kernel: Kernel) -> Callable[..., None]:
    library = ctypes.CDLL(torch._C.__file__)
    shares_threads = torch.backends.openmp.is_available() and system.openmp_team(library)
    threads = (
        {"openmp": library, "threads": abi.MOST_THREADS} if shares_threads else {"threads": torch.get_num_threads()}
    )
    device = CpuDevice(_options(**threads))
    count = len(kernel.args)
    patterns: list[Pattern] = [*map(Scalar, kernel.args), *map(Address, kernel.memories)]
    executable = device.compile(kernel)
    assert isinstance(executable, CpuExecutable)

    def slowly(*values: Any) -> None:
        executable.launch_at(values[:count], values[count:])

    dispatcher = device.dispatcher(slowly)
    dispatcher.add(Route(executable, patterns, {}))
    return dispatcher.call


@functools.cache
def _gpu(options: DeviceOptions) -> Any:
    from tiercel.targets.cuda import CudaDevice

    return CudaDevice(options)


def current_stream(where: Any) -> int:
    return int(torch.cuda.current_stream(where).cuda_stream)


def _on_gpu(kernel: Kernel, where: Any) -> Callable[..., None]:
    from tiercel.targets.cuda.foreign import memory_on

    device, count, may_fail = _gpu(_options(index=where.index or 0)), len(kernel.args), bool(kernel.sites)
    executable = device.compile(kernel)

    def launch(*values: Any) -> None:
        memory = memory_on(device, None, current_stream(where))
        executable.launch(values[:count], [SimpleNamespace(base=memory, address=x) for x in values[count:]])
        if may_fail:  # PyTorch's own waits would never hear of it.
            device.synchronize()

    return launch
