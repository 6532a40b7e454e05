"""Commands for a WebGPU device, which are submitted when there are many or when a result is needed."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiercel.layout.allocation import round_up

MOST_STASHED = 64 << 10
"""Bytes that can travel with one command."""
PIECE = 8 << 20
"""Larger transfers go piece by piece, so that the buffers in between stay small."""
_STASH = 4 * MOST_STASHED
_MOST_DISPATCHES = 128
_MOST_UNDER_WAY = 32  # Batches. A program that never waits would otherwise queue without end.


class Wanted(NamedTuple):
    buffer: Any
    offset: int
    size: int
    host_address: int


def host_bytes(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address))


class Batch:
    def __init__(self, device: Any) -> None:
        self.device = device
        self.stash = device.create_buffer(size=_STASH, usage="UNIFORM|COPY_SRC|COPY_DST")
        """Holds the inputs of the batch's dispatches, and its small uploads."""
        self._alignment = device.limits["min-uniform-buffer-offset-alignment"]
        self._under_way = 0
        self._landing: Any = None
        self._begin()

    def _begin(self) -> None:
        self._encoder: Any = None
        self._pass: Any = None
        self._stashed, self._dispatches = bytearray(), 0
        self._inputs, self._inputs_offset = b"", 0

    def _stow(self, data: bytes | memoryview) -> int:
        if len(self._stashed) > _STASH - 2 * MOST_STASHED:
            self.submit()
        offset = len(self._stashed)
        self._stashed += data
        self._stashed += bytes(-len(self._stashed) % self._alignment)
        return offset

    @property
    def encoder(self) -> Any:
        """For commands other than dispatches."""
        if self._pass:
            self._pass.end()
            self._pass = None
        self._encoder = self._encoder or self.device.create_command_encoder()
        return self._encoder

    def dispatch(self, pipeline: Any, group: Any, inputs: bytes, blocks: int) -> None:
        if inputs is not self._inputs:
            self._inputs_offset, self._inputs = self._stow(inputs), inputs
        commands = self._pass = self._pass or self.encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        commands.set_bind_group(0, group, (self._inputs_offset,))
        commands.dispatch_workgroups(blocks)
        self._dispatches += 1
        if self._dispatches >= _MOST_DISPATCHES:
            self.submit()

    def write(self, buffer: Any, offset: int, data: memoryview) -> None:
        if len(data) <= MOST_STASHED:
            start = self._stow(data)
            self.encoder.copy_buffer_to_buffer(self.stash, start, buffer, offset, len(data))
            return
        self.submit()  # What the queue is given to write goes ahead of the next batch.
        for start in range(0, len(data), PIECE):
            self.device.queue.write_buffer(buffer, offset + start, data[start : start + PIECE])

    def submit(self) -> None:
        if not self._encoder:
            return
        commands, stashed = self.encoder.finish(), self._stashed
        self._begin()
        if stashed:
            self.device.queue.write_buffer(self.stash, 0, stashed)
        self.device.queue.submit([commands])
        self._under_way += 1
        if self._under_way > _MOST_UNDER_WAY:
            self._under_way = 0
            self.device.queue.on_submitted_work_done_sync()

    def read(self, wanted: Sequence[Wanted]) -> None:
        """Brings all of them to the host with one wait."""
        spans = [round_up(x.offset % 4 + x.size, 4) for x in wanted]
        # If the wait is interrupted, the buffer stays half mapped, and so is not kept.
        landing, self._landing, start = self._landing, None, 0
        if landing is None or landing.size < sum(spans):
            landing = self.device.create_buffer(size=max(2 * sum(spans), MOST_STASHED), usage="MAP_READ|COPY_DST")
        for x, span in zip(wanted, spans, strict=True):
            self.encoder.copy_buffer_to_buffer(x.buffer, x.offset & ~3, landing, start, span)
            start += span
        self._under_way = 0
        self.submit()
        landing.map_sync("READ_NOSYNC", 0, start)
        place = np.frombuffer(landing.read_mapped(copy=False), np.uint8).ctypes.data
        for x, span in zip(wanted, spans, strict=True):
            ctypes.memmove(x.host_address, place + x.offset % 4, x.size)
            place += span
        landing.unmap()
        self._landing = landing
