"""Kernels compiled for autodiff: which memory has a derivative, and `kernel.grad`."""

from __future__ import annotations

import dataclasses
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from tiercel.autodiff.activity import Activity, Partners
from tiercel.autodiff.demands import Demands
from tiercel.autodiff.hazards import Hazards
from tiercel.autodiff.outline import Outline
from tiercel.autodiff.prepare import prepare
from tiercel.autodiff.refusal import NotDifferentiableError
from tiercel.autodiff.reverse import reverse
from tiercel.ir import Buffer
from tiercel.ir.excerpts import describe
from tiercel.lang.array_arguments import companion, is_tensor
from tiercel.layout.cells import Cells, DenseCells, SplitCells
from tiercel.layout.tree import Leaf
from tiercel.locking import lock
from tiercel.passes.lower_random import lower_random
from tiercel.runtime.launcher import Launcher
from tiercel.runtime.overlap import any_overlap
from tiercel.runtime.parameters import Call, Translation
from tiercel.runtime.program import program
from tiercel.runtime.specialisation import Specialisation
from tiercel.targets.device import Device, Executable, Storage

Build = Callable[[Translation, Partners, Device], Executable]


def derivative_of(array: Any, role: str) -> Any:
    """The `grad` or the `dual` of a field, an ndarray or a tensor; None if it has none."""
    if is_tensor(array):
        with warnings.catch_warnings(action="ignore"):  # torch warns about the gradient of a computed tensor.
            if getattr(array, role, None) is None and array.requires_grad:
                setattr(array, role, array.detach().clone().zero_())
            return getattr(array, role, None)
    found: Any = getattr(array, role, None)
    return found if not hasattr(found, "_leaf") or _is_placed(found._leaf) else None


class _Following(threading.local):
    role: str | None = None
    """The kind of derivative that this thread's launches are passing on, under a Tape or a FwdMode."""


following = _Following()


def is_followed(array: Any) -> bool:
    return following.role is not None and derivative_of(array, following.role) is not None


def refuse_followed(*vectors: Any) -> None:
    """For a solver or a product that would lose their derivatives."""
    if any(map(is_followed, vectors)):
        raise NotDifferentiableError(
            "a derivative cannot pass through ti.linalg. Supply one with ti.ad.grad_replaced, or make the call under "
            "ti.ad.no_grad if none is needed"
        )


def _is_placed(leaf: Leaf) -> bool:
    return bool(leaf.node or leaf.parts)


class DerivedLauncher(Launcher):
    """Compiles a kernel with each differentiable buffer paired with its `role`, and hands the rest to `build`."""

    def __init__(self, primal: Launcher, role: str, build: Build) -> None:
        super().__init__(primal.definition, differentiated=True)
        self.role, self.build = role, build
        self._unplaced: dict[Hashable, list[Leaf]] = {}

    def resolve(self, values: Sequence[Any]) -> tuple[Specialisation, Call]:
        if self._program is None:
            self._join()
        call = Call()
        key: Hashable = tuple([x.take(value, call) for x, value in zip(self._parameters, values, strict=True)])
        tracked: list[int] = []
        overlap = False
        if call.sources:
            tracked = [k for k, source in enumerate(call.sources) if derivative_of(source, self.role) is not None]
            # An array that is only read has a gradient that is written.
            overlap = any_overlap(call.arrays, range(len(call.arrays)))
            key = (key, *tracked, overlap)
        found = self.compiled.get(key)
        if found is None or (key in self._unplaced and any(map(_is_placed, self._unplaced[key]))):
            with lock:
                translation = self.translate(values, overlap=overlap)
                device, partners = program().device, self._pair(key, translation, tracked)
                found = self.compiled[key] = Specialisation(
                    translation, lambda _: self.build(translation, partners, device), partial(self._forget, key)
                )
        return found, call

    def _forget(self, key: Hashable) -> None:
        self.compiled.pop(key, None)
        self._unplaced.pop(key, None)

    def launch(self, values: Sequence[Any]) -> Any:
        found, call = self.resolve(values)
        return found.launch(call)

    def _pair(self, key: Hashable, translation: Translation, tracked: Sequence[int]) -> Partners:
        partners: dict[Buffer, Buffer] = {}
        constant = {x.name for x in self._parameters if getattr(x.annotation, "needs_grad", None) is False}
        for buffer in (translation.arrays[k] for k in tracked):
            if buffer.name not in constant:
                partners[buffer] = companion(translation, buffer, self.role)
        self._unplaced.pop(key, None)
        for field in dict.fromkeys(translation.fields.values()):
            derivative = None if field._is_derivative else getattr(field, self.role)
            if derivative is not None and _is_placed(derivative._leaf):
                translation.use(derivative._open(), derivative)
                partners.update(zip(field._open().buffers, _like(field, derivative._open()), strict=True))
            elif derivative is not None:
                self._unplaced.setdefault(key, []).append(derivative._leaf)
        return partners


