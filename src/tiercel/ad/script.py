"""Launches that can be run again: for checkpoints, and for finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

from tiercel.ad.memory import Cells, Originals, Shadows, Snapshot, snapshot
from tiercel.ad.recording import Recorder, Recording
from tiercel.ad.taped import Options, TapedKernel
from tiercel.targets.device import Storage


class Forgetful:
    """Runs launches, and keeps nothing."""

    def __init__(self, shadows: Shadows) -> None:
        self.shadows = shadows

    def launch(
        self, kernel: TapedKernel, args: list[Any], memories: Sequence[Storage], foreign: Sequence[Storage] = ()
    ) -> Sequence[Any]:
        return kernel.variant().forward(args, memories, self.shadows)

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    host_write = begin_opaque = end_opaque = backward = _ignore


class Segment:
    """A run of steps, and the cells that they wrote as they were before the first."""

    def __init__(self) -> None:
        self.entry = Originals()
        self.actions: list[Callable[[Recorder], object]] = []
        self.launches = 0

    def play(self, recorder: Recorder) -> None:
        for action in self.actions:
            action(recorder)


class Script:
    """Passes steps on to a recorder, and keeps them in segments.

    With `checkpoints`, segment `k` has `k` launches. So T launches make about sqrt(2 T) segments of at most that
    length, though T is not known beforehand. The way back records one segment at a time.
    """

    def __init__(self, inner: Recorder, options: Options, shadows: Shadows, *, checkpoints: bool) -> None:
        self.inner, self.options, self.shadows, self.checkpoints = inner, options, shadows, checkpoints
        self.segments = [Segment()]
        self._opaque = False
        self._unread: tuple[Sequence[Cells], list[Snapshot]] = (), []
        """The latest write from Python, and the list that awaits the values it wrote."""
        self._inputs: dict[Any, Snapshot] = {}

    def _add(self, action: Callable[[Recorder], object], writes: Sequence[Cells] = ()) -> None:
        self.settle()
        segment = self.segments[-1]
        for cells in (*writes, *map(self.shadows.cells, writes if self.options.tangents else ())):
            segment.entry.save(cells)
        segment.actions.append(action)

    def settle(self) -> None:
        cells, written = self._unread
        written += map(snapshot, cells)
        self._unread = (), []

    def _advance(self) -> None:
        if self.checkpoints and not self._opaque and self.segments[-1].launches >= len(self.segments):
            self.segments.append(Segment())

    def launch(
        self, kernel: TapedKernel, args: list[Any], memories: Sequence[Storage], foreign: Sequence[Storage] = ()
    ) -> Sequence[Any]:
        self._advance()
        schedule = kernel.plan(args, memories).schedule
        for cells in kernel.cells(schedule.reads, memories) if foreign else ():
            if cells.storage.flags.writeable and any(cells.storage is array for array in foreign):
                self._add(_rewrite([cells], [self._input(cells)]), [cells])
        writes = kernel.cells(schedule.writes, memories)

        def again(recorder: Recorder) -> None:
            # By now the gradients hold adjoints, which the launch must leave alone.
            adjoints = [snapshot(cells) for cells in writes if cells.buffer in kernel.gradients]
            recorder.launch(kernel, [*args[:-1], False], memories)
            for each in adjoints:
                each.restore()

        self._add(again, [cells for cells in writes if cells.buffer not in kernel.gradients])
        self.segments[-1].launches += 1
        return self.inner.launch(kernel, args, memories, foreign)

    def _input(self, cells: Cells) -> Snapshot:
        key = (cells.place, cells.box)
        if key not in self._inputs or (self._inputs[key].values != cells.view()).any():
            self._inputs[key] = snapshot(cells)
        return self._inputs[key]

    def host_write(self, cells: Sequence[Cells]) -> None:
        written: list[Snapshot] = []
        self._add(_rewrite(cells, written), cells)
        self._unread = cells, written
        self.inner.host_write(cells)

    def begin_opaque(self, backward: Callable[[], None] | None) -> None:
        self._advance()
        self._opaque = True
        self._add(methodcaller("begin_opaque", backward))
        self.inner.begin_opaque(backward)

    def end_opaque(self) -> None:
        self._opaque = False
        self._add(methodcaller("end_opaque"))
        self.inner.end_opaque()

    def rewind(self, segment: Segment, finals: Originals) -> None:
        self.settle()
        for cells in segment.entry.cells():
            finals.save(cells)
        segment.entry.restore()

    def backward(self, finals: Originals) -> None:
        self.settle()
        if not self.checkpoints:
            self.inner.backward(finals)
            return
        for segment in reversed(self.segments):
            self.rewind(segment, finals)
            recording = Recording(self.options, self.shadows)
            segment.play(recording)
            recording.backward(finals)
            segment.entry.restore()


def _rewrite(cells: Sequence[Cells], written: Sequence[Snapshot]) -> Callable[[Recorder], None]:
    def action(recorder: Recorder) -> None:
        recorder.host_write(cells)
        for each in written:
            each.restore()

    return action
