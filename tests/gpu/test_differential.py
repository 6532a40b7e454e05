"""Random kernels mean the same on the interpreter and on each GPU target."""

import os

import pytest
from random_kernels import assert_same, random_case

import tiercel as ti
from tiercel.runtime.program import program
from tiercel.targets.interpreter import Interpreter

FIRST, COUNT = (int(os.environ.get(f"TIERCEL_FUZZ_{name}", usual)) for name, usual in (("FIRST", 0), ("COUNT", 30)))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_kernel(gpu, seed):
    ours, theirs = (random_case(seed, ordered=False, recursive=gpu is ti.cuda) for _ in range(2))
    assert_same(ours.run(program().device), theirs.run(Interpreter()))
