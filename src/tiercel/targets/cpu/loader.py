"""Maps object code into this process, and unmaps it again."""

from __future__ import annotations

import functools
import itertools
import sys
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from tiercel.targets.cpu.system import hold_over_forks

# LLVM keeps 10 kB for each library that it has unloaded, until the whole JIT goes with the last of its libraries.
_LIBRARIES_IN_A_JIT = 64
_numbers = itertools.count()
hold_over_forks(llvm.ffi.lib._lock._lock)


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    # JITLink keeps a library in one piece. The older linker maps each section by itself, and aborts if large arrays
    # lie between two; on Windows, where it is still needed, the large code model reaches any address.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


class Library:
    """Its code stays mapped for as long as it lives, and through the interpreter's exit."""

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> None:
        builder, number = llvm.JITLibraryBuilder().add_object_img(code).add_current_process(), next(_numbers)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        jit = _jit(number // _LIBRARIES_IN_A_JIT)
        self._tracker = builder.link(jit, f"tiercel{number}")
        self._unload = weakref.finalize(self, _unload, self._tracker, jit)
        self._unload.atexit = False

    def __getitem__(self, export: str) -> int:
        address: int = self._tracker[export]
        return address

    def keep_for_ever(self) -> None:
        self._unload.detach()
        self._tracker.detach()


def _unload(tracker: Any, jit: Any) -> None:
    """Takes the JIT only to keep it until now."""
    tracker.close()
