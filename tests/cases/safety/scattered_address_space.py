"""Kernels load when the free pages of the address space lie gigabytes apart, as they do between large arrays."""

import mmap
import sys

import taichi as ti

ti.init(arch=ti.cpu, offline_cache=False)


@ti.kernel
def line(x: float, slope: ti.template()) -> float:
    return x * slope + 0.25


assert line(2, 1.5) == 3.25
if sys.platform == "linux":
    pages = [mmap.mmap(-1, 4096) for _ in range(3000)]
    reserves = [mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE, prot=0) for _ in range(30)]
    pages += [mmap.mmap(-1, 4096) for _ in range(3000)]
    pages[0].close()
assert [line(2, k + 0.5) for k in range(4)] == [1.25, 3.25, 5.25, 7.25]
