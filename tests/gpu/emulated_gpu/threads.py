"""Runs NVPTX LLVM IR on the host.

Each NVVM intrinsic becomes a call into the small runtime below. A thread is a fiber, which runs until it ends or
needs other threads; once all have stopped, `collectives` gives answers to those that can have one.
"""

import ctypes
import functools
import itertools
import mmap
import re

import numpy as np

from emulated_gpu import collectives
from emulated_gpu.collectives import THREAD, WAITING_OPS, Fault
from tiercel.targets.cpu import machine
from tiercel.targets.cpu.loader import Library

MOST_SHARED = 64 << 10
_STACK, _CONTEXT, _MOST_THREADS = 1 << 20, 8192, 1024
_POISON = 0xCD

# `@place` holds tid, ctaid, ntid and nctaid. A `ucontext_t` has uc_link at 8, and uc_stack at 16 to 40.
_RUNTIME = f"""
@place = global [4 x i32] zeroinitializer
@entry = internal global ptr null
@parameters = internal global ptr null
@record = internal global ptr null
@context = internal global ptr null
@scheduler = internal global [{_CONTEXT} x i8] zeroinitializer, align 64
declare i32 @getcontext(ptr)
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @swapcontext(ptr, ptr)

define void @run_straight(ptr %entry, ptr %parameters, i32 %count) {{
start:
  br label %next
next:
  %k = phi i32 [0, %start], [%following, %next]
  store i32 %k, ptr @place
  call void %entry(ptr %parameters)
  %following = add i32 %k, 1
  %more = icmp ult i32 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}}

define internal void @fiber() {{
  %entry = load ptr, ptr @entry
  %parameters = load ptr, ptr @parameters
  call void %entry(ptr %parameters)
  %record = load ptr, ptr @record
  store i32 {collectives.ENDED}, ptr %record
  ret void
}}

define void @run_fibers(ptr %entry, ptr %parameters, i32 %count, ptr %records, ptr %stacks) {{
start:
  store ptr %entry, ptr @entry
  store ptr %parameters, ptr @parameters
  br label %next
next:
  %k = phi i32 [0, %start], [%following, %skip]
  %record = getelementptr [{THREAD.itemsize} x i8], ptr %records, i32 %k
  %context = getelementptr [{_STACK} x i8], ptr %stacks, i32 %k
  %state = load i32, ptr %record
  switch i32 %state, label %skip [i32 {collectives.NEW}, label %make i32 {collectives.READY}, label %resume]
make:
  call i32 @getcontext(ptr %context)
  %link = getelementptr i8, ptr %context, i64 8
  %bottom = getelementptr i8, ptr %context, i64 16
  %size = getelementptr i8, ptr %context, i64 32
  %stack = getelementptr i8, ptr %context, i64 {_CONTEXT}
  store ptr @scheduler, ptr %link
  store ptr %stack, ptr %bottom
  store i64 {_STACK - _CONTEXT}, ptr %size
  call void (ptr, ptr, i32, ...) @makecontext(ptr %context, ptr @fiber, i32 0)
  br label %resume
resume:
  store i32 %k, ptr @place
  store ptr %record, ptr @record
  store ptr %context, ptr @context
  call i32 @swapcontext(ptr @scheduler, ptr %context)
  br label %skip
skip:
  %following = add i32 %k, 1
  %more = icmp ult i32 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}}

define i32 @wait(i32 %op, i32 %site, i32 %a, i32 %b, i32 %c, i32 %d) {{
  %record = load ptr, ptr @record
  {"".join(f"%at.{x} = getelementptr i32, ptr %record, i32 {k} store i32 %{x}, ptr %at.{x} "
           for k, x in enumerate(THREAD.names[:-1]))}
  %context = load ptr, ptr @context
  call i32 @swapcontext(ptr %context, ptr @scheduler)
  %at = getelementptr i32, ptr %record, i32 {len(THREAD.names) - 1}
  %answer = load volatile i32, ptr %at
  ret i32 %answer
}}
"""  # fmt: skip

_REGISTERS = [f"read.ptx.sreg.{name}.x" for name in ("tid", "ctaid", "ntid", "nctaid")]
_ARITHMETIC = {
    "sqrt.approx.ftz.f": "%r = call float @llvm.sqrt.f32(float %x0)",
    "rsqrt.approx.ftz.f": "%s = call float @llvm.sqrt.f32(float %x0) %r = fdiv float 1.0, %s",
    "div.full.ftz": "%r = fdiv float %x0, %x1",
}
_CALL = re.compile(r"(call \w+) @llvm\.nvvm\.([\w.]+)\((\)?)")
_DECLARATION = re.compile(r"declare .*?(\w+) @llvm\.nvvm\.([\w.]+)\((.*?)\).*")
_FUNCTION = re.compile(r"define (ptx_kernel )?.*?@(\w+)\((.*)\) #(\d+) \{\n((?:.*\n)*?)\}")


