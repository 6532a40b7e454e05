"""`ti.pytorch`: kernels as PyTorch operators, and the back end for `torch.compile`."""

from tiercel.pytorch.compiling import backend, fallbacks
from tiercel.pytorch.operators import operator

__all__ = ["backend", "fallbacks", "operator"]
