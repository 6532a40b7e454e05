"""Code for processors other than this one: compiled for them, and run here where LLVM can stand in for them."""

import dataclasses

import llvmlite.binding as llvm
import numpy as np
import pytest
from random_kernels import assert_same, random_case

import tiercel as ti
from tiercel.passes.pipeline import cpu_passes, run_passes
from tiercel.targets.cpu import CpuDevice, launcher, pool, ternary_logic
from tiercel.targets.cpu.codegen import generate
from tiercel.targets.cpu.machine import Machine, assembly, host_machine, portable_machines
from tiercel.targets.cpu.native import native_module
from tiercel.targets.device import DeviceOptions
from tiercel.targets.interpreter import Interpreter

AVX512 = "+avx2,+avx512f,+avx512bw,+avx512dq,+avx512vl"
FOREIGN = {
    "zmm": Machine("x86_64-unknown-linux-gnu", "skylake-avx512", AVX512),
    "ymm": Machine("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fast-gather"),
    "xmm": Machine("x86_64-unknown-linux-gnu", "nehalem", ""),
    ".4s": Machine("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


@pytest.mark.parametrize("register", FOREIGN)
def test_kernels_and_runtime_compile(register):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine, listings = FOREIGN[register], ""
    for seed in range(10):
        kernel = random_case(seed).kernel
        run_passes(kernel, cpu_passes(machine.lanes))
        listings += assembly(machine, generate(kernel, machine).text())
    assert register in listings
    functions = [*pool.POOL, pool.on_interrupt, launcher.launch]
    assert "launch:" in assembly(machine, native_module(machine, functions, [x.__name__ for x in functions]))


@dataclasses.dataclass(frozen=True)
class Pretending(Machine):
    """Makes the code generator's choices for other features than those that LLVM is given."""

    claimed: str = ""

    def has(self, feature):
        return feature in self.claimed


@pytest.mark.parametrize("claimed", [AVX512, "avx2", ""])
@pytest.mark.parametrize("seed", range(1000, 1012))
def test_other_lowerings_mean_the_same(seed, claimed):
    device, host = CpuDevice(DeviceOptions(threads=1, verify=True)), host_machine()
    device.machine = Pretending(host.triple, "x86-64" if host.is_x86 else host.cpu, host.features, claimed)
    assert_same(random_case(seed).run(device), random_case(seed).run(Interpreter()))


@pytest.mark.parametrize("first_attempt", range(3))
def test_a_masked_choice_of_bits(first_attempt, monkeypatch):
    attempts = ternary_logic.attempts
    monkeypatch.setattr(ternary_logic, "attempts", lambda *args: list(attempts(*args))[first_attempt:])
    ti.init(offline_cache=False)

    @ti.kernel
    def count(words: ti.types.ndarray(), n: int):
        for i in words:
            for _ in range(n):
                if i < n:
                    words[i] = words[i] & ~0xFF00 | ((words[i] >> 8) + 7 & 0xFF) << 8

    words = np.full(17, 0x10001, np.int32)
    count(words, 2)
    assert words.tolist() == [0x10E01] * 2 + [0x10001] * 15


def test_an_index_that_is_partly_worked_out_before_the_loop():
    @ti.kernel
    def spread(x: ti.template(), n: int):
        for i in range(40):
            x[0, i] = x[n * 2 + 1, i]

    x = ti.field(int, (4, 40))
    x[3, 7] = 5
    spread(x, 1)
    assert x[0, 7] == 5


@pytest.mark.skipif(not host_machine().is_x86, reason="runs code for an older x86")
@pytest.mark.parametrize("width", [1, 4])
def test_half_floats_on_a_processor_without_them(width, monkeypatch):
    @ti.kernel
    def copy(source: ti.types.ndarray(), target: ti.types.ndarray()):
        for i in source:
            target[i] = source[i]

    def assert_converted(numbers, type):
        found = np.zeros(len(numbers), type)
        copy(numbers, found)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(found, numbers.astype(type))
        assert (np.signbit(found) == np.signbit(numbers)).all()

    older = portable_machines(host_machine().triple)[2]
    monkeypatch.setattr("tiercel.targets.cpu.machine.host_machine", lambda: older)
    ti.init(arch=ti.cpu, cpu_vector_width=width, offline_cache=False)
    assert_converted(np.arange(2**16, dtype=np.uint16).view(np.float16), np.float32)
    ties = np.arange(0, 2**32, 2**12, dtype=np.uint32)
    assert_converted(np.concatenate([ties - 1, ties, ties + 1]).view(np.float32), np.float16)
