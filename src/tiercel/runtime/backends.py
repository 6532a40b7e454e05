"""Which target serves each arch. The CPU target is loaded at import; any other, when a program asks for it."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiercel.config import GPUS, HOST, Arch, Config, Extension
from tiercel.runtime import log
from tiercel.targets import cpu
from tiercel.targets.device import Device, DeviceOptions, Request


@dataclass(frozen=True)
class Backend:
    module: str
    device: str
    extensions: frozenset[Extension]

    def load(self) -> type[Device]:
        found: type[Device] = getattr(importlib.import_module(self.module), self.device)
        return found


_ON_HOST = frozenset(Extension) - {Extension.bls}
_ON_GPU = frozenset(Extension) - {Extension.extfunc}

BACKENDS: dict[Arch, Backend] = {
    HOST: Backend(cpu.__name__, "CpuDevice", _ON_HOST),
    Arch.interpreter: Backend("tiercel.targets.interpreter", "Interpreter", _ON_HOST),
    Arch.cuda: Backend("tiercel.targets.cuda", "CudaDevice", _ON_GPU),
    **{arch: Backend("tiercel.targets.webgpu", "WebGpuDevice", _ON_GPU) for arch in GPUS if arch is not Arch.cuda},
}


def _obstacle(arch: Arch, index: int = 0, *, is_one_of_many: bool = False) -> str | None:
    if os.environ.get(switch := f"TI_ENABLE_{arch.name.upper()}") == "0":
        return f"{switch} is 0"
    if arch not in BACKENDS:
        return "Tiercel has no target for it"
    return BACKENDS[arch].load().obstacle(Request(arch.name, index, is_one_of_many))


def is_arch_supported(arch: Arch) -> bool:
    return _obstacle(arch) is None


def is_extension_supported(arch: Arch, extension: Extension) -> bool:
    return arch in BACKENDS and extension in BACKENDS[arch].extensions


def choose_arch(wanted: Arch | Sequence[Arch], *, may_fall_back: bool, index: int = 0) -> Arch:
    archs: Sequence[Any] = wanted if isinstance(wanted, list | tuple) else [wanted]
    if not all(isinstance(arch, Arch) for arch in archs):
        raise TypeError(f"`arch` must be ti.cpu, ti.gpu or another arch, not {wanted!r}")
    obstacles = []
    for arch in archs:
        obstacles.append(_obstacle(arch, index, is_one_of_many=len(archs) > 1))
        if obstacles[-1] is None:
            return Arch(arch)
    missing = f"this machine has no usable {archs[0].name if len(archs) == 1 else 'GPU'} device"
    missing += "".join(f" ({obstacle})" for obstacle in obstacles[:1])
    if not may_fall_back:
        raise RuntimeError(f"{missing}: use arch=ti.cpu, or leave enable_fallback on")
    log.log(log.WARN, f"{missing}, so kernels run on the CPU")
    return HOST


def open_device(config: Config, time_stage: Callable[[str], None] | None = None) -> Device:
    shows = stage_printer(config)
    options = DeviceOptions(
        arch=config.arch.name,
        threads=config.cpu_max_num_threads,
        vector_width=config.cpu_vector_width,
        index=config.device_index,
        block_size=max(config.default_gpu_block_dim, 1),
        stack_bytes=config.cuda_stack_limit,
        synchronous=config.synchronous or config.debug,
        random_seed=config.random_seed,
        # Machine code from the cache would skip the stages that are to be shown.
        cache_folder=config.cache_folder if config.offline_cache and not shows else None,
        cache_bytes=config.offline_cache_max_size_of_files,
        verify=config.verify_ir,
        show_stage=shows,
        time_stage=time_stage,
    )
    return BACKENDS[config.arch].load()(options)


def stage_printer(config: Config) -> Callable[[str, Callable[[], str]], None] | None:
    wanted = {
        "frontend": config.print_ir or config.print_preprocessed_ir,
        "llvm": config.print_kernel_llvm_ir or config.print_kernel_llvm_ir_optimized,
        "assembly": config.print_kernel_asm or config.print_kernel_nvptx,
        "explain": config.print_explanation,
    }

    def show(stage: str, text: Callable[[], str]) -> None:
        if wanted.get(stage, config.print_ir):
            print(text() if stage == "explain" else f"--- {stage} ---\n{text()}")

    return show if any(wanted.values()) else None
