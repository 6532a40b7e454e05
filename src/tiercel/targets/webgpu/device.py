"""A WebGPU adapter as a device."""

from __future__ import annotations

from tiercel.ir import Kernel
from tiercel.passes.spread_threads import Machine
from tiercel.targets.device import DeviceOptions, Request
from tiercel.targets.gpu.device import GpuDevice
from tiercel.targets.gpu.plan import Plan
from tiercel.targets.webgpu import adapters
from tiercel.targets.webgpu.compiler import compile_kernel
from tiercel.targets.webgpu.executable import WebGpuExecutable
from tiercel.targets.webgpu.memory import WebGpu, gpu_of


class WebGpuDevice(GpuDevice):
    gpu: WebGpu
    executable_type = WebGpuExecutable

    def __init__(self, options: DeviceOptions | None = None) -> None:
        options = options or DeviceOptions(arch="vulkan")
        gpu = gpu_of(adapters.choose(Request(options.arch, options.index)))
        limits = gpu.device.limits
        largest_block = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
        self.machine = Machine(gpu.name, options.block_size, largest_block, has_whole_warps=False)
        self.features = adapters.FEATURES & gpu.device.features
        self.largest_allocation = gpu.largest_allocation
        super().__init__(options, gpu, f"webgpu {self.machine} {sorted(self.features)}")

    @staticmethod
    def obstacle(request: Request) -> str | None:
        try:
            adapters.choose(request)
        except adapters.AdapterError as error:
            return str(error)
        return None

    def plan(self, kernel: Kernel) -> Plan:
        return compile_kernel(kernel, self.options, self.machine, self.features)
