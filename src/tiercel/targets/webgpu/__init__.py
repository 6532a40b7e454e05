"""The target for any GPU that WebGPU reaches, through wgpu and WGSL."""

from tiercel.targets.webgpu.device import WebGpuDevice

__all__ = ["WebGpuDevice"]
