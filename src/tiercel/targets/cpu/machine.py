"""The processor that code is made for, and LLVM's part in making it."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from tiercel.locking import cached_property
from tiercel.targets.cpu import half_floats, ternary_logic
from tiercel.targets.llvm.parsing import parsed

_LOADED_ON_WINDOWS = "-elf"  # LLVM loads ELF there more reliably than COFF, but gives it no table of far addresses.
_ADDED_BY_A_LEVEL = (
    "+sse4.2,+popcnt",
    "+avx2,+bmi2,+f16c,+fma,+fast-gather",
    "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl",
)


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in self.features + ","

    def covers(self, other: Machine) -> bool:
        """Whether it can run the other's code."""
        return all(self.has(feature[1:]) for feature in other.features.split(",") if feature)

    @cached_property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @cached_property
    def has_mask_registers(self) -> bool:
        return self.has("avx512bw") and self.has("avx512vl")

    @cached_property
    def lanes(self) -> int:
        """How many 32-bit values a register holds."""
        return 16 if self.has_mask_registers else 8 if self.has("avx2") else 4

    @property
    def lacks_half_floats(self) -> bool:
        """macOS has the conversions itself, and passes their operands differently."""
        return self.is_x86 and not self.has("f16c") and "apple" not in self.triple

    def masks_memory(self, bits: int) -> bool:
        """Whether there is a masked load and store of adjacent cells of this width."""
        return self.has_mask_registers or (self.lanes == 8 and bits >= 32)

    def gathers(self, bits: int, *, quickly: bool) -> bool:
        # AMD's 8-lane gather is microcoded, and slower than eight loads.
        slow = self.lanes == 8 and self.cpu.startswith("znver")
        return self.lanes >= 8 and bits >= 32 and not (quickly and slow)

    def scatters(self, bits: int) -> bool:
        return self.has_mask_registers and bits >= 32

    @property
    def function_attributes(self) -> str:
        # LLVM's estimates of 1/x and 1/sqrt(x) give NaN at zero and at infinity.
        wide = ' "min-legal-vector-width"="512" "prefer-vector-width"="512"' if self.has_mask_registers else ""
        # Windows has its own way to probe, and would take this for the name of a function.
        probes = "" if "windows" in self.triple else ' "probe-stack"="inline-asm"'
        return '"reciprocal-estimates"="none"' + probes + wide


@functools.cache
def host_machine() -> Machine:
    """This processor, without the features whose names start with `TI_CPU_WITHOUT`, such as `avx512`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    hidden = os.environ.get("TI_CPU_WITHOUT")
    has = {name: on and not (hidden and name.startswith(hidden)) for name, on in llvm.get_host_cpu_features().items()}
    if has.get("avx2"):
        has["fast-gather"] = True  # Otherwise LLVM makes a branch for each lane.
    features = ",".join(f"{'+' if present else '-'}{name}" for name, present in sorted(has.items()))
    triple = llvm.get_process_triple()
    return Machine(triple + _LOADED_ON_WINDOWS * ("windows" in triple), llvm.get_host_cpu_name(), features)


def portable_machines(triple: str) -> dict[int, Machine]:
    """The processors that exported code is made for: on x86-64 each level from the second, and else one baseline."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if not triple.startswith("x86_64"):
        return {0: Machine(triple, "generic", "")}
    return {
        level: Machine(triple, f"x86-64-v{level}", features)
        for level, features in enumerate(itertools.accumulate(_ADDED_BY_A_LEVEL, "{},{}".format), 2)
    }


@functools.cache
def _target_machine(machine: Machine) -> Any:
    target = llvm.Target.from_triple(machine.triple)
    reloc, model = ("static", "large") if machine.triple.endswith(_LOADED_ON_WINDOWS) else ("pic", "small")
    return target.create_target_machine(machine.cpu, machine.features, opt=2, reloc=reloc, codemodel=model)


@contextmanager
def _optimised(machine: Machine, text: str, *, check: bool) -> Iterator[Any]:
    target_machine = _target_machine(machine)
    if machine.lacks_half_floats and " half" in text:
        text += half_floats.CONVERSIONS
    with parsed(target_machine, machine.triple, text, check=check) as module:
        passes = llvm.create_new_module_pass_manager()
        if " alwaysinline" in text:
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_sccp_pass()
            passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_jump_threading_pass()
        passes.run(module, llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options()))
        yield module


def _sound(machine: Machine, text: str, *, check: bool) -> tuple[Machine, str, bytes]:
    """The object code, and what it was made from."""
    for attempt in ternary_logic.attempts(text, machine.features):
        text, machine = attempt[0], dataclasses.replace(machine, features=attempt[1])
        with _optimised(machine, text, check=check) as module:
            code: bytes = _target_machine(machine).emit_object(module)
        if not (machine.has("avx512f") and ternary_logic.is_suspect(code)):
            break
    return machine, text, code


def object_code(machine: Machine, text: str, *, check: bool = False) -> bytes:
    return _sound(machine, text, check=check)[2]


def assembly(machine: Machine, text: str) -> str:
    machine, text, _ = _sound(machine, text, check=True)
    with _optimised(machine, text, check=True) as module:
        listing: str = _target_machine(machine).emit_assembly(module)
    return listing
