"""Random kernels mean the same on the interpreter and on the GPU."""

import os

import pytest
from random_kernels import assert_same, random_case

from tiercel.targets.cuda import CudaDevice
from tiercel.targets.device import DeviceOptions
from tiercel.targets.interpreter import Interpreter

FIRST, COUNT = (int(os.environ.get(f"TIERCEL_FUZZ_{name}", usual)) for name, usual in (("FIRST", 0), ("COUNT", 60)))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_kernel(gpu, seed):
    expected = random_case(seed, ordered=False).run(Interpreter())
    assert_same(random_case(seed, ordered=False).run(CudaDevice(DeviceOptions(verify=True))), expected)
