"""Strips of adjacent cells in each lane are moved by transposition."""

import numpy as np
import pytest

from tiercel.ir import Buffer, Builder, Kernel, Memory, Space
from tiercel.ir.types import f32, f64, i16, u1
from tiercel.passes.strips import STRIP
from tiercel.targets.cpu import CpuDevice
from tiercel.targets.device import DeviceOptions

ROWS = 45


@pytest.mark.parametrize(("type", "width"), [(f32, 16), (f32, 32), (f64, 4), (i16, 8), (u1, 16)])
@pytest.mark.parametrize("shuffled", [False, True], ids=["strided", "scattered"])
def test_strips_are_transposed(type, width, shuffled):
    source = np.random.default_rng(0).integers(0, 2 if type is u1 else 999, (ROWS, STRIP + 3)).astype(type.numpy)
    target, expected = np.zeros((2, *source.shape), type.numpy)
    kernel = Kernel("test", memories=[Memory(Space.FIELD), Memory(Space.FIELD)])
    x, y = (Buffer(memory, type, source.shape, source.strides) for memory in kernel.memories)
    with Builder(kernel) as b, b.parallel([(0, ROWS)]) as (i,), b.when((i % 5).ne(2)):
        cells = [b.load(x, [i * 7 % ROWS if shuffled else i, k + 1]) for k in range(STRIP)]
        for k, cell in enumerate(reversed(cells)):
            b.store(y, [i, k + 2], cell)
    stages = {}
    options = DeviceOptions(vector_width=width, verify=True, show_stage=stages.__setitem__)
    CpuDevice(options).compile(kernel).launch([], [source, target])
    for row in range(ROWS):
        if row % 5 != 2:
            expected[row, 2 : STRIP + 2] = source[row * 7 % ROWS if shuffled else row, STRIP:0:-1]
    np.testing.assert_array_equal(target, expected)
    assert "gather" not in stages["llvm"]()
    assert "scatter" not in stages["llvm"]()
