"""Opening a GPU, or saying why not; and that the stand-in is true to NVIDIA's bindings."""

import enum
import inspect
import re
import sys

import emulated_gpu
import numpy as np
import pytest
from emulated_gpu.collectives import Fault
from emulated_gpu.stand_in import StandInDriver

import tiercel as ti
from tiercel.runtime.program import program
from tiercel.targets.cuda import driver


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ({"gpus": 0}, "CUDA_ERROR_NO_DEVICE"),
        ({"version": 11040}, "driver is for CUDA 11, and 12 or later"),
        ({"capability": (6, 1)}, "capability 6.1, and 7.0 is needed"),
    ],
)
def test_an_unfit_machine_is_an_error_or_one_warning(traits, reason, capsys):
    with emulated_gpu.installed(**traits):
        with pytest.raises(RuntimeError, match=reason):
            ti.init(ti.cuda, enable_fallback=False)
        ti.init(ti.cuda)
    assert program().config.arch is ti.cpu and capsys.readouterr().err.count(reason) == 1


def test_missing_bindings_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(driver.DriverError, match=r"tiercel\[cuda\]"):
        driver.Context(0)


def test_a_missing_driver_is_named(monkeypatch):
    def fail(*_):
        raise RuntimeError("libcuda.so.1 is not found")

    monkeypatch.setattr(StandInDriver, "cuDriverGetVersion", fail)
    with emulated_gpu.installed(), pytest.raises(RuntimeError, match="no NVIDIA driver"):
        ti.init(ti.cuda, enable_fallback=False)


def test_a_gpu_is_chosen_by_index():
    @ti.kernel
    def first(x: ti.types.ndarray()) -> float:
        return x[0]

    with emulated_gpu.installed(gpus=2) as stand_in:
        ti.init(ti.cuda, device_index=1, offline_cache=False)
        storage = program().device.allocate(4)
        assert {gpu for _, _, gpu in stand_in.allocations.values()} == {1}
        interface = {"shape": (1,), "typestr": "<f4", "data": (storage.address, False)}
        elsewhere = type("Foreign", (), {"__cuda_array_interface__": interface})()
        assert first(elsewhere) == 0
        ti.init(ti.cuda, offline_cache=False)
        with pytest.raises(TypeError, match="`x` is on GPU 1, but kernels run on GPU 0"):
            first(elsewhere)
        with pytest.raises(RuntimeError, match="no GPU number 2"):
            ti.init(ti.cuda, device_index=2, enable_fallback=False)


def test_the_stand_in_has_the_functions_and_numbers_of_the_bindings():
    real = pytest.importorskip("cuda.bindings.driver")
    for name, member in vars(StandInDriver).items():
        if name.startswith("cu"):
            listed = re.sub(r"\[[^,]*\]", "", getattr(real, name).__doc__.partition("(")[2].partition(")")[0])
            assert len(listed.split(",") if listed else []) == len(inspect.signature(member).parameters) - 1, name
        elif isinstance(member, enum.EnumType):
            assert {x.name: int(getattr(getattr(real, name), x.name)) for x in member} == member.__members__
    assert set(vars(StandInDriver.CUDA_KERNEL_NODE_PARAMS())) <= set(dir(real.CUDA_KERNEL_NODE_PARAMS))


def test_the_emulation_notices_threads_that_would_hang(stand_in):
    @ti.kernel
    def hang(x: ti.types.ndarray()):
        for i in x:
            if i % 2:
                ti.simt.block.sync()
            else:
                x[i] = ti.simt.warp.ballot(1)

    with pytest.raises(Fault, match="for ever"):
        hang(np.zeros(32, np.uint32))
