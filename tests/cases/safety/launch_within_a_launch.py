"""Python that a kernel calls, through `print` or a C pointer, gets an error if it launches a kernel, and no hang."""

import contextlib
import ctypes

import taichi as ti

ti.init(arch=ti.cpu)


@ti.kernel
def inner() -> int:
    return 7


@ctypes.CFUNCTYPE(ctypes.c_int)
def callback():
    try:
        return inner()
    except ti.TaichiRuntimeError:
        return -1


@ti.kernel
def calls() -> int:
    return callback()


@ti.kernel
def prints():
    print("hello")


class Console:
    def write(self, text):
        inner()


assert calls() == -1
try:
    with contextlib.redirect_stdout(Console()):
        prints()
except ti.TaichiRuntimeError as error:
    assert "cannot launch another" in str(error)
else:
    raise AssertionError("nothing was raised")
assert inner() == 7
