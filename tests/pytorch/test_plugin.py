import importlib.metadata
from types import SimpleNamespace

import emulated_gpu
import numpy as np
import pytest

import tiercel as ti

torch = pytest.importorskip("torch")


def test_the_entry_point_names_the_back_end():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="tiercel")
    assert entry.load() is ti.pytorch.backend


def test_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.4.1")
    with pytest.raises(RuntimeError, match=r"this is torch 2\.4\.1"):
        ti.pytorch.backend(None, [])


def test_other_compilations_keep_their_own_code_generator(same_as_eager):
    from torch._inductor.codegen import common, cpp

    same_as_eager(lambda x: x + 1, torch.ones(3))
    assert isinstance(common.get_scheduling_for_device("cpu")(None), cpp.CppScheduling)


@pytest.mark.skipif(emulated_gpu.ON_HARDWARE, reason="it passes the host's tensors for a GPU's")
def test_kernels_scheduled_for_a_gpu(same_as_eager, monkeypatch):
    """A torch without CUDA makes no such tensors, so each launch gets copies of these on the emulated GPU."""
    from tiercel.pytorch.inductor import launching

    on_gpu, tensors, launches = launching._on_gpu, {}, []

    def data_ptr(tensor):
        address = torch._C.TensorBase.data_ptr(tensor)
        tensors[address] = tensor
        return address

    def with_copies(kernel, _):
        count, launch = len(kernel.args), on_gpu(kernel, SimpleNamespace(index=0))

        def run(*values):
            storages = [tensors[address].untyped_storage() for address in values[count:]]
            hosts = [torch.empty(0, dtype=torch.uint8).set_(storage).numpy() for storage in storages]
            copies = [ti.ndarray(ti.u8, len(host)) for host in hosts]
            for host, copy in zip(hosts, copies, strict=True):
                copy.from_numpy(host)
            moves = [copy._array.address - host.ctypes.data for host, copy in zip(hosts, copies, strict=True)]
            launch(*values[:count], *map(int, np.add(values[count:], moves)))
            for host, copy in zip(hosts, copies, strict=True):
                host[:] = copy.to_numpy()
            launches.append(kernel.name)

        return run

    monkeypatch.setattr(launching, "is_gpu", lambda _: True)
    monkeypatch.setattr(launching, "_on_gpu", with_copies)
    monkeypatch.setattr(launching, "_gpu", launching._gpu.__wrapped__)
    monkeypatch.setattr(launching, "current_stream", lambda _: 0)
    monkeypatch.setattr(torch.Tensor, "data_ptr", data_ptr)
    with emulated_gpu.checked(), torch._inductor.config.patch(force_disable_caches=True):
        ti.init(ti.cuda, enable_fallback=False, offline_cache=False)
        x, y = torch.randn(40, 300), torch.randn(300, 40)
        same_as_eager(lambda x, y: ((x + y.T).softmax(-1), x.sum(), x.amax(0), x.cumsum(1)), x, y, atol=1e-4, rtol=1e-4)
        ti.reset()
    assert launches
