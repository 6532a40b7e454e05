"""The native launcher takes exactly the calls that its routes describe."""

import gc
import sys
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

from tiercel.ir.text import parse
from tiercel.targets.cpu import CpuDevice
from tiercel.targets.routes import Array, Equal, Instance, Items, Route, Same, Scalar

SCALE = """
arg %0:f32
arg %1:i32 0 1000
arg %2:i32 0 1000
arg %3:i8
memory $0 array
memory $1 array
memory $2 field
buffer @0 f32 $0+0 %1*4
buffer @1 f32 $1+0 %2*4
buffer @2 i8 $2+0
body {
  parallel ~{} 0:i32 %1 { %4:i32
    %5:u1 = within %4 %2
    check #0 %5 %4
    %6:f32 = load @0 %4
    %7:f32 = mul %6 %0
    store @1 %4 %7
  }
  store @2 %3
  yield %3
}
"""


@dataclass
class Holder:
    array: object


class Rig:
    def __init__(self, finish=None):
        kernel = parse(SCALE)
        source, target, _ = dict.fromkeys(x.attr for x in kernel.walk() if x.op.name in ("load", "store"))
        self.token, self.cell = Holder(None), np.zeros(1, np.int8)
        patterns = [
            Scalar(kernel.args[0]),
            Array(source, written=False),
            Instance(Holder, {"array": Array(target, written=True)}),
            Items([Scalar(kernel.args[3]), Equal(1.5), Same(self.token)]),
        ]
        fixed = {kernel.memories[2]: self.cell}
        device = CpuDevice()
        self.dispatcher = device.dispatcher(lambda *args, **keywords: "fallback")
        self.remove = self.dispatcher.add(Route(device.compile(kernel), patterns, fixed, finish))
        self.x, self.y = np.arange(20, dtype=np.float32), np.zeros(20, np.float32)

    def call(self, factor=2.0, x=None, y=None, items=None, **keywords):
        x, y = self.x if x is None else x, self.y if y is None else y
        return self.dispatcher.call(factor, x, Holder(y), items or (-7, 1.5, self.token), **keywords)


@pytest.mark.parametrize("factor", [2.5, 3, True])
def test_matching_call_runs(factor):
    rig = Rig()
    assert rig.call(factor) == -7
    assert rig.y.tolist() == (factor * rig.x).tolist()
    assert rig.cell[0] == -7


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "change",
    [
        lambda rig: {"factor": "2"},
        lambda rig: {"factor": 2**70},
        lambda rig: {"x": rig.x.astype(np.float64)},
        lambda rig: {"x": rig.x.astype(">f4")},
        lambda rig: {"x": rig.x[::2]},
        lambda rig: {"x": rig.x.reshape(4, 5)},
        lambda rig: {"x": np.zeros(1001, np.float32)},
        lambda rig: {"x": list(rig.x)},
        lambda rig: {"x": rig.y[19:]},
        lambda rig: {"y": read_only(rig.y.copy())},
        lambda rig: {"items": (128, 1.5, rig.token)},
        lambda rig: {"items": (1.0, 1.5, rig.token)},
        lambda rig: {"items": (1, 2.5, rig.token)},
        lambda rig: {"items": (1, 1.5, Holder(None))},
        lambda rig: {"items": (1, 1.5)},
        lambda rig: {"keyword": 1},
    ],
)
def test_other_calls_fall_back(change):
    rig = Rig()
    assert rig.call(**change(rig)) == "fallback"
    assert not rig.y.any()


def test_read_only_input_and_adjacent_arrays_are_taken():
    rig, both = Rig(), np.ones(40, np.float32)
    assert rig.call(x=read_only(both[:20]), y=both[20:]) == -7
    assert both.tolist() == [1] * 20 + [2] * 20


def test_failed_check_raises_and_the_next_call_works():
    rig = Rig(finish=lambda results: ("finished", results))
    with pytest.raises(AssertionError, match="13"):
        rig.call(y=rig.y[:13])
    assert rig.call() == ("finished", (-7,))


def test_references_are_balanced_and_routes_can_be_removed():
    rig = Rig()
    before = [sys.getrefcount(x) for x in (rig.x, rig.y, rig.token, rig.cell)]
    for _ in range(50):
        rig.call()
        rig.call(items=(1, 1.5, None))
    assert [sys.getrefcount(x) for x in (rig.x, rig.y, rig.token, rig.cell)] == before
    rig.remove()
    assert rig.call() == "fallback"
    dispatcher, remove = weakref.ref(rig.dispatcher), rig.remove
    del rig
    gc.collect()
    assert dispatcher() is None
    remove()
