"""Code for processors other than this one: compiled for them, and run here where LLVM can stand in for them."""

import dataclasses

import llvmlite.binding as llvm
import pytest
from random_kernels import assert_same, random_case

from tiercel.passes.pipeline import cpu_passes, run_passes
from tiercel.targets.cpu import CpuDevice, launcher, pool
from tiercel.targets.cpu.codegen import generate
from tiercel.targets.cpu.machine import Machine, assembly, host_machine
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
