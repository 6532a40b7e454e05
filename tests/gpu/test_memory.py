"""Memory on the GPU, and arrays from elsewhere."""

import gc

import emulated_gpu
import numpy as np
import pytest

import tiercel as ti
from tiercel.layout.remote import RemoteArray
from tiercel.runtime.program import program


@ti.kernel
def add(source: ti.types.ndarray(), target: ti.types.ndarray()):
    for index in ti.grouped(source):
        target[index] += source[index]


SUBSCRIPTS = [..., 1, (slice(None), 7), (..., 2), (slice(None, None, -1), slice(5, 30_000, 7)), (2, 9, 1), slice(0, 0)]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32, np.float64])
def test_a_remote_array_acts_as_numpys(gpu, dtype):
    rng = np.random.default_rng(0)
    expected = np.zeros((3, 30_000, 4), dtype)
    storage = program().device.allocate(expected.nbytes)
    remote = RemoteArray(storage.base, storage.address, expected.dtype, expected.shape)
    for key in SUBSCRIPTS:
        for values in (rng.integers(1, 100), rng.integers(1, 100, expected[key].shape)):
            remote[key] = expected[key] = values
            np.testing.assert_array_equal(remote[key].copy(), expected[key])
            np.testing.assert_array_equal(np.asarray(remote), expected)
    remote[0] = remote[2]
    assert (remote[0].copy() == expected[2]).all()
    assert np.may_share_memory(remote[1], remote[:2]) and not np.may_share_memory(remote[0], remote[1])


def test_an_element_is_read_alone_and_bulk_operations_stay_on_the_gpu(stand_in, monkeypatch):
    x, y = (ti.Vector.field(3, ti.f32, 1_000_000) for _ in range(2))
    sizes, read = [], stand_in.cuMemcpyDtoH
    monkeypatch.setattr(stand_in, "cuMemcpyDtoH", lambda *args: sizes.append(args[2]) or read(*args))
    x.fill(2)
    y.copy_from(x)
    assert not stand_in.calls["cuMemcpyHtoD"]
    assert list(y[999_999]) == [2, 2, 2] and sum(sizes) <= 12


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-2, 1::3], lambda a: a[:0]])
def test_numpy_arrays_go_there_and_back(gpu, view):
    source, target = np.random.default_rng(0).integers(0, 99, (2, 9, 11), np.int16)
    expected = target.copy()
    view(expected)[...] += view(source)
    source.flags.writeable = False
    add(view(source), view(target))
    assert (target == expected).all()


def test_numpy_arrays_that_overlap_do_so_on_the_gpu(gpu):
    @ti.kernel
    def write_then_read(bytes: ti.types.ndarray(), words: ti.types.ndarray()) -> ti.i64:
        bytes[5] = ti.u8(7)
        return words[0]

    words = np.zeros(4, np.int64)
    assert write_then_read(words.view(np.uint8)[3:], words[1:]) == 7 and list(words) == [0, 7, 0, 0]


def test_an_array_that_is_only_read_neither_comes_back_nor_makes_the_launch_wait(stand_in):
    source, target = np.arange(5, dtype=np.float32), ti.ndarray(ti.f32, 5)
    add(source, target)
    assert not stand_in.calls["cuMemcpyDtoH"] and not stand_in.launches
    source[:] = 0
    assert target[4] == 4


class Foreign:
    """An array of another library."""

    def __init__(self, values, **more):
        self.array = ti.ndarray(ti.f32, values.shape)
        self.array.from_numpy(values)
        data = self.array._array.address, more.pop("read_only", False)
        self.__cuda_array_interface__ = {"shape": values.shape, "typestr": "<f4", "data": data, "version": 3, **more}


def test_the_cuda_array_interface(cuda):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    source = Foreign(values, shape=(3, 2), strides=(4, 12), read_only=True, stream=1)
    target = Foreign(np.ones((3, 2), np.float32))
    add(source, target)
    assert (target.array.to_numpy() == values.T + 1).all()
    with pytest.raises(ti.TaichiRuntimeError, match="read-only"):
        add(target, source)
    with pytest.raises(TypeError, match="has a mask"):
        add(Foreign(values, mask=source), target)


def test_a_launch_is_ordered_with_the_stream_of_its_array(stand_in):
    source, target, seen = Foreign(np.zeros(4, np.float32), stream=77), ti.ndarray(ti.f32, 4), []
    cells = [stand_in.on_device(x._array.address, 16).view(np.float32) for x in (source.array, target)]
    stand_in.streams[77].waiting.append(lambda: cells[0].fill(5))
    add(source, target)
    stand_in.streams[77].waiting.append(lambda: seen.extend(cells[1]))
    stand_in.streams[77].run()
    assert seen == [5] * 4


def test_torch_tensors_on_the_gpu(cuda):
    if not (emulated_gpu.ON_HARDWARE and (torch := pytest.importorskip("torch")).cuda.is_available()):
        pytest.skip("needs a real GPU, and a torch that can use it")
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            source = torch.arange(1 << 22, device="cuda").reshape(2048, -1).T
            target = torch.ones(2048, 2048, dtype=torch.int64, device="cuda")
            add(source, target)
            assert torch.equal(target, source + 1)


def test_everything_goes_back_to_the_driver(stand_in):
    x = ti.ndarray(ti.f32, 10**6)
    add(np.ones(10**6, np.float32), x)
    held = len(stand_in.allocations)
    del x
    gc.collect()
    assert len(stand_in.allocations) == held - 1
    ti.reset()
    gc.collect()
    assert not stand_in.allocations and stand_in.calls["cuModuleUnload"] == 1 and not stand_in.contexts()


def test_exhausted_memory_is_an_error_that_passes(gpu):
    with pytest.raises(MemoryError, match="cannot allocate 8,000,000,000,000 bytes on "):
        ti.ndarray(ti.f64, (10**6, 10**6))
    assert ti.ndarray(ti.f64, 10)[9] == 0
