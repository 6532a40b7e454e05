"""Tasks as LLVM functions for the GPU.

A task's entry copies its parameters into a record, from which its body and the functions that it calls read them.
Where there are no calls, LLVM keeps the record in registers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tiercel.ir import Block, DataType, Kernel, Memory, Space, Value, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.types import u64, unsigned
from tiercel.passes.addresses import address_terms
from tiercel.passes.aliasing import alias_class
from tiercel.passes.loops import used_in
from tiercel.passes.thread_ops import LANE, SHARE, THREAD, WARP, WARP_SIZE, ThreadOp
from tiercel.targets.cuda.intrinsics import INTRINSICS, QuickArithmetic, thread_op
from tiercel.targets.gpu.lowering import Lowering
from tiercel.targets.gpu.plan import LOG_WORDS, SLOT, TOO_DEEP_SITE, Input, Task
from tiercel.targets.llvm import atomics
from tiercel.targets.llvm.emitter import FAILED, OK, TOO_DEEP, Emitter, local_size
from tiercel.targets.llvm.writer import FunctionWriter, Module, memory_type, scalar_type

MOST_PARAMETERS = 4096 // SLOT
"""A task's parameters are the slots that it uses. If those are more, it reads them from behind the frame."""
_GLOBAL = "ptr addrspace(1)"
_WHOLE_GPU = 'syncscope("device")'
_ALWAYS_FITS = 256  # Threads in a block, however many registers each takes. More must be declared.
_FIELD_ALIGNMENT = 16  # Knowing it, LLVM joins adjacent loads and stores into wide ones.


