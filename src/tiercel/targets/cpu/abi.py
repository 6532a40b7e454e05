"""The records through which Python, kernels and the thread pool talk. Each field is eight bytes; these are offsets.

A number travels as an i64 or a double, whatever its type.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from enum import IntEnum

from tiercel.ir import DataType, Kernel
from tiercel.ir.types import f32, f64, i32, i64, u64
from tiercel.targets.interface import Interface

SLOT = 8
CACHE_LINE = 128
MOST_THREADS = 256
MOST_CHUNKS = 256
PACK_WIDTH = 4
SHARED_SYMBOL = "tiercel_shared"
WAITING = 3  # The status of a launch that has not started, since another is still running.


class Shared(IntEnum):
    """One for the process, and one in each exported module. What different threads write lies in different lines."""

    STOP = 0  # Nonzero ends the launch: the status of the task that failed, or of an interrupt.
    LOCK = 8  # A PyThread lock, held for the whole of a launch.
    RUN = 16  # status run(job)
    MAIN_THREAD = 32
    INTERRUPTIBLE = 40  # Zero, unless the main thread made the running launch: then 1 + the interrupts so far.
    PYTHON_HANDLER = 48  # The SIGINT handler that ours stands in front of.
    OUR_HANDLER = 56
    WORKERS = 64  # Threads started, the caller included.
    SCRATCH = 80  # Zeroed memory for private copies.
    SCRATCH_SIZE = 88
    KNOWN_HANDLER = 96  # The SIGINT handler that was in place when Python last looked.
    PATIENCE = 104  # How many interrupts a launch sits out.
    HOST = CACHE_LINE  # A `Host`.
    GENERATION = 2 * CACHE_LINE
    JOB = 2 * CACHE_LINE + 8
    BUSY = 3 * CACHE_LINE  # Workers that are looking at the job.
    THREADS = 4 * CACHE_LINE  # A `Thread` for each.
    SIZE = THREADS + MOST_THREADS * CACHE_LINE


class Host(IntEnum):
    """What native code needs from the program that it runs in. Exported modules have this layout built in."""

    CONTEXT = 0
    REPORT = 8  # report(frame, site, details)
    START_THREAD = 16  # start_thread(context, function, number, count): on success, sets *count to number + 1.
    NEW_LOCK = 24  # new_lock(context), which any thread may release; or 0.
    ACQUIRE = 32  # acquire(lock, 1)
    RELEASE = 40
    CALLOC = 48
    FREE = 56
    YIELD = 64
    SIZE = 72


class Thread(IntEnum):
    NEXT = 0  # The chunks that it has yet to run. Others may take them.
    END = 8
    ASLEEP = 64
    WAKE = 72  # A lock that it sleeps on.


class Frame(IntEnum):
    """One for a launch: these, then the kernel's arguments, its memories and its results."""

    OWNER = 0  # Names the executable to Python.
    THREADS = 8
    SEED = 16
    WORKSPACE = 24  # The hosts of exported modules fill in the fields so far, and leave the others zero.
    NEXT_SEED = 32  # The address of the device's counter.
    LAST_SEED = 40  # Where the executable keeps the seed of its latest launch.
    TEAM = 48  # Zero, or the `Team` whose threads run the loops in place of the pool's.
    ARGS = 56


class Team(IntEnum):
    """The functions of another library's OpenMP runtime."""

    FORK = 0  # GOMP_parallel
    SIZE = 8  # omp_get_max_threads
    NUMBER = 16  # omp_get_thread_num


class Job(IntEnum):
    """One for a run of a parallel loop: these, then a `Private` for each, then the values that the body uses."""

    TASK = 0  # status task(job, chunk, thread)
    CHUNKS = 8
    THREADS = 16
    WORK = 24  # Rough cycles for the whole loop, were there no atomics.
    ATOMIC_WORK = 32  # Further cycles if atomics that have no private copy must be atomic.
    PRIVATE_WORK = 40  # The same for those that could have one.
    PRIVATES = 48
    ALONE = 56  # Whether one thread runs it all.
    SCRATCH = 64  # Zero, or the private copies: those of thread t are at SCRATCH + t * SCRATCH_STRIDE.
    SCRATCH_STRIDE = 72
    FRAME = 80
    GRAIN = 88  # Steps in a chunk. A step is one vector of iterations.
    STEPS = 96
    PARTIALS = 104  # For each chunk, its part of each reduction.
    PHASE = 112  # In a loop with a halo: 0 while the even chunks run, and 1 for the odd ones.
    PACKING_GAIN = 120  # The work that private copies save even on one thread.
    REST = 128


class Private(IntEnum):
    """A buffer that a loop only adds to, or a pack of components of such buffers."""

    ADDRESS = 0
    BYTES = 8
    TYPE = 16  # An index into PRIVATE_TYPES.
    OFFSET = 24  # Of its copy, within a thread's scratch.
    PARTS = 32  # Zero for a buffer.
    PART_ADDRESSES = 40
    PART_STEPS = PART_ADDRESSES + PACK_WIDTH * SLOT
    SIZE = PART_STEPS + PACK_WIDTH * SLOT


PACKED_TYPES = (f32, f64)
PRIVATE_TYPES = (*PACKED_TYPES, i32, i64)


def carrier(type: DataType) -> DataType:
    return f64 if type.is_float else u64 if type is u64 else i64


def layout(types: Sequence[DataType], before: str = "", after: str = "") -> struct.Struct:
    return struct.Struct(f"={before}{''.join(carrier(type).code for type in types)}{after}")


def frame_layouts(interface: Interface) -> tuple[struct.Struct, struct.Struct]:
    """Of a frame up to its results, and of those."""
    return layout(interface.args, f"{Frame.ARGS // SLOT}Q", f"{interface.memory_count}Q"), layout(interface.results)


def frame_offsets(kernel: Kernel) -> tuple[dict[object, int], int]:
    """Where each argument and memory lies in the frame, and where the results start."""
    inputs = [*kernel.args, *kernel.memories]
    return {item: Frame.ARGS + SLOT * k for k, item in enumerate(inputs)}, Frame.ARGS + SLOT * len(inputs)
