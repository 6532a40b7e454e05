"""What all kernels of a process share: the launch lock, the pool's threads, and the way back into Python."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tiercel.errors import TaichiRuntimeError
from tiercel.targets.cpu import abi, machine, stack, system
from tiercel.targets.cpu.abi import Frame, Shared
from tiercel.targets.cpu.host import WORD, PythonHost, c_api_address, keep_past_exit, python_function
from tiercel.targets.cpu.loader import Library
from tiercel.targets.device import failure_at, print_site
from tiercel.targets.interface import Interface
from tiercel.targets.llvm.disk_cache import DiskCache

if TYPE_CHECKING:
    from tiercel.targets.cpu.native import NativeFunction


def hear(interface: Interface, site: int, details: int) -> BaseException | None:
    """Takes a print or a failed check, with the address of its operands. Gives what the launch must raise."""
    layout = abi.layout(interface.details[site])
    numbers = layout.unpack(ctypes.string_at(details, layout.size))
    if interface.sites[site].error:
        return failure_at(interface.sites[site], numbers)
    print_site(interface.sites[site], numbers)
    return None


class Process:
    def __init__(self) -> None:
        self._memory = (ctypes.c_char * (Shared.SIZE + abi.CACHE_LINE))()
        self.address = -(-ctypes.addressof(self._memory) // abi.CACHE_LINE) * abi.CACHE_LINE
        self._words = (WORD * (Shared.SIZE // abi.SLOT)).from_address(self.address)
        self.cache = DiskCache(None, 0)
        self.interfaces: weakref.WeakValueDictionary[int, Interface] = weakref.WeakValueDictionary()
        self.failures: dict[int, BaseException] = {}
        """What went wrong first, by the address of the launch's frame."""
        names = ("PyThread_acquire_lock_timed", "PyThread_release_lock", "PyThread_get_thread_ident")
        self.imports = {abi.SHARED_SYMBOL: self.address} | {name: c_api_address(name) for name in names}
        self._host = PythonHost(self._report)
        ctypes.memmove(self.address + Shared.HOST, self._host.record, abi.Host.SIZE)
        self._start_pool = ctypes.CFUNCTYPE(WORD, WORD)(self._first_run)
        self[Shared.RUN] = system.address_of(self._start_pool)
        self[Shared.KNOWN_HANDLER] = 2**63
        keep_past_exit(self)  # Workers read the shared record until the process is gone.
        self._forget_threads()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    def __getitem__(self, offset: int) -> int:
        word: int = self._words[offset // abi.SLOT]
        return word

    def __setitem__(self, offset: int, word: int) -> None:
        self._words[offset // abi.SLOT] = word

    def _forget_threads(self) -> None:
        """A forked child has only the thread that forked, and its parent may have been in the middle of a launch."""
        ctypes.memset(self.address + Shared.GENERATION, 0, Shared.SIZE - Shared.GENERATION)
        self[Shared.LOCK] = python_function("PyThread_allocate_lock", WORD)()
        self[Shared.MAIN_THREAD] = threading.main_thread().ident or 0
        self[Shared.WORKERS] = 1
        self._host.threads.clear()
        self[Shared.STOP] = self[Shared.INTERRUPTIBLE] = self[Shared.SCRATCH_SIZE] = 0

    def load_native(self, name: str, functions: Callable[[], Sequence[NativeFunction]], exports: Sequence[str]) -> Any:
        """Part of the runtime. It is never unloaded: threads and signal handlers may run it to the very end."""
        host = machine.host_machine()

        def make() -> bytes:
            from tiercel.targets.cpu.native import native_module

            return machine.object_code(host, native_module(host, functions(), exports))

        code = self.cache.get(lambda: f"{name} {host}", make)
        c_api = {word.decode() for word in re.findall(rb"_Py_NoneStruct|Py[A-Z_][A-Za-z_]+", code)}
        imports = self.imports | {name: c_api_address(name) for name in c_api}
        library = Library(code, imports, exports)
        library.keep_for_ever()
        return library

    def enter(self, entry: Callable[[int], int], frame: int) -> int:
        """Runs a kernel, once no other is running, and gives its status."""
        while (status := entry(frame)) == abi.WAITING:
            callers = [caller.f_code for caller, _ in traceback.walk_stack(sys._getframe(1))]
            if threading.get_ident() in self._host.threads or {self.enter.__code__, self._report.__code__} & {*callers}:
                raise TaichiRuntimeError(
                    "a function that a running kernel called cannot launch another: do that after the kernel returns"
                )
        return status

    def enter_on_a_large_stack(self, entry: Callable[[int], int], frame: int) -> int:
        caller = threading.get_ident()

        def stand_in() -> int:
            if self[Shared.MAIN_THREAD] == caller:
                self[Shared.MAIN_THREAD] = threading.get_ident()
            try:
                return self.enter(entry, frame)
            finally:
                if self[Shared.MAIN_THREAD] == threading.get_ident():
                    self[Shared.MAIN_THREAD] = caller

        return stack.on_a_large_stack(stand_in)

    # The pool is made only once a loop is long enough to need it.

    def _first_run(self, job: int) -> int:
        try:
            self[Shared.RUN] = self.load_native("pool", lambda: _pool_module().POOL, ["run"])["run"]
            status: int = ctypes.CFUNCTYPE(WORD, WORD)(self[Shared.RUN])(job)
        except BaseException as error:  # Ctrl-C, most likely. It cannot pass through the kernel's native frames.
            self.failures.setdefault(WORD.from_address(job + abi.Job.FRAME).value, error)
            return 1
        return status

    def _report(self, frame: int, site: int, details: int) -> None:
        try:
            failure = hear(self.interfaces[WORD.from_address(frame + Frame.OWNER).value], site, details)
        except BaseException as error:
            failure = error
            self[Shared.STOP] = 1
        if failure is not None:
            self.failures.setdefault(frame, failure)

    def watch_interrupts(self) -> None:
        """Lets Ctrl-C end a launch. A handler of the user's may want the work finished, so then it takes two."""
        current = _get_handler(signal.SIGINT)
        if current == self[Shared.KNOWN_HANDLER]:
            return
        handler = signal.getsignal(signal.SIGINT)
        if callable(handler) and current > 1:  # 0 and 1 are SIG_DFL and SIG_IGN.
            if not self[Shared.OUR_HANDLER]:
                library = self.load_native("interrupt", lambda: [_pool_module().on_interrupt], ["on_interrupt"])
                self[Shared.PYTHON_HANDLER], self[Shared.OUR_HANDLER] = current, library["on_interrupt"]
            if current == self[Shared.PYTHON_HANDLER]:
                self[Shared.PATIENCE], current = handler is not signal.default_int_handler, self[Shared.OUR_HANDLER]
                python_function("PyOS_setsig", WORD, ctypes.c_int, WORD)(signal.SIGINT, current)
        self[Shared.KNOWN_HANDLER] = current


_get_handler = python_function("PyOS_getsig", WORD, ctypes.c_int)


def _pool_module() -> Any:
    from tiercel.targets.cpu import pool

    return pool


@functools.cache
def process() -> Process:
    return Process()
