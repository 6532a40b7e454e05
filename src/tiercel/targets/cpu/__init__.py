"""The CPU target: one iteration a SIMD lane, on a pool of native threads."""

from tiercel.targets.cpu.device import CpuDevice

__all__ = ["CpuDevice"]
