"""Random kernels mean the same on the interpreter and at every vector width."""

import os

import pytest
from random_kernels import assert_same, random_case

from tiercel.targets.cpu import CpuDevice
from tiercel.targets.device import DeviceOptions
from tiercel.targets.interpreter import Interpreter

FIRST, COUNT = (int(os.environ.get(f"TIERCEL_FUZZ_{name}", usual)) for name, usual in (("FIRST", 0), ("COUNT", 120)))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_kernel(seed):
    expected = random_case(seed).run(Interpreter())
    for width in (1, 0, (4, 16)[seed % 2]):
        # On one thread even the atomics whose result is used come in index order.
        device = CpuDevice(DeviceOptions(vector_width=width, verify=True, threads=1))
        assert_same(random_case(seed).run(device), expected)
