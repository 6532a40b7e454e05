"""Helpers from inside Taichi that programs and libraries have come to rely on."""

from __future__ import annotations

import importlib.util
import operator
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

from tiercel.config import HOST, Arch, Config
from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import from_numpy, scalar_type
from tiercel.frontend.staging import now
from tiercel.ir import DataType
from tiercel.lang.array_arguments import ArrayArgument
from tiercel.runtime import log
from tiercel.runtime.backends import is_arch_supported
from tiercel.runtime.program import program

AnyArray = ArrayArgument
DataTypeCxx = DataType
GGUI_AVAILABLE = importlib.util.find_spec("tiercel.ui") is not None
cook_dtype = scalar_type
add, sub, mul, truediv, floordiv = operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv
mod, neg = operator.mod, operator.neg
trace, debug, info, warn, error, critical = (partial(log.log, level) for level in log.LEVELS)
with_cuda, with_metal, with_vulkan = (partial(is_arch_supported, x) for x in (Arch.cuda, Arch.metal, Arch.vulkan))


def current_cfg() -> Config:
    return program().config


def default_cfg() -> Config:
    return Config()


class _Runtime:
    @property
    def prog(self) -> _Runtime:
        return self

    @property
    def default_fp(self) -> Any:
        return current_cfg().default_fp

    @property
    def default_ip(self) -> Any:
        return current_cfg().default_ip

    @property
    def inside_kernel(self) -> bool:
        return inside_kernel()

    config = staticmethod(current_cfg)

    def sync(self) -> None:
        program().device.synchronize()

    def materialize(self) -> None:
        """Each field is allocated at its first use, so there is nothing to do."""

    def get_num_compiled_functions(self) -> int:
        return sum(len(launcher.compiled) for launcher in program().launchers)


def get_runtime() -> _Runtime:
    return _Runtime()


def inside_kernel() -> bool:
    return now.staging is not None


in_taichi_scope = inside_kernel


def in_python_scope() -> bool:
    return now.staging is None


def _unmarked(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


python_scope = taichi_scope = _unmarked


def host_arch() -> Arch:
    return HOST


def get_host_arch_list() -> list[Arch]:
    return [HOST]


def get_cuda_compute_capability() -> int:
    """Such as 86 for 8.6."""
    from tiercel.targets.cuda.driver import context

    major, minor = context(current_cfg().device_index).capability
    return 10 * major + minor


def arch_name(arch: Arch) -> str:
    return arch.name


def has_pytorch() -> bool:
    return importlib.util.find_spec("torch") is not None


def has_paddle() -> bool:
    """Programs ask this before they pass Paddle's tensors to a kernel, which Tiercel cannot take."""
    return False


def has_clangpp() -> bool:
    return shutil.which("clang++") is not None


def to_numpy_type(dtype: Any) -> Any:
    return scalar_type(dtype).numpy.type


def to_pytorch_type(dtype: Any) -> Any:
    import torch

    return getattr(torch, scalar_type(dtype).numpy.name)


def to_taichi_type(dtype: Any) -> DataType:
    if not str(dtype).startswith("torch."):
        return scalar_type(dtype)
    import torch

    found = from_numpy(torch.empty(0, dtype=dtype).numpy().dtype)
    if found is None:
        raise TaichiTypeError(f"kernels have no type like {dtype}")
    return found
