"""Ahead-of-time modules: finished code that C, C++ and Python programs load and run without the compiler."""

from tiercel.aot.capabilities import DeviceCapability
from tiercel.aot.loading import load
from tiercel.aot.module import Module, export, export_as

__all__ = ["DeviceCapability", "Module", "export", "export_as", "load"]
