"""Fields that are split over the ranks of an MPI job. Kernels run on them as they are."""

from tiercel.distributed.grid import Grid

__all__ = ["Grid"]
