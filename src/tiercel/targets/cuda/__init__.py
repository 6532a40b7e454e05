"""NVIDIA GPUs: LLVM makes PTX, which the driver finishes compiling and runs."""

from tiercel.targets.cuda.device import CudaDevice

__all__ = ["CudaDevice"]
