"""`pytest -p emulated_gpu.plugin` runs a whole suite, such as Taichi's, with `ti.cuda` emulated."""

import emulated_gpu

_installation = emulated_gpu.installed()
_installation.__enter__()