def _define(declaration):
    """An intrinsic's stand-in, which takes the number of the call's site first."""
    result, name, listed = declaration.groups()
    types = [each.split()[0] for each in listed.split(",") if each]
    if name in _REGISTERS:
        body = f"%p = getelementptr i32, ptr @place, i32 {_REGISTERS.index(name)} %r = load i32, ptr %p"
    elif name in WAITING_OPS:
        body = "".join(f"%y{k} = {'zext' if t == 'i1' else 'bitcast'} {t} %x{k} to i32 " for k, t in enumerate(types))
        operands = ", ".join(f"i32 %y{k}" if k < len(types) else "i32 0" for k in range(4))
        body += f"%r = call i32 @wait(i32 {WAITING_OPS.index(name)}, i32 %site, {operands})"
    else:
        body = "" if name in ("membar.cta", "membar.gl") else _ARITHMETIC[name]
    params = "".join(f", {type} %x{k}" for k, type in enumerate(types))
    ending = "ret void" if result == "void" else f"ret {result} %r"
    return f"define internal {result} @emulated.{name}(i32 %site{params}) {{ {body} {ending} }}"


@functools.cache
def _runtime():
    return _Runtime()


class _Runtime:
    def __init__(self):
        code = machine.object_code(machine.host_machine(), _RUNTIME, check=True)
        self.library = library = Library(code, {}, ["place", "wait", "run_straight", "run_fibers"])
        self.place = (ctypes.c_int32 * 4).from_address(library["place"])
        self.shared = np.empty(MOST_SHARED + 256, np.uint8)
        self.stacks = np.frombuffer(mmap.mmap(-1, _STACK * _MOST_THREADS, mmap.MAP_PRIVATE), np.uint8)
        pointer = ctypes.c_void_p
        common = None, pointer, pointer, ctypes.c_int
        self.run_straight = ctypes.PYFUNCTYPE(*common)(library["run_straight"])
        self.run_fibers = ctypes.PYFUNCTYPE(*common, pointer, pointer)(library["run_fibers"])
        self.imports = {"place": library["place"], "wait": library["wait"], "shared": self.shared.ctypes.data}


class Entry:
    """One kernel function of a module."""

    def __init__(self, name, params, largest_block, waits):
        self.name, self.params, self.largest_block, self.waits = name, params, largest_block, waits
        self.library, self.most_shared = None, 48 << 10

    def starter(self):
        loads = "".join(
            f"%at{k} = getelementptr i64, ptr %words, i64 {k} %x{k} = load {type}, ptr %at{k} "
            for k, (type, _) in enumerate(self.params)
        )
        args = ", ".join(f"{type} %x{k}" for k, (type, _) in enumerate(self.params))
        return f"define void @start.{self.name}(ptr %words) {{ {loads} call void @{self.name}({args}) ret void }}\n"

    def run(self, blocks, size, shared_bytes, words):
        runtime, packed = _runtime(), np.array(words, np.uint64)
        call = self.library[f"start.{self.name}"], packed.ctypes.data, size
        shared = runtime.shared[: shared_bytes + 256]
        shared[:] = _POISON
        for block in reversed(range(blocks)):  # No order is promised, so take one that nobody expects.
            runtime.place[1:] = block, size, blocks
            if shared_bytes:
                shared[:shared_bytes] = _POISON
            if not self.waits:
                runtime.run_straight(*call)
                continue
            records = np.zeros(size, THREAD)
            records["op"] = collectives.NEW
            while True:
                runtime.run_fibers(*call, records.ctypes.data, runtime.stacks.ctypes.data)
                if not collectives.answer(records):
                    break
        if (shared[shared_bytes:] != _POISON).any():
            raise Fault(f"{self.name} wrote past its shared memory")


def _parameter(text):
    """Its type, and for a pointer the alignment that the code counts on."""
    if text.startswith("i64"):
        return "i64", None
    return "ptr addrspace(1)", int((re.search(r"align (\d+)", text) or (0, 1))[1])


def load(source):
    """The entries of a module, by name."""
    functions = _FUNCTION.findall(source)
    waiting = {name for _, name, _, _, body in functions if any(f"@llvm.nvvm.{op}(" in body for op in WAITING_OPS)}
    entries = {}
    for is_kernel, name, listed, group, body in functions:
        if is_kernel:
            bound = re.search(rf'attributes #{group} = .*"nvvm.maxntid"="(\d+)"', source)
            largest = int(bound[1]) if bound else 256  # More may need more registers than there are.
            waits = name in waiting or ("@function" in body and bool(waiting))
            entries[name] = Entry(name, list(map(_parameter, listed.split(", "))), largest, waits)
    sites = itertools.count()
    text = _CALL.sub(lambda m: f"{m[1]} @emulated.{m[2]}(i32 {next(sites)}{m[3] or ', '}", source)
    text = re.sub(r"^target .*|ptx_kernel ", "", _DECLARATION.sub(_define, text), flags=re.MULTILINE)
    text += "@place = external global [4 x i32]\ndeclare i32 @wait(i32, i32, i32, i32, i32, i32)\n"
    text += "".join(entry.starter() for entry in entries.values())
    code = machine.object_code(machine.host_machine(), text, check=True)
    library = Library(code, _runtime().imports, [f"start.{name}" for name in entries])
    for entry in entries.values():
        entry.library = library
    return entries
