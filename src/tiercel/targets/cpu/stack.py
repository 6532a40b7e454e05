"""Keeps a kernel's local arrays and recursion within the stack of the thread that runs it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Block, Kernel, ops
from tiercel.ir.excerpts import describe
from tiercel.targets.cpu import system
from tiercel.targets.device import MAX_CALL_DEPTH, recursive_calls
from tiercel.targets.llvm.emitter import levels_of, local_size

ANY_THREAD_HAS = 384 << 10
MOST_IN_LOCALS = 16 << 20
_OUR_THREADS_HAVE = 64 << 20  # The locals, and the deepest recursion of the largest frames.
_SAVED_REGISTERS = 256
_MOST_SPILLED = 16 << 10
_starting = threading.RLock()
system.hold_over_forks(_starting)


def _locals(block: Block, lanes: int = 1) -> int:
    """Each parallel loop is a function of its own, so only the largest counts."""
    own, tasks = 0, [0]
    for inst in block.body:
        if inst.op is ops.DECLARE:
            own += local_size(inst.attr) * lanes
        elif inst.op is ops.PARALLEL:
            tasks.append(_locals(inst.blocks[0], inst.attr.lanes))
        elif inst.blocks:
            own += sum(_locals(inner, lanes) for inner in inst.blocks)
    return own + max(tasks)


def _frame(body: Block) -> int:
    return _locals(body) + _SAVED_REGISTERS + min(8 * sum(1 for _ in body.walk()), _MOST_SPILLED)


def bytes_needed(kernel: Kernel) -> int:
    """A bound on the stack that a launch takes. Expects lanes to be chosen."""
    bodies = [function.body for function in kernel.functions.values()]
    size = _locals(kernel.body) + sum(map(_frame, bodies))
    if size > MOST_IN_LOCALS:
        largest = max((x for x in kernel.walk() if x.op is ops.DECLARE), key=lambda x: local_size(x.attr))
        message = (
            f"the local matrices of kernel `{kernel.name}` take {size:,} bytes, but may take {MOST_IN_LOCALS:,} in "
            "all: keep the largest in a field"
        )
        raise TaichiCompilationError(describe(message, largest.position))
    if recursive_calls(kernel):
        size += MAX_CALL_DEPTH * max(_frame(body) // levels_of(body) for body in bodies)
    return size


def has_room(size: int) -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    return size <= max(ANY_THREAD_HAS, is_main * system.main_stack_bytes() // 2)


@contextmanager
def large_stacks() -> Iterator[None]:
    """A thread that is started in here can run any kernel."""
    with _starting:
        before = threading.stack_size(_OUR_THREADS_HAVE)
        try:
            yield
        finally:
            threading.stack_size(before)


def on_a_large_stack(call: Callable[[], int]) -> int:
    """Even after Ctrl-C it waits for the call, whose memory is the caller's."""
    outcome: Future[int] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    with large_stacks():
        threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result()
    finally:
        outcome.exception()
