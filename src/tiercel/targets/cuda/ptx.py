"""LLVM's part: from its assembly to PTX."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from tiercel.targets.llvm.parsing import parsed

OLDEST_GPU = (7, 0)
"""The driver compiles PTX for any later GPU too, so one text serves them all."""
_TRIPLE = "nvptx64-nvidia-cuda"


@functools.cache
def _target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine("sm_{}{}".format(*OLDEST_GPU), "+ptx70", opt=2)


@contextmanager
def optimised(text: str, *, check: bool) -> Iterator[Any]:
    """Only tidies up: the driver has an optimising compiler of its own."""
    machine = _target_machine()
    with parsed(machine, _TRIPLE, text, check=check) as module:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        yield module


def emit(module: Any) -> str:
    ptx: str = _target_machine().emit_assembly(module)
    return ptx