def _like(field: Any, derivative: Cells) -> Sequence[Buffer]:
    """The derivative's cells as buffers that take the same indices as the field's."""
    own, buffers = field._open(), derivative.buffers
    if isinstance(own, SplitCells) and isinstance(derivative, DenseCells):
        whole, rank = derivative.buffer, len(derivative.buffer.shape) - len(own.element_shape)
        steps: Any = whole.strides[rank:]
        offsets = [whole.offset + sum(k * step for k, step in zip(x, steps, strict=True)) for x in own.parts]
        part = partial(dataclasses.replace, whole, shape=whole.shape[:rank], strides=whole.strides[:rank], solid=False)
        buffers = [part(offset=offset) for offset in offsets]
    digits = [getattr(getattr(cells, "first", cells), "digits", None) for cells in (own, derivative)]
    shapes = [[buffer.shape for buffer in each] for each in (own.buffers, buffers)]
    if shapes[0] != shapes[1] or digits[0] != digits[1] or own.origin != derivative.origin:
        raise NotDifferentiableError(
            f"the derivative of the field {field.name and f'`{field.name}` '}must be placed in blocks of the same "
            "shape and order as the field: place it beside the field, or call ti.root.lazy_grad()"
        )
    return buffers


def derived(primal: Launcher, key: Hashable, role: str, build: Build) -> DerivedLauncher:
    """The kernel's launcher for one use. It is made the first time."""
    if key not in primal.derived:
        primal.derived[key] = DerivedLauncher(primal, role, build)
    found: DerivedLauncher = primal.derived[key]
    return found


taped_seeds: weakref.WeakKeyDictionary[Launcher, int] = weakref.WeakKeyDictionary()
"""The seed of each kernel's latest launch under a tape, if it draws random numbers."""


def launch_reverse(primal: Launcher, /, *args: Any, **kwargs: Any) -> None:
    """`kernel.grad`: adds to the gradients of what the kernel reads, given those of what it writes."""
    __tracebackhide__ = True
    values = primal.definition.bind(args, kwargs)
    found, call = derived(primal, "reverse", "grad", _Reverse).resolve(values)
    reversal = found.executable
    assert isinstance(reversal, _Reverse)
    numbers, memories = found.operands(call)
    reversal.launch([*numbers, reversal.seed_for(primal, values, numbers) if reversal.draws else 0, False], memories)


class _Reverse(Executable):
    def __init__(self, translation: Translation, partners: Partners, device: Device) -> None:
        super().__init__(device)
        lower_random(translation.kernel)
        prepared = prepare(translation.kernel, partners).kernel
        demands = Demands(Activity(Outline(prepared), partners))
        kernel = reverse(demands)
        if (write := Hazards(demands).overwritten()) is not None:
            message = (
                f"`{kernel.name}` reads memory as it is now, but the kernel overwrites values that its gradient needs. "
                "Put those back first, or run the kernel under ti.ad.Tape, which does that"
            )
            warnings.warn(describe(message, write.position), RuntimeWarning, stacklevel=6)
        self.name = kernel.name
        self.draws = prepared.args[-2] in demands.needed()
        self._served: tuple[int, list[Any]] | None = None
        self._compiled = device.compile(kernel)

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        return self._compiled.launch(args, memories)

    def seed_for(self, primal: Launcher, values: Sequence[Any], numbers: list[Any]) -> int:
        """The seed of the kernel's latest launch, unless that cannot be the launch that is meant."""
        seed = primal.resolve(values)[0].executable.last_seed
        taped_since = primal in taped_seeds and (taped_seeds[primal] - seed) % 2**64 < 2**63
        if taped_since or (self._served and self._served[0] == seed and self._served[1] != numbers):
            raise NotDifferentiableError(
                f"`{self.name}` needs the random numbers that the kernel drew, and only those of its latest launch are "
                "known. Call it after each launch, or let ti.ad.Tape run the kernel and its gradient"
            )
        self._served = seed, numbers
        return seed
