"""For kernels that are written thread by thread: warps, blocks and the grid of a GPU."""

from tiercel.simt import block, grid, subgroup, warp

__all__ = ["block", "grid", "subgroup", "warp"]
