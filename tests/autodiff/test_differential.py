"""Reverse mode, forward mode and finite differences agree on random kernels."""

import os

import numpy as np
import pytest
from autodiff.smooth_kernels import COLUMNS, FIELDS, PARTNERS, ROWS, VALUES, smooth_kernel

from tiercel.ad.memory import Originals, Shadows
from tiercel.ad.recording import Recording
from tiercel.ad.script import Forgetful, Script
from tiercel.ad.taped import Options, TapedKernel
from tiercel.autodiff import checkpoints
from tiercel.autodiff.forward import forward
from tiercel.autodiff.prepare import prepare
from tiercel.passes.lower_random import lower_random
from tiercel.targets.cpu import CpuDevice
from tiercel.targets.device import DeviceOptions
from tiercel.targets.interpreter import Interpreter

SEEDS = int(os.environ.get("TIERCEL_RANDOM_KERNELS", "40"))
PAIRS = dict(zip(VALUES, PARTNERS, strict=True))
COLUMN_ARGUMENTS = (0, 2, 0)


@pytest.fixture(autouse=True)
def few_slots(monkeypatch):
    """Short loops then need checkpoints, as long ones do."""
    monkeypatch.setattr(checkpoints, "MOST_SLOTS", 3)
    monkeypatch.setattr(checkpoints, "FEWEST_SLOTS", 3)


class Memories(list):
    def __init__(self, values, partners):
        self.values, self.partners = values.copy(), partners.copy()
        super().__init__(
            [*(x.reshape(-1).view(np.uint8) for x in (*self.values, *self.partners)), np.zeros(4, np.uint8)]
        )


class Program:
    """Three launches of one kernel, from a start to the sum of the weighted results."""

    def __init__(self, seed, device):
        self.seed, self.device = seed, device
        self.start, self.direction, self.weights = np.random.default_rng(seed).uniform(
            -1, 1, (3, FIELDS, ROWS, COLUMNS)
        )

    def prepared(self):
        kernel = smooth_kernel(self.seed)
        lower_random(kernel)
        return prepare(kernel, PAIRS).kernel

    def run(self, launch, memories):
        for number, column in enumerate(COLUMN_ARGUMENTS):
            launch([column, number, True], memories)
        return memories

    def results(self, *starts):
        """By the kernel as it was written, on the interpreter."""
        for start in starts:
            executable = Interpreter().compile(smooth_kernel(self.seed))
            yield self.run(
                lambda args, memories, run=executable.launch: run(args[:1], memories), Memories(start, start)
            ).values

    def tangent(self):
        executable = self.device.compile(forward(self.prepared(), PAIRS))
        return self.run(executable.launch, Memories(self.start, self.direction))

    def taped(self, options):
        return TapedKernel(smooth_kernel(self.seed), PAIRS, self.device, options)

    def gradient(self, kernel, recorder, memories):
        self.run(lambda args, given: recorder.launch(kernel, args, given), memories)
        memories.partners[...] = self.weights
        finals = Originals()
        recorder.backward(finals)
        finals.restore()
        return memories


def close(a, b, tolerance=1e-9):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


@pytest.fixture(
    params=[(seed, "interpreter") for seed in range(SEEDS)] + [(seed, "cpu") for seed in range(SEEDS // 4)], ids=str
)
def program(request):
    seed, device = request.param
    return Program(seed, CpuDevice(DeviceOptions(verify=True)) if device == "cpu" else Interpreter())


def test_modes_agree(program):
    step = 1e-7 * program.direction
    plain, above, below = program.results(program.start, program.start + step, program.start - step)
    tangent = program.tangent()
    close(tangent.values, plain)
    close(tangent.partners, (above - below) / 2e-7, 1e-4)

    kernel = program.taped(Options())
    taped = program.gradient(kernel, Recording(Options(), Shadows()), Memories(program.start, 0 * program.start))
    close(taped.values, plain)
    close(np.vdot(taped.partners, program.direction), np.vdot(program.weights, tangent.partners))

    script = Script(Forgetful(Shadows()), Options(), Shadows(), checkpoints=True)
    checkpointed = program.gradient(kernel, script, Memories(program.start, 0 * program.start))
    close(checkpointed.values, plain)
    close(checkpointed.partners, taped.partners)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_hessian_vector_products_match_differences_of_gradients(seed):
    program = Program(seed, Interpreter())
    kernel, step = program.taped(Options()), 1e-7 * program.direction
    above, below = (
        program.gradient(kernel, Recording(Options(), Shadows()), Memories(start, 0 * start)).partners
        for start in (program.start + step, program.start - step)
    )
    options, shadows, memories = Options(tangents=True), Shadows(), Memories(program.start, 0 * program.start)
    for storage, direction in zip(memories, program.direction, strict=False):
        shadows.of(storage).view(np.float64)[:] = direction.ravel()
    program.gradient(program.taped(options), Recording(options, shadows), memories)
    product = [shadows.of(storage).view(np.float64) for storage in memories[FIELDS:-1]]
    close(np.ravel(product), (above - below).ravel() / 2e-7, 1e-4)
