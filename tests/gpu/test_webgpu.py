"""What is peculiar to WebGPU: adapters, their limits, buffers that many fields share, and batches."""

import gc
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tiercel as ti
from tiercel.runtime.program import program
from tiercel.targets.device import Request
from tiercel.targets.webgpu import adapters
from tiercel.targets.webgpu.heap import Heap, split


@pytest.fixture
def machine(monkeypatch):
    """Takes the adapters to be found, each as "kind interface"."""

    def install(*names):
        found = [
            SimpleNamespace(summary=name, info=dict(zip(("adapter_type", "backend_type"), name.split(), strict=True)))
            for name in names
        ]
        wgpu = SimpleNamespace(gpu=SimpleNamespace(enumerate_adapters_sync=lambda: found))
        monkeypatch.setitem(sys.modules, "wgpu", wgpu)
        monkeypatch.setattr(adapters, "adapters", adapters.adapters.__wrapped__)
        monkeypatch.setattr(adapters, "_cuts_loops_short", lambda _: False)

    return install


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [
        (Request("vulkan"), "DiscreteGPU Vulkan"),
        (Request("vulkan", 1), "IntegratedGPU Vulkan"),
        (Request("dx12"), "IntegratedGPU D3D12"),
        (Request("metal"), "DiscreteGPU Vulkan"),
        (Request("opengl", is_one_of_many=True), "DiscreteGPU Vulkan"),
    ],
)
def test_the_choice_of_an_adapter(machine, asked, chosen):
    machine("CPU Vulkan", "DiscreteGPU OpenGL", "IntegratedGPU D3D12", "IntegratedGPU Vulkan", "DiscreteGPU Vulkan")
    assert adapters.choose(asked).summary == chosen
    with pytest.raises(adapters.AdapterError, match="no adapter number 2"):
        adapters.choose(Request(asked.arch, 2, asked.is_one_of_many))


def test_software_serves_only_the_arch_that_names_it(machine, monkeypatch, capsys):
    machine("CPU Vulkan", "CPU OpenGL")
    monkeypatch.setenv("TI_ENABLE_CUDA", "0")
    assert adapters.choose(Request("vulkan")).summary == "CPU Vulkan"
    for arch in (ti.gpu, ti.metal, ti.opengl):
        ti.init(arch)
        assert program().config.arch is ti.cpu and capsys.readouterr().err.count("kernels run on the CPU") == 1


def test_a_driver_that_cuts_loops_short_is_refused(machine, monkeypatch):
    machine("CPU Vulkan")
    monkeypatch.setattr(adapters, "_cuts_loops_short", lambda _: True)
    with pytest.raises(RuntimeError, match="CPU Vulkan silently ends long loops"):
        ti.init(ti.vulkan, enable_fallback=False)


def test_missing_wgpu_names_the_extra(machine, monkeypatch):
    machine()
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(RuntimeError, match=r"\[gpu\]"):
        ti.init(ti.vulkan, enable_fallback=False)


def test_an_adapter_without_any_feature(webgpu, capsys):
    program().device.features = frozenset()
    x, bins = ti.field(ti.f16, 1000), ti.field(ti.f32, 7)
    cells = ti.field(ti.f32)
    ti.root.pointer(ti.i, 100).dense(ti.i, 10).place(cells)

    @ti.kernel
    def work(values: ti.types.ndarray()) -> float:
        total = 0.0
        for i, j in values:
            angle = ti.atan2(values[i, j], 1) + ti.tanh(values[i, j]) ** 1.5 + ti.tan(ti.asin(values[i, j] / 2))
            total += angle + (ti.random() < 1)
            bins[j] += 1
            cells[i * 20] += 1
        for i in cells:
            x[i] = ti.cast(cells[i], ti.f16)
        print(bins[3])
        return total

    values = np.random.default_rng(0).random((50, 7), np.float32)
    expected = np.arctan(values) + np.tanh(values) ** 1.5 + np.tan(np.arcsin(values / 2)) + 1
    assert work(values) == pytest.approx(expected.sum(), rel=1e-5)
    assert float(capsys.readouterr().out) == 50 and (x.to_numpy() == 7 * (np.arange(1000) % 20 == 0)).all()


@pytest.mark.parametrize(
    ("dtype", "feature"), [(ti.f64, adapters.F64), (ti.u64, adapters.INT64), (ti.i64, adapters.INT64_ATOMICS)]
)
def test_a_missing_feature_is_named_with_the_adapter(webgpu, dtype, feature):
    device, total = program().device, ti.field(dtype, ())
    device.features -= {feature}

    @ti.kernel
    def count():
        for i in range(100):
            total[None] += i

    with pytest.raises(ti.TaichiCompilationError, match=f"lacks the feature {feature}:") as caught:
        count()
    assert device.gpu.name in str(caught.value)


@ti.real_func
def depth(n: int) -> int:
    if n == 0:
        return 0
    return depth(n - 1) + 1


@pytest.mark.parametrize(
    ("operation", "complaint"),
    [(depth, "calls itself"), (ti.simt.warp.ballot, "needs ti.cuda"), (lambda _: ti.simt.grid.memfence(), "fence")],
)
def test_what_wgsl_lacks_is_refused(webgpu, operation, complaint):
    x = ti.field(ti.i32, 4)

    @ti.kernel
    def work():
        for i in x:
            operation(x[i])

    with pytest.raises(ti.TaichiCompilationError, match=complaint):
        work()