class CudaModule(Module):
    """The code of one kernel's tasks."""

    def __init__(self, lowering: Lowering) -> None:
        kernel = lowering.kernel
        flushing = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
        super().__init__("convergent " + flushing * kernel.fast_math)
        self.failure_offset, self.inputs_offset, self.slots = (
            lowering.failure_offset,
            lowering.frame_size,
            lowering.slots,
        )
        self.pointers = {Input.STATUS: "", Input.LOG: ""} | {
            slot: f" align {_FIELD_ALIGNMENT}" * (x.space is Space.FIELD)
            for x, slot in self.slots.items()
            if isinstance(x, Memory)
        }
        self.used_by_functions: set[int] = set()
        self.shared: dict[Memory, int] = {}
        """The offset of each buffer within its block's shared memory."""
        self.shared_by_functions = 0
        for function in kernel.functions.values():
            self.shared_by_functions = self.place_shared(function.body, self.shared_by_functions)
        self.parts["shared"] = "@shared = external addrspace(3) global [0 x i8], align 16"

    def place_shared(self, block: Block, start: int) -> int:
        for buffer in dict.fromkeys(inst.attr for inst in block.walk() if inst.op is SHARE):
            self.shared[buffer.memory] = start
            start += -(-local_size(buffer) // 16) * 16
        return start

    def add_task(self, code: Kernel, task: Task) -> None:
        name, block_size = task.name, task.block_size
        task.shared_bytes = self.place_shared(code.body, self.shared_by_functions)
        writer = FunctionWriter(self, f"@{name}_body", "i32", ["ptr"], "internal", "alwaysinline")
        used: set[int] = {Input.STATUS}
        _ThreadEmitter(self, code, writer, used).write_body()
        calls = any(inst.op is ops.CALL for inst in code.body.walk())
        slots = sorted(used | self.used_by_functions | {Input.FRAME} if calls else used)
        parameters = slots if len(slots) <= MOST_PARAMETERS else [Input.FRAME]
        types = [_GLOBAL + self.pointers[slot] if slot in self.pointers else "i64" for slot in parameters]
        bound = f'"nvvm.maxntid"="{block_size}"' if block_size > _ALWAYS_FITS else ""
        w = FunctionWriter(self, f"@{name}", "void", types, "ptx_kernel", bound)
        w.do(f"call i32 {writer.name}(ptr {self.write_record(w, slots, parameters)})")
        w.do("ret void")
        w.finish()
        task.slots = list(map(int, parameters))

    def write_record(self, w: FunctionWriter, slots: Sequence[int], parameters: Sequence[int]) -> str:
        record, given = w.at_entry(f"alloca [{slots[-1] + 1} x i64]"), dict(zip(parameters, w.params, strict=True))
        for slot in slots:
            type, value = _GLOBAL if slot in self.pointers else "i64", given.get(slot)
            if value is None:
                frame = w.convert("addrspacecast", _GLOBAL, given[Input.FRAME], "ptr")
                value = w.emit(f"load {type}, ptr {w.offset(frame, self.inputs_offset + SLOT * slot)}")
            if type == _GLOBAL:
                type, value = "ptr", w.convert("addrspacecast", _GLOBAL, value, "ptr")
            w.do(f"store {type} {value}, ptr {w.offset(record, SLOT * slot)}")
        return record


class _ThreadEmitter(Emitter):
    def __init__(self, module: CudaModule, kernel: Kernel, writer: FunctionWriter, used: set[int]) -> None:
        super().__init__(kernel, writer, writer.params[0])
        self.module, self.used = module, used
        self.inputs: dict[int, str] = {}
        self.written: set[object] | None = None
        """The alias classes that the task writes. None in a function, which several tasks may call."""
        self.failures: list[tuple[str, list[str]]] = []
        """For each check: the block that its failure leaves from, and the words for the host."""
        if kernel.fast_math:
            self.arithmetic = QuickArithmetic(writer)
        self.handlers |= dict.fromkeys(INTRINSICS, self.thread_op)
        self.handlers |= {LANE: self.lane, WARP_SIZE: lambda _: str(WARP)}
        self.handlers |= dict.fromkeys((SHARE, ops.FOREIGN), lambda _: None)
        self.handlers |= {ops.LOAD: self.load, ops.SEED: lambda _: self.input(Input.SEED, "i64")}

    def write_body(self) -> None:
        self.written = {alias_class(self.kernel, buffer) for buffer in effects_of(self.kernel.body).writes}
        # A later task may rely on a check that an earlier one made, so none runs once one has failed.
        self.leave_if_failed("")
        self.block(self.kernel.body)
        self.finish()
        self.w.finish()

    def for_function(self, writer: FunctionWriter, frame: str) -> Emitter:
        return _ThreadEmitter(self.module, self.kernel, writer, self.module.used_by_functions)

    def function_body(self, body: Block) -> None:
        w = self.w
        here, entry = (w.convert("ptrtoint", "ptr", x, "i64") for x in (w.at_entry("alloca i64"), self.frame))
        depth = w.intrinsic("abs", "i64", w.binary("sub", "i64", entry, here), extra="false")
        with w.bail_out(w.binary("icmp ugt", "i64", depth, self.input(Input.STACK, "i64"))):
            self.leave(str(TOO_DEEP))
        super().function_body(body)

    def leave(self, status: str) -> None:
        if status == str(TOO_DEEP):
            self.fail([str(TOO_DEEP_SITE)])
        elif status == str(OK):
            self.finish()
        else:
            super().leave(status)

    # Inputs and memory.

    def input(self, slot: int, type: str = "ptr") -> str:
        if slot not in self.inputs:
            self.used.add(slot)
            pointer = self.w.at_entry(f"getelementptr i8, ptr {self.frame}, i64 {SLOT * slot}")
            self.inputs[slot] = self.w.at_entry(f"load {type}, ptr {pointer}")
        return self.inputs[slot]

    def outer_value(self, value: Value) -> str:
        name = self.input(self.module.slots[value], memory_type(value.type))
        return self.w.at_entry(f"icmp ne i8 {name}, 0") if value.type.bits == 1 else name

    def outer_memory(self, memory: Memory) -> str:
        if memory not in self.module.shared:
            return self.input(self.module.slots[memory])
        start = self.w.at_entry("addrspacecast ptr addrspace(3) @shared to ptr")
        return self.w.at_entry(f"getelementptr i8, ptr {start}, i64 {self.module.shared[memory]}")

    def aligned_address(self, access: Value) -> str:
        constant, terms = address_terms(access)
        strides = [stride for _, stride in terms if isinstance(stride, int)]
        if access.attr.memory.space is not Space.FIELD or len(strides) < len(terms):
            return self.address(access)
        return f"{self.address(access)}, align {math.gcd(_FIELD_ALIGNMENT, constant, *strides)}"

    def store(self, inst: Value) -> None:
        atomics.store(self.w, inst.attr.type, self.aligned_address(inst), self.scalar(inst.args[-1]))

    def load(self, inst: Value) -> str:
        pointer, memory = self.aligned_address(inst), inst.attr.memory
        fixed = self.written is not None and alias_class(self.kernel, inst.attr) not in self.written
        if fixed and memory in self.module.slots and inst.type.bits > 1:  # It may go through the read-only cache.
            return self.w.emit(f"load {scalar_type(inst.type)}, ptr {pointer}, !invariant.load !{{}}")
        return atomics.load(self.w, inst.type, pointer)

    def compare_exchange(self, inst: Value, scope: str = _WHOLE_GPU) -> str:
        return super().compare_exchange(inst, scope)

    def update(self, inst: Value, pointer: str, operand: str) -> str:
        assert inst.op.combine is not None
        return atomics.atomic_update(self.w, inst.op.combine, inst.type, pointer, operand, _WHOLE_GPU)

    def thread_op(self, inst: Value) -> str:
        assert isinstance(inst.op, ThreadOp)
        return thread_op(self.w, inst.op, [self.scalar(arg) for arg in inst.args])

    def lane(self, _: Value) -> str:
        return self.w.binary("and", "i32", thread_op(self.w, THREAD, []), str(WARP - 1))

    # The host.

    def word(self, type: DataType, name: str) -> str:
        bits = unsigned(type.bits)
        return self.arithmetic.cast(self.w.convert("bitcast", scalar_type(type), name, scalar_type(bits)), bits, u64)

    def write_words(self, pointer: str, words: Sequence[str]) -> None:
        for k, word in enumerate(words):
            self.w.do(f"store i64 {word}, ptr {self.w.offset(pointer, SLOT * k)}")

    def report(self, inst: Value, details: Sequence[str]) -> None:
        w, log = self.w, self.input(Input.LOG)
        words = [str(inst.attr), *(self.word(x.type, name) for x, name in zip(inst.args, details, strict=True))]
        start = atomics.atomic_update(w, ops.ADD, u64, log, str(len(words)), _WHOLE_GPU)
        place = w.offset(w.offset(log, SLOT), w.binary("mul", "i64", start, str(SLOT)))
        fits = w.binary("icmp ult", "i64", start, str(LOG_WORDS - len(words)))
        w.conditional(fits, lambda: self.write_words(place, words))

    def check(self, inst: Value) -> None:
        with self.w.bail_out(self.w.binary("xor", "i1", self.scalar(inst.args[0]), "true")):
            self.fail([str(inst.attr), *(self.word(x.type, self.scalar(x)) for x in inst.args[1:])])

    def fail(self, words: list[str]) -> None:
        self.failures.append((self.w.block, words))
        self.w.do("br label %failed")

    def finish(self) -> None:
        """Ends the function, with one block for all its failures. The first thread to fail is the one that tells."""
        w = self.w
        super().leave(str(OK))
        if not self.failures:
            return
        w.begin("failed")
        words = []
        for k in range(max(len(given) for _, given in self.failures)):
            sources = (f"[{given[k] if k < len(given) else 'undef'}, %{block}]" for block, given in self.failures)
            words.append(w.emit(f"phi i64 {', '.join(sources)}"))
        # Nothing is shared with earlier code, which need not have run.
        frame, status = self.input(Input.FRAME), self.input(Input.STATUS)
        owner = self.input(Input.NUMBER, "i64")
        outcome = w.emit(f"cmpxchg ptr {status}, i64 0, i64 {owner} {_WHOLE_GPU} monotonic monotonic")
        record = w.emit(f"getelementptr i8, ptr {frame}, i64 {self.module.failure_offset}")
        w.conditional(w.emit(f"extractvalue {{i64, i1}} {outcome}, 1"), lambda: self.write_words(record, words))
        super().leave(str(FAILED))

    def leave_if_failed(self, manner: str) -> None:
        status = self.w.emit(f"load {manner} i64, ptr {self.input(Input.STATUS)}")
        with self.w.bail_out(self.w.binary("icmp ne", "i64", status, "0")):
            self.leave(str(FAILED))

    def poll(self, loop: Value) -> None:
        # A loop that goes on until an atomic gives the right answer may be waiting for a thread that has failed.
        if loop.op is ops.WHILE and _heeds_atomics(loop.blocks[0]):
            self.leave_if_failed("volatile")


def _heeds_atomics(block: Block) -> bool:
    return any(value.op.combine is not None for value in used_in(block))
