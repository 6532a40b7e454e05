"""The few functions of `cuda.bindings.driver` that Tiercel calls, as strict as NVIDIA's manual allows.

Work waits on its stream until something has to wait for it, so a missing synchronisation gives a wrong answer.
New memory is not zero, and every address must lie in an allocation.
"""

import base64
import bisect
import collections
import ctypes
import enum
import functools
import mmap
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emulated_gpu import threads
from emulated_gpu.collectives import Fault

IR_MARK = "// LLVM IR: "
_FENCE, _POISON = 256, 0xCD
_WITHOUT_CONTEXT = ("cuInit", "cuDriver", "cuDevice", "cuCtxPush")


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_INVALID_VALUE = 1
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NOT_INITIALIZED = 3
    CUDA_ERROR_NO_DEVICE = 100
    CUDA_ERROR_INVALID_CONTEXT = 201
    CUDA_ERROR_NOT_FOUND = 500


class _Refusal(Exception):
    pass


def _require(holds, status=CUresult.CUDA_ERROR_INVALID_VALUE):
    if not holds:
        raise _Refusal(status)


@dataclass
class _NodeParameters:
    func: Any = None
    gridDimX: int = 0
    gridDimY: int = 0
    gridDimZ: int = 0
    blockDimX: int = 0
    blockDimY: int = 0
    blockDimZ: int = 0
    sharedMemBytes: int = 0
    kernelParams: int = 0


@dataclass
class _Stream:
    waiting: collections.deque = field(default_factory=collections.deque)
    done: int = 0

    def mark(self):
        return self.done + len(self.waiting)

    def run(self, until=None):
        while self.waiting and (until is None or self.done < until):
            self.done += 1
            self.waiting.popleft()()


def _entry_point(method):
    """Gives the status first and then any results, as the bindings do."""

    @functools.wraps(method)
    def call(self, *args):
        name = method.__name__
        try:
            with self.lock:
                self.calls[name] += 1
                _require(self.started or name in ("cuInit", "cuDriverGetVersion"), CUresult.CUDA_ERROR_NOT_INITIALIZED)
                _require(name.startswith(_WITHOUT_CONTEXT) or self.contexts(), CUresult.CUDA_ERROR_INVALID_CONTEXT)
                result = method(self, *args)
        except _Refusal as refusal:
            return refusal.args
        return (CUresult.CUDA_SUCCESS, *(result if isinstance(result, tuple) else () if result is None else [result]))

    return call


def _with_entry_points(cls):
    for name, method in list(vars(cls).items()):
        if name.startswith("cu"):
            setattr(cls, name, _entry_point(method))
    return cls


def _enumeration(name, prefix, **members):
    return enum.IntEnum(name, {prefix + key: number for key, number in members.items()})


