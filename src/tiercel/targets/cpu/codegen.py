"""A kernel as an LLVM module: its serial code, a task for each parallel loop, and the entry that Python calls."""

from __future__ import annotations

from tiercel.ir import Kernel, ops
from tiercel.ir.types import i64, u32
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Frame, Shared
from tiercel.targets.cpu.machine import Machine
from tiercel.targets.cpu.scalar import SHARED, CpuModule, ScalarEmitter
from tiercel.targets.cpu.starter import start_parallel_loops
from tiercel.targets.llvm.emitter import OK
from tiercel.targets.llvm.writer import FunctionWriter

ENTRY = "entry"
_LONGEST_WAIT = "50000"  # Microseconds, before Python gets a turn to handle signals.


def generate(kernel: Kernel, machine: Machine, exported_as: str = "") -> CpuModule:
    """An exported entry needs nothing of Python: its caller makes launches take turns, and gives it a seed."""
    module = CpuModule(kernel, machine)
    _SerialEmitter(module, "@body", "internal").write_body()
    entry = _SerialEmitter(module, f"@{exported_as or ENTRY}", "")
    entry.leave(entry.call_body() if exported_as else entry.call_body_in_turn())
    entry.w.finish()
    return module


class _SerialEmitter(ScalarEmitter):
    def __init__(self, module: CpuModule, name: str, linkage: str) -> None:
        writer = FunctionWriter(module, name, "i32", ["ptr"], linkage)
        super().__init__(module, writer, writer.params[0])
        start_parallel_loops(self)

    def write_body(self) -> None:
        body = self.kernel.body
        for k, (value, name) in enumerate(zip(body.yields, self.run(body), strict=True)):
            self.hand_over(self.frame, self.module.results_offset + abi.SLOT * k, value.type, name)
        self.leave(str(OK))
        self.w.finish()

    def call_body(self) -> str:
        mode = self.set_float_mode()
        status = self.w.emit(f"call i32 @body(ptr {self.frame}) noinline")
        self.set_float_mode(mode)
        for field in (Shared.INTERRUPTIBLE, Shared.STOP):
            self.clear(self.w.offset(SHARED, int(field)))
        return status

    def call_body_in_turn(self) -> str:
        """One launch runs at a time, so it has the pool and the shared record to itself."""
        w, long = self.w, self.module.quick_bytes < i64.high
        lock = self.read(SHARED, Shared.LOCK, "ptr")
        taken = w.call("@PyThread_acquire_lock_timed", "i32", ("ptr", lock), ("i64", _LONGEST_WAIT), ("i32", "0"))
        with w.bail_out(w.binary("icmp ne", "i32", taken, "1")):
            self.leave(str(abi.WAITING))
        if any(inst.op is ops.SEED for inst in self.kernel.walk()):
            self.take_seed()
        if long:
            thread = w.call("@PyThread_get_thread_ident", "i64")
            if "windows" in self.module.machine.triple:  # A C long has 32 bits there.
                thread = w.binary("and", "i64", thread, str(u32.high))
            on_main = w.binary("icmp eq", "i64", thread, self.read(SHARED, Shared.MAIN_THREAD))
            self.write(SHARED, Shared.INTERRUPTIBLE, w.convert("zext", "i1", on_main, "i64"))
        status = self.call_body()
        w.call("@PyThread_release_lock", "void", ("ptr", lock))
        return status

    def take_seed(self) -> None:
        counter = self.read(self.frame, Frame.NEXT_SEED, "ptr")
        seed = self.read(counter, 0)
        self.write(counter, 0, self.w.binary("add", "i64", seed, "1"))
        self.write(self.read(self.frame, Frame.LAST_SEED, "ptr"), 0, seed)
        self.write(self.frame, Frame.SEED, seed)

    def clear(self, flag: str) -> None:
        """Writes only if it must, since the workers keep this cache line."""
        w = self.w
        is_set = w.binary("icmp ne", "i64", w.emit(f"load volatile i64, ptr {flag}"), "0")
        w.conditional(is_set, lambda: w.do(f"store volatile i64 0, ptr {flag}"))
