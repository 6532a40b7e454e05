"""Runs Inductor with Tiercel as its code generator. Compilations that others start see no change."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch._inductor import config, list_mode_options
from torch._inductor.choices import InductorChoices
from torch._inductor.codegen import common
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.virtualized import V

from tiercel.pytorch.inductor.fallbacks import mark_fallbacks
from tiercel.pytorch.inductor.scheduling import Scheduling

_DEVICES = ("cpu", "cuda")
_SOURCES = ("ir", "numerics", "libdevice", "passes", "pytorch/inductor")

# Each of these would need a C++ compiler or Triton, or does a job that is done here.
_SETTINGS = {
    "benchmark_fusion": False,
    "combo_kernels": False,
    "compile_threads": 1,
    "cpp.fallback_scatter_reduce_sum": False,
    "cpp_wrapper": False,
    "loop_ordering_after_fusion": False,
    "loop_reindexing_after_fusion": False,
    "max_autotune": False,
    "max_autotune_gemm": False,
    "online_softmax": False,
    "split_reductions": False,
    "triton.cudagraphs": False,
}


@functools.cache
def _name() -> str:
    """Inductor's caches key on its settings, so the name that selects us changes with all that shapes our IR."""
    digest = hashlib.sha256()
    for folder in _SOURCES:
        for path in sorted((Path(__file__).parents[2] / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return f"tiercel-{digest.hexdigest()[:16]}"


class _Selector:
    """Inductor has one slot for each kind of device."""

    def __init__(self, device: str, other: Callable[[Any], Any]) -> None:
        self.setting, self.other = f"{device}_backend", other

    def __call__(self, scheduler: Any) -> Any:
        return (Scheduling if getattr(config, self.setting) == _name() else self.other)(scheduler)


def _register() -> None:
    common.init_backend_registration()
    for device in _DEVICES:
        slot = common.device_codegens[device]
        if not isinstance(slot.scheduling, _Selector):
            slot.scheduling = _Selector(device, slot.scheduling)


class _Choices(InductorChoices):  # type: ignore[misc]
    @staticmethod
    def reduction_split_factor(*_: Any, **__: Any) -> int:
        """Asked about scans, whatever `split_reductions` says."""
        return 1


def _compile_graph(module: Any, *args: Any, **keywords: Any) -> Any:
    """Called for the forward graph, and later for the backward one."""
    mark_fallbacks(module)
    with V.set_choices_handler(_Choices()):
        return compile_fx_inner(module, *args, **keywords)


def compile_module(module: Any, inputs: Sequence[Any], mode: str | None, options: Mapping[str, Any]) -> Any:
    _register()
    known = config.get_config_copy()
    asked = {name.replace("-", "_"): value for name, value in options.items()}
    for name in asked.keys() - known.keys():
        raise ValueError(f"`{name}` in torch.compile's options is not one of torch._inductor.list_options()")
    ours = {name: value for name, value in _SETTINGS.items() if name in known}
    settings = {**list_mode_options(mode or "default"), **asked, **ours, **{f"{x}_backend": _name() for x in _DEVICES}}
    return compile_fx(module, inputs, inner_compile=_compile_graph, config_patches=settings)
