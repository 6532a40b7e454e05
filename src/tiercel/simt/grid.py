"""What concerns all the threads of a loop."""

from tiercel.passes import thread_ops as threads
from tiercel.simt.operation import operation


@operation
def memfence() -> None:
    """Every thread sees this one's earlier writes before its later ones."""
    threads.GRID_FENCE()