def test_limits_are_named(webgpu, monkeypatch):
    device = program().device
    with pytest.raises(MemoryError, match="max-storage-buffer-binding-size"):
        ti.ndarray(ti.u8, device.largest_allocation + 1)
    x, y = ti.field(ti.f32, 4), ti.field(ti.i32, 4)

    @ti.kernel
    def work():
        for i in x:
            y[int(x[i])] += 1

    monkeypatch.setitem(device.gpu.device.limits, "max-storage-buffers-per-shader-stage", 1)
    with pytest.raises(ti.TaichiCompilationError, match="max-storage-buffers-per-shader-stage"):
        work()


def test_a_loop_may_use_more_fields_than_a_shader_has_bindings(webgpu):
    fields = [ti.field(ti.i32, 20_000) for _ in range(150)]

    @ti.kernel
    def chain():
        for i in range(20_000):
            for k in ti.static(range(1, len(fields))):
                fields[k][i] = fields[k - 1][i] + i

    chain()
    assert (fields[-1].to_numpy() == 149 * np.arange(20_000)).all()


def test_one_kernel_takes_arrays_from_any_buffers(webgpu):
    @ti.kernel
    def add(source: ti.types.ndarray(), target: ti.types.ndarray()):
        for i in range(5):
            target[i] += source[i] + 1

    arrays, expected = [ti.ndarray(ti.i32, n) for n in (5, 5, 3 << 20, 20 << 20)], [0] * 4
    assert len({split(x._array.address)[0] for x in arrays}) > 1
    for source, target in [(0, 1), (1, 2), (2, 3), (3, 0), (1, 0), (2, 2)]:
        add(arrays[source], arrays[target])
        expected[target] += expected[source] + 1
    assert [x[4] for x in arrays] == expected


def test_freed_memory_is_zero_when_it_is_used_again_and_goes_back_at_the_end(webgpu):
    for size in (1000, 1000, 1 << 20, 1 << 20):
        x = ti.ndarray(ti.i32, size)
        assert not x.to_numpy().any()
        x.fill(7)
        assert x[size - 1] == 7
        del x
    heap = program().device.gpu.heap
    ti.reset()
    gc.collect()
    assert not heap.chunks


def test_the_heap_never_hands_out_a_byte_twice():
    heap, held, rng = Heap(lambda size: size, 1 << 24), [], random.Random(0)
    for _ in range(3000):
        if held and rng.random() < 0.48:
            heap.give_back(*held.pop(rng.randrange(len(held))))
        else:
            address, size = heap.take(wanted := int(2 ** rng.uniform(0, 22)))
            assert wanted <= size <= heap.locate(address)[0] - split(address)[1]
            assert all(address + size <= other or other + length <= address for other, length in held)
            held.append((address, size))
    for allocation in held:
        heap.give_back(*allocation)
    assert not heap.chunks


def test_launches_go_in_batches_and_elements_come_in_pages(webgpu, monkeypatch):
    x = ti.field(ti.i32, 2000)

    @ti.kernel
    def add(amount: int):
        for i in x:
            x[i] += amount

    ti.sync()
    queue, submitted = program().device.gpu.device.queue, []
    monkeypatch.setattr(queue, "submit", lambda commands, submit=queue.submit: submitted.append(submit(commands)))
    for amount in range(100):
        add(amount)
        x[amount] = -1
    assert not submitted
    expected = [sum(range(k + 1, 100)) - 1 for k in range(100)] + [4950] * 1900
    assert [x[i] for i in range(2000)] == expected and len(submitted) <= 2
    x[5] = 9
    assert x[5] == 9 and len(submitted) <= 2


def test_many_launches_with_many_arguments_keep_their_own(webgpu):
    total, wide = ti.field(ti.i32, ()), ti.types.vector(500, ti.i32)

    @ti.kernel
    def add(v: wide):
        total[None] += v[499]

    for k in range(200):
        add(wide(k))
    assert total[None] == sum(range(200))


def test_a_serial_loop_may_be_long(webgpu):
    @ti.kernel
    def last(n: int) -> ti.u32:
        x = ti.u32(1)
        ti.loop_config(serialize=True)
        for _ in range(n):
            x *= ti.u32(3)
        return x

    assert last(200_000) == pow(3, 200_000, 2**32)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 1e-15)])
def test_strict_math_is_accurate(webgpu, dtype, tolerance):
    ti.init(ti.vulkan, fast_math=False, offline_cache=False)
    functions = {ti.exp: np.exp, ti.log: np.log, ti.sin: np.sin, ti.tanh: np.tanh, ti.round: np.round}

    @ti.kernel
    def apply(x: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in x:
            for k, function in ti.static(enumerate(functions)):
                out[k, i] = function(x[i])

    x, out = np.random.default_rng(0).uniform(0, 80, 999).astype(dtype), np.zeros((len(functions), 999), dtype)
    apply(x, out)
    np.testing.assert_allclose(out, [function(x.astype(float)) for function in functions.values()], rtol=tolerance)