@_with_entry_points
class StandInDriver:
    CUresult = CUresult
    CUDA_KERNEL_NODE_PARAMS = _NodeParameters
    CUdevice_attribute = _enumeration(
        "CUdevice_attribute",
        "CU_DEVICE_ATTRIBUTE_",
        MULTIPROCESSOR_COUNT=16,
        COMPUTE_CAPABILITY_MAJOR=75,
        COMPUTE_CAPABILITY_MINOR=76,
        MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=97,
    )
    CUfunction_attribute = _enumeration("CUfunction_attribute", "CU_FUNC_ATTRIBUTE_", MAX_DYNAMIC_SHARED_SIZE_BYTES=8)
    CUpointer_attribute = _enumeration("CUpointer_attribute", "CU_POINTER_ATTRIBUTE_", DEVICE_ORDINAL=9)
    CUlimit = _enumeration("CUlimit", "CU_LIMIT_", STACK_SIZE=0)
    CUevent_flags = _enumeration("CUevent_flags", "CU_EVENT_", DISABLE_TIMING=2)

    def __init__(self, *, gpus=1, version=13000, capability=(7, 5), memory=8 << 30):
        self.gpus, self.version, self.capability, self.memory = gpus, version, capability, memory
        self.started, self.stack_limit = False, 1024
        self.lock, self._local = threading.RLock(), threading.local()
        self.calls = collections.Counter()
        self.streams = collections.defaultdict(_Stream)
        self.allocations = {}
        """Address to (bytes with a fence on each side, size, GPU)."""
        self._starts = []
        self.modules = []
        """The PTX of each that was loaded."""
        self.launches = collections.deque(maxlen=100)
        """The (name, blocks, block size) of the latest ones."""

    def contexts(self):
        return vars(self._local).setdefault("contexts", [])

    def _find(self, address, size=0):
        place = bisect.bisect(self._starts, address)
        _require(place and address + size <= self._starts[place - 1] + self.allocations[self._starts[place - 1]][1])
        return self._starts[place - 1]

    def on_device(self, address, size):
        self._find(address, size)
        return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)

    # Devices and contexts.

    def cuInit(self, flags):
        _require(self.gpus, CUresult.CUDA_ERROR_NO_DEVICE)
        self.started = True

    def cuDriverGetVersion(self):
        return self.version

    def cuDeviceGetCount(self):
        return self.gpus

    def cuDeviceGet(self, ordinal):
        return ordinal

    def cuDeviceGetAttribute(self, attribute, device):
        return {16: 1, 75: self.capability[0], 76: self.capability[1], 97: threads.MOST_SHARED}[attribute]

    def cuDevicePrimaryCtxRetain(self, device):
        return 1 + device

    def cuCtxPushCurrent(self, context):
        self.contexts().append(context)

    def cuCtxPopCurrent(self):
        return self.contexts().pop()

    def cuCtxGetLimit(self, limit):
        return self.stack_limit

    def cuCtxSetLimit(self, limit, value):
        _require(value <= 512 << 10)
        self.stack_limit = value

    # Memory.

    def cuMemGetInfo(self):
        return self.memory - sum(size for _, size, _ in self.allocations.values()), self.memory

    def cuMemAlloc(self, size):
        _require(size > 0)
        _require(size <= self.cuMemGetInfo()[1], CUresult.CUDA_ERROR_OUT_OF_MEMORY)
        room = np.frombuffer(mmap.mmap(-1, size + 2 * _FENCE, mmap.MAP_PRIVATE), np.uint8)
        room[: 1 << 20] = room[-_FENCE:] = _POISON
        address = room.ctypes.data + _FENCE
        self.allocations[address] = room, size, self.contexts()[-1] - 1
        bisect.insort(self._starts, address)
        return address

    def cuMemFree(self, address):
        _require(address in self.allocations)
        self._starts.remove(address)
        room, _, _ = self.allocations.pop(address)
        if (room[:_FENCE] != _POISON).any() or (room[-_FENCE:] != _POISON).any():
            raise Fault("a kernel wrote outside an allocation")

    def cuPointerGetAttribute(self, attribute, address):
        return self.allocations[self._find(address)][2]

    def _set(self, address, value, count, dtype):
        _require(address % np.dtype(dtype).itemsize == 0)
        cells = self.on_device(address, count * np.dtype(dtype).itemsize).view(dtype)
        self.streams[0].waiting.append(lambda: cells.fill(value))

    def cuMemsetD8(self, address, value, count):
        self._set(address, value, count, np.uint8)

    def cuMemsetD16(self, address, value, count):
        self._set(address, value, count, np.uint16)

    def cuMemsetD32(self, address, value, count):
        self._set(address, value, count, np.uint32)

    def cuMemcpyHtoD(self, target, source, size):
        self._find(target, size)
        self.streams[0].run()
        ctypes.memmove(target, source, size)

    def cuMemcpyDtoH(self, target, source, size):
        self._find(source, size)
        self.streams[0].run()
        ctypes.memmove(target, source, size)

    def cuMemcpyDtoD(self, target, source, size):
        self.streams[0].waiting.append(
            functools.partial(np.copyto, *(self.on_device(x, size) for x in (target, source)))
        )

    # Code.

    def cuModuleLoadData(self, image):
        _require(image.endswith(b"\0"))
        assembly, _, source = image[:-1].decode().partition(IR_MARK)
        self.modules.append(assembly)
        return threads.load(base64.b64decode(source).decode())

    def cuModuleUnload(self, module):
        for entry in module.values():
            entry.library = None

    def cuModuleGetFunction(self, module, name):
        _require(name.decode() in module, CUresult.CUDA_ERROR_NOT_FOUND)
        return module[name.decode()]

    def cuFuncSetAttribute(self, function, attribute, value):
        _require(value <= threads.MOST_SHARED)
        function.most_shared = value

    def _prepare(self, function, blocks, blocks_y, blocks_z, size, size_y, size_z, shared_bytes, parameters):
        """The launch, with the parameters as they are now."""
        _require(0 < blocks < 2**31 and 0 < size <= function.largest_block <= 1024 and len(function.params) <= 512)
        _require(blocks_y == blocks_z == size_y == size_z == 1 and shared_bytes <= function.most_shared)
        pointers = (ctypes.c_void_p * len(function.params)).from_address(parameters)
        words = [ctypes.c_uint64.from_address(pointer).value for pointer in pointers]

        def run():
            for word, (_, alignment) in zip(words, function.params, strict=True):
                if alignment and word and (word % alignment or not self._find(word)):
                    raise Fault(f"{function.name} is given a pointer that is not aligned to {alignment}")
            self.launches.append((function.name, blocks, size))
            function.run(blocks, size, shared_bytes, words)

        return run

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra):
        _require(not extra)
        self.streams[stream].waiting.append(self._prepare(function, gx, gy, gz, bx, by, bz, shared_bytes, parameters))

    def cuGraphCreate(self, flags):
        return []

    def cuGraphAddKernelNode(self, graph, dependencies, count, parameters):
        _require(list(dependencies) == graph[-1:] and count == len(dependencies))  # Only chains keep their order.
        graph.append(self._prepare(*vars(parameters).values()))
        return graph[-1]

    def cuGraphInstantiate(self, graph, flags):
        return list(graph)

    def cuGraphLaunch(self, ready, stream):
        _require(ready)
        self.streams[stream].waiting.extend(ready)

    def cuGraphDestroy(self, graph):
        graph.clear()

    def cuGraphExecDestroy(self, ready):
        ready.clear()

    # Streams.

    def cuStreamSynchronize(self, stream):
        self.streams[stream].run()

    def cuEventCreate(self, flags):
        return []

    def cuEventRecord(self, event, stream):
        event[:] = self.streams[stream], self.streams[stream].mark()

    def cuStreamWaitEvent(self, stream, event, flags):
        other, mark = event
        self.streams[stream].waiting.append(lambda: other.run(mark))
