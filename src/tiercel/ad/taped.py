"""A kernel as a tape runs it: forward, with a log where it needs one, and in reverse."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tiercel.ad.memory import Cells, Shadows
from tiercel.autodiff.activity import Activity, Partners
from tiercel.autodiff.copying import Unmarking
from tiercel.autodiff.demands import Demands
from tiercel.autodiff.footprints import Box
from tiercel.autodiff.forward import forward
from tiercel.autodiff.hazards import Hazards, Schedule
from tiercel.autodiff.journal import Journal, journal
from tiercel.autodiff.outline import Outline
from tiercel.autodiff.prepare import prepare
from tiercel.autodiff.reverse import reverse
from tiercel.autodiff.shadows import Shadowed, validating, with_shadows
from tiercel.ir import Buffer, Kernel, Space, Value, ops
from tiercel.locking import cached_property
from tiercel.passes.lower_random import lower_random
from tiercel.targets.device import Device, Storage

Launch = Callable[[Sequence[Any], Sequence[Storage], Shadows], Sequence[Any]]

_MOST_PLANS = 1 << 14


class Options(NamedTuple):
    validating: bool = False
    """Shadows mark the cells that were read."""
    tangents: bool = False
    """Shadows hold a tangent for each value and each adjoint."""
    repeatable: bool = False


class TapedKernel:
    def __init__(
        self, kernel: Kernel, partners: Partners, device: Device, options: Options, gradients: Container[Buffer] = ()
    ) -> None:
        lower_random(kernel)
        prepared = prepare(kernel, partners, repeatable=options.repeatable)
        self.kernel, self.draws = prepared.kernel, prepared.draws
        self.partners, self.device, self.options = partners, device, options
        self.gradients = gradients
        """The buffers of gradients, which the kernel itself may write, as when it clears them."""
        self.demands = Demands(Activity(Outline(self.kernel), partners))
        self.hazards = Hazards(self.demands)
        self.arrays = [k for k, memory in enumerate(kernel.memories) if memory.space is Space.ARRAY]
        deciding = self.hazards.deciding_values()
        self._settings = [value for value in deciding if value.op is ops.LOAD]
        places = [self.kernel.args.index(value) for value in deciding if value.op is ops.ARG]
        self._key: Callable[[Sequence[Any]], Hashable] = itemgetter(*places) if places else len
        self._plans: dict[Hashable, Plan] = {}
        self._variants: dict[frozenset[Value], Variant] = {}

    def plan(self, args: Sequence[Any], memories: Sequence[Storage]) -> Plan:
        key, settings = self._key(args), {}
        if self._settings:
            boxes = [(load.attr, tuple((x.attr, x.attr + 1) for x in load.args)) for load in self._settings]
            numbers = [np.asarray(cells.view()).item() for cells in self.cells(boxes, memories)]
            key, settings = (key, *numbers), dict(zip(self._settings, numbers, strict=True))
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) == _MOST_PLANS:
                self._plans.clear()
            schedule = self.hazards.schedule(dict(zip(self.kernel.args, args, strict=True)) | settings)
            plan = self._plans[key] = Plan(schedule, self.variant(schedule.logged))
        return plan

    def variant(self, logged: frozenset[Value] = frozenset()) -> Variant:
        if logged not in self._variants:
            self._variants[logged] = Variant(self, journal(self.demands.outline, logged) if logged else None)
        return self._variants[logged]

    def cells(self, boxes: Sequence[tuple[Buffer, Box]], memories: Sequence[Storage]) -> list[Cells]:
        return [Cells(buffer, box, memories[self.kernel.memories.index(buffer.memory)]) for buffer, box in boxes]


@dataclass
class Plan:
    """What holds for every launch of a kernel with certain arguments."""

    schedule: Schedule
    variant: Variant
    remembered: dict[Hashable, Any] = field(default_factory=dict)
    """For the tape: what it worked out when it last came here."""


class Variant:
    """The forward and the reverse kernel for one choice of values to log. Each is compiled when it is first run."""

    def __init__(self, owner: TapedKernel, journal: Journal | None) -> None:
        self.device, self.options, self.partners = owner.device, owner.options, owner.partners
        self.journal = journal
        self._recording = journal.recording if journal else owner.kernel
        self._demands = Demands(Activity(Outline(journal.replaying), owner.partners)) if journal else owner.demands
        self.shapes: list[tuple[int, ...]] = [(0,) * len(log.shape) for log in journal.logs] if journal else []
        """Of the logs, as the latest launch needed them."""

    @cached_property
    def forward(self) -> Launch:
        kernel = self._recording
        if self.options.tangents:
            shadowed, tangents = self._with_tangents(kernel)
            return self._compile(shadowed._replace(kernel=forward(shadowed.kernel, tangents)))
        if self.options.validating:
            return self._compile(validating(kernel, self.partners))
        return self._compile(Shadowed(Unmarking(kernel).copy(), []))

    @cached_property
    def backward(self) -> Launch:
        if not self._demands.live:
            self._demands.activity.refuse_obstacles()
            return lambda *_: ()
        kernel = reverse(self._demands)
        if not self.options.tangents:
            return self._compile(Shadowed(kernel, []))
        shadowed, tangents = self._with_tangents(kernel)
        launch = self._compile(shadowed._replace(kernel=forward(prepare(shadowed.kernel, tangents).kernel, tangents)))
        return lambda args, memories, shadows: launch([*args, 0, False], memories, shadows)

    def _with_tangents(self, kernel: Kernel) -> tuple[Shadowed, dict[Buffer, Buffer]]:
        logs = [log for log in self.journal.logs if log.type.is_float] if self.journal else []
        return with_shadows(kernel, [*self.partners, *self.partners.values(), *logs])

    def _compile(self, shadowed: Shadowed) -> Launch:
        launch, originals = self.device.compile(shadowed.kernel).launch, shadowed.originals
        if not originals:
            return lambda args, memories, _: launch(args, memories)
        return lambda args, memories, shadows: launch(args, [*memories, *(shadows.of(memories[k]) for k in originals)])

    def empty_logs(self) -> tuple[list[int], list[Storage]]:
        """The further arguments and memories of a launch."""
        assert self.journal is not None
        sizes = [math.prod(shape) * log.type.size for log, shape in zip(self.journal.logs, self.shapes, strict=True)]
        return self.journal.arguments(self.shapes), [self.device.allocate(size) for size in sizes]

    def take_shapes(self, results: Sequence[Any]) -> tuple[Sequence[Any], bool]:
        """The kernel's own results, and whether the logs were large enough."""
        assert self.journal is not None
        own = len(results) - sum(map(len, self.shapes))
        given, self.shapes = self.shapes, self.journal.split(results[own:])
        fitted = all(n <= room for pair in zip(self.shapes, given, strict=True) for n, room in zip(*pair, strict=True))
        return results[:own], fitted
