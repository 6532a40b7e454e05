"""`ti.pytorch`: kernels as PyTorch operators."""

from tiercel.pytorch.operators import operator

__all__ = ["operator"]
