"""Which of this machine's adapters to use, for kernels and for drawing."""

from __future__ import annotations

import functools
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.extras import require
from tiercel.targets.device import Request

F64, INT64, SUBGROUPS, SUBGROUP_BARRIER = "shader-f64", "shader-int64", "subgroup", "subgroup-barrier"
FLOAT_ATOMICS, INT64_ATOMICS = "shader-float32-atomic", "shader-int64-atomic-all-ops"
FEATURES = frozenset({F64, INT64, SUBGROUPS, SUBGROUP_BARRIER, FLOAT_ATOMICS, INT64_ATOMICS})

_INTERFACES = {"vulkan": "Vulkan", "metal": "Metal", "dx12": "D3D12"}
_KINDS = ["DiscreteGPU", "IntegratedGPU"]
_LONG_LOOP = """
@group(0) @binding(0) var<storage, read_write> count: u32;
@compute @workgroup_size(1) fn main() {
    var n = 0u;
    while n < count { n += 1u + (n >> 20u); }  // A plain `n += 1u` would be solved without a loop.
    count = n;
}
"""


class AdapterError(TaichiRuntimeError):
    """No adapter serves a request."""


def is_software(adapter: Any) -> bool:
    return bool(adapter.info["adapter_type"] == "CPU")


@functools.cache
def adapters() -> list[Any]:
    """The best comes first."""

    def rank(adapter: Any) -> tuple[bool, bool, int]:
        kind, interface = adapter.info["adapter_type"], adapter.info["backend_type"]
        return is_software(adapter), interface not in _INTERFACES.values(), [*_KINDS, kind].index(kind)

    return sorted(require("wgpu", "gpu").gpu.enumerate_adapters_sync(), key=rank)


@functools.cache
def open_device(adapter: Any) -> Any:
    return adapter.request_device_sync(required_features=sorted(FEATURES & adapter.features))


def choose(request: Request) -> Any:
    """An arch takes the adapters of its own interface, or else any GPU's. Software serves only if it is asked for."""
    try:
        found = adapters()
    except ModuleNotFoundError as error:
        raise AdapterError(str(error)) from None
    gpus = [adapter for adapter in found if not is_software(adapter)]
    own = [adapter for adapter in found if adapter.info["backend_type"] == _INTERFACES.get(request.arch)]
    listed = [adapter for adapter in own if adapter in gpus]
    if not listed and not (request.is_one_of_many and request.arch in _INTERFACES):
        listed = [adapter for adapter in gpus if adapter.info["backend_type"] == gpus[0].info["backend_type"]] or own
    if not listed:
        raise AdapterError(f"WebGPU finds no GPU for it, among: {'; '.join(x.summary for x in found) or 'nothing'}")
    if not 0 <= request.index < len(listed):
        raise AdapterError(f"there is no adapter number {request.index} among: {'; '.join(x.summary for x in listed)}")
    adapter = listed[request.index]
    if is_software(adapter) and _cuts_loops_short(adapter):
        raise AdapterError(f"{adapter.summary} silently ends long loops early: install a later version of Mesa")
    return adapter


@functools.cache
def _cuts_loops_short(adapter: Any) -> bool:
    """Older versions of Mesa's software driver stop a thread's loops after 65,535 iterations."""
    device, count = open_device(adapter), (70_000).to_bytes(4, "little")
    buffer = device.create_buffer_with_data(data=count, usage="STORAGE|COPY_SRC")
    compute = {"module": device.create_shader_module(code=_LONG_LOOP)}
    pipeline = device.create_compute_pipeline(layout="auto", compute=compute)
    entries = [{"binding": 0, "resource": {"buffer": buffer}}]
    encoder = device.create_command_encoder()
    commands = encoder.begin_compute_pass()
    commands.set_pipeline(pipeline)
    commands.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    commands.dispatch_workgroups(1)
    commands.end()
    device.queue.submit([encoder.finish()])
    return bytes(device.queue.read_buffer(buffer)) != count
