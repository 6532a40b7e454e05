"""Runs launches, and keeps what it takes to go back through them.

The recording knows which cells the reverse kernels will read. A launch that may write to any of those has its box
of that buffer copied first, and the way back puts the copy in place. A program that overwrites nothing copies nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiercel.ad.memory import Boxes, Cells, Originals, Shadows, Snapshot, array_place, snapshot
from tiercel.ad.taped import Options, Plan, TapedKernel, Variant
from tiercel.targets.device import Storage

_NOTHING = Boxes()
_MOST_REMEMBERED = 8


class Recorder(Protocol):
    def launch(
        self, kernel: TapedKernel, args: list[Any], memories: Sequence[Storage], foreign: Sequence[Storage] = ()
    ) -> Sequence[Any]:
        """`args` ends with the seed and whether to print. Python may change the `foreign` arrays without notice."""

    def host_write(self, cells: Sequence[Cells]) -> None:
        """Python is about to write to these cells."""

    def begin_opaque(self, backward: Callable[[], None] | None) -> None:
        """What follows has no reverse. In its place, `backward` runs with the inputs as they are now."""

    def end_opaque(self) -> None: ...

    def backward(self, finals: Originals) -> None:
        """Runs the reverse. Whatever else than adjoints it changes is first saved in `finals`."""


class _Step(NamedTuple):
    early: Sequence[Snapshot]
    """Put back before the reverse runs."""
    run: Callable[..., Any] | None
    arguments: tuple[Any, ...]
    late: Sequence[Snapshot]
    """Put back after it."""


class Recording:
    def __init__(self, options: Options, shadows: Shadows) -> None:
        self.options, self.shadows = options, shadows
        self._steps: list[_Step] = []
        self._kept = _NOTHING
        self._opaque: list[Snapshot] | None = None
        """In an opaque stretch: the copies made since it began."""
        self._scratch: Boxes | None = None
        """In one that has a custom reverse: the cells that it has written."""
        self._witnesses: dict[Hashable, Snapshot] = {}

    def _copies(self, boxes: Sequence[Cells]) -> list[Snapshot]:
        if self.options.tangents:
            boxes = [*boxes, *map(self.shadows.cells, boxes)]
        return [snapshot(cells) for cells in boxes]

    def _threatened(self, writes: Sequence[Cells]) -> list[Cells]:
        return [cells for cells in writes if self._kept.meets(cells.place, cells.box)]

    def launch(
        self, kernel: TapedKernel, args: list[Any], memories: Sequence[Storage], foreign: Sequence[Storage] = ()
    ) -> Sequence[Any]:
        plan = kernel.plan(args, memories)
        if self._opaque is not None:
            self._write_opaquely(*(kernel.cells(x, memories) for x in (plan.schedule.reads, plan.schedule.writes)))
            return kernel.variant().forward(args, memories, self.shadows)
        key = (self._kept, *[array_place(memories[k]) for k in kernel.arrays]) if kernel.arrays else self._kept
        self._kept, first, second = plan.remembered.get(key) or self._consider(key, kernel, plan, memories)
        early = self._copies(kernel.cells(first, memories)) if first else []
        late = self._copies(kernel.cells(second, memories)) if second else ()
        if foreign:
            early += self._witness(kernel.cells(plan.schedule.before, memories), foreign)
        variant = plan.variant
        if variant.journal is None:
            results = variant.forward(args, memories, self.shadows)
        else:
            results, args, memories = self._log(variant, args, memories, kernel.cells(plan.schedule.writes, memories))
        if foreign:
            early += self._witness(kernel.cells(plan.schedule.after, memories), foreign)
        self._steps.append(_Step(early, variant.backward, (args, memories, self.shadows), late))
        return results

    def _consider(self, key: Hashable, kernel: TapedKernel, plan: Plan, memories: Sequence[Storage]) -> Any:
        """The cells to keep from now on, and the boxes to put back before and after the reverse of this launch."""
        schedule = plan.schedule
        before, after, writes = (kernel.cells(x, memories) for x in (schedule.before, schedule.after, schedule.writes))
        self._kept = self._kept.adding(before)
        alias_class = kernel.hazards.indices.alias_class
        shown_early = {alias_class(cells.buffer) for cells in before}
        threatened = [(cells.buffer, cells.box) for cells in self._threatened(writes)]
        first = [each for each in threatened if alias_class(each[0]) in shown_early]
        if len(plan.remembered) == _MOST_REMEMBERED:
            plan.remembered.clear()
        plan.remembered[key] = self._kept.adding(after), first, [each for each in threatened if each not in first]
        return plan.remembered[key]

    def _log(
        self, variant: Variant, args: list[Any], memories: Sequence[Storage], writes: Sequence[Cells]
    ) -> tuple[Sequence[Any], list[Any], list[Storage]]:
        undo = self._copies(writes)
        if self.options.validating:
            undo += [snapshot(self.shadows.cells(cells)) for cells in writes]
        while True:
            sizes, logs = variant.empty_logs()
            extended = [*args, *sizes], [*memories, *logs]
            results, fitted = variant.take_shapes(variant.forward(*extended, self.shadows))
            if fitted:
                return results, *extended
            for each in undo:
                each.restore()
            args = [*args[:-1], False]

    def _witness(self, reads: Sequence[Cells], foreign: Sequence[Storage]) -> list[Snapshot]:
        """Copies of what was read from foreign arrays. Launches that read the same values share one."""
        found = []
        for cells in reads:
            if cells.storage.flags.writeable and any(cells.storage is array for array in foreign):
                key = (cells.place, cells.box)
                if key not in self._witnesses or not np.array_equal(self._witnesses[key].values, cells.view()):
                    self._witnesses[key] = snapshot(cells)
                found.append(self._witnesses[key])
        return found

    def host_write(self, cells: Sequence[Cells]) -> None:
        if self._opaque is not None:
            self._write_opaquely((), cells)
        elif threatened := self._threatened(cells):
            self._steps.append(_Step(self._copies(threatened), None, (), ()))

    def begin_opaque(self, backward: Callable[[], None] | None) -> None:
        self._opaque, self._scratch = [], _NOTHING if backward else None
        # A custom reverse often runs the forward kernels again, so the copies go back a second time.
        self._steps.append(_Step(self._opaque, backward, (), self._opaque if backward else ()))

    def _write_opaquely(self, reads: Sequence[Cells], writes: Sequence[Cells]) -> None:
        assert self._opaque is not None
        if (scratch := self._scratch) is not None:
            self._kept = self._kept.adding(cells for cells in reads if not scratch.covers(cells.place, cells.box))
            self._scratch = scratch.adding(writes)
        self._opaque[:0] = self._copies(self._threatened(writes))

    def end_opaque(self) -> None:
        self._opaque = self._scratch = None

    def backward(self, finals: Originals) -> None:
        steps = self._steps
        while steps:
            early, run, arguments, late = steps.pop()
            if early:
                _put_back(early, finals)
            if run is not None:
                run(*arguments)
            if late:
                _put_back(late, finals)


def _put_back(snapshots: Sequence[Snapshot], finals: Originals) -> None:
    for each in snapshots:
        finals.save(each.cells)
        each.restore()
