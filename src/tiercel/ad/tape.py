"""`ti.ad.Tape`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from tiercel.ad.finite_differences import check_gradient
from tiercel.ad.kinds import AutodiffMode
from tiercel.ad.memory import Originals, Shadows, cells_of
from tiercel.ad.recording import Recorder, Recording
from tiercel.ad.script import Forgetful, Script
from tiercel.ad.taped import Options, TapedKernel
from tiercel.ad.watching import Watcher, assign, following_role
from tiercel.autodiff.activity import Partners
from tiercel.errors import TaichiRuntimeError
from tiercel.lang.array_arguments import is_tensor
from tiercel.lang.derivatives import derivative_of, derived, following, taped_seeds
from tiercel.lang.ndarray import Ndarray
from tiercel.layout.cells import Index
from tiercel.runtime.interrupts import to_the_end
from tiercel.runtime.launcher import Launcher
from tiercel.runtime.parameters import Call, Translation
from tiercel.runtime.program import program
from tiercel.runtime.specialisation import Specialisation
from tiercel.targets.device import Device, Executable, Storage


class _Taped(Executable):
    """What a launcher keeps for a kernel under a tape. Launched by itself, it just runs the kernel."""

    def __init__(self, options: Options, translation: Translation, partners: Partners, device: Device) -> None:
        super().__init__(device)
        gradients = {buffer for buffer, field in translation.fields.items() if field._is_derivative}
        gradients.update(translation.companions.values())
        self.kernel = TapedKernel(translation.kernel, partners, device, options, gradients)

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        return self.kernel.variant().forward([*args, self.device.next_seed(), True], memories, Shadows())


def taped(launcher: Launcher, values: Sequence[Any], options: Options) -> tuple[TapedKernel, Specialisation, Call]:
    own = launcher.derived.get(options) or derived(launcher, options, "grad", partial(_Taped, options))
    found, call = own.resolve(values)
    holder: Any = found.executable
    return holder.kernel, found, call


class Tape(Watcher):
    """Records the kernels that are called in a `with` block, and runs their gradients in reverse when it ends.

    `loss` has one element. It is set to zero at the start, and afterwards each `x.grad` holds its derivative by `x`.
    Without a loss, set the results' gradients after the block, and call `grad()`.

    With `checkpoint`, T launches keep about sqrt(T) copies of what they overwrite, and each is run twice.
    `grad_check` lists fields whose gradients are compared with finite differences. `validation`, in debug mode,
    makes it an error to overwrite a value that was read.
    """

    role = "grad"

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
        *,
        checkpoint: bool = False,
    ) -> None:
        super().__init__(clear_gradients)
        if validation and not program().config.debug:
            warnings.warn("validation=True has no effect without ti.init(debug=True)", RuntimeWarning, stacklevel=2)
            validation = False
        if grad_check and loss is None:
            raise TaichiRuntimeError("`grad_check` needs a loss")
        self.loss, self.grad_check = loss, grad_check
        self.validation, self.checkpoint = validation, checkpoint
        self.calls: list[tuple[Any, Sequence[Any]]] = []
        """Each kernel that was launched, with its arguments."""
        self.entered = self.gradient_evaluated = False
        self._options = Options(validating=validation, repeatable=checkpoint)
        self._shadows = Shadows()
        self._recorder: Recorder
        self._tensors: dict[int, tuple[Any, int]] = {}
        self._inputs: list[Callable[[], None]] = []

    @property
    def modes(self) -> list[AutodiffMode]:
        return [AutodiffMode.VALIDATION if self.validation else AutodiffMode.NONE] * len(self.calls)

    def __enter__(self) -> Self:
        if self.entered:
            raise TaichiRuntimeError("a Tape records only once: make a new one")
        if self.loss is not None:
            _check_loss(self.loss)
        options, shadows = self._options, self._shadows
        self._recorder = Forgetful(shadows) if self.checkpoint else Recording(options, shadows)
        if self.checkpoint or self.grad_check:
            self._recorder = Script(self._recorder, options, shadows, checkpoints=self.checkpoint)
        self.require_unwatched()
        if self.clear_gradients:
            self.claims.clear(self.role)
        if self.loss is not None:
            assign(self.loss, 0)
        self.entered = True
        self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if isinstance(self._recorder, Script):
            self._recorder.settle()
        if kind is None and self.loss is not None:
            self.grad()

    def launch(self, launcher: Launcher, values: Sequence[Any]) -> Any:
        kernel, found, call = taped(launcher, values, self._options)
        self.meet_kernel(found)
        numbers, memories = found.operands(call)
        seed = 0
        if kernel.draws:
            seed = taped_seeds[launcher] = kernel.device.next_seed()
        self.calls.append((launcher, values))
        foreign: Sequence[Storage] = ()
        if call.sources:
            # The gradient of a tensor that is only read adds up, as torch's users expect.
            self.meet(x for k, x in enumerate(call.sources) if isinstance(x, Ndarray) or k in found.written)
            foreign = self._foreign(kernel, call)
        return found.value_of(self._recorder.launch(kernel, [*numbers, seed, True], memories, foreign))

    def _foreign(self, kernel: TapedKernel, call: Call) -> list[Storage]:
        """The NumPy arrays. Tensors are not copied, since they count the changes that torch makes to them."""
        needed = {kernel.kernel.memories.index(read.buffer.memory) for read in kernel.hazards.reads}
        for k, source in enumerate(call.sources):
            if is_tensor(source) and (k in needed or self.checkpoint):
                self._tensors.setdefault(id(source), (source, source._version))
        return [
            array
            for array, x in zip(call.arrays, call.sources, strict=True)
            if not is_tensor(x) and not isinstance(x, Ndarray)
        ]

    @contextmanager
    def opaque(self, backward: Callable[[], None] | None) -> Iterator[None]:
        if self._options.tangents:
            raise TaichiRuntimeError("a second derivative cannot pass through ti.ad.grad_replaced or ti.ad.no_grad")
        if following.role is None:
            yield
            return
        self._recorder.begin_opaque(backward)
        try:
            with following_role(None):
                yield
        finally:
            self._recorder.end_opaque()

    def before_write(self, container: Any, index: Index | None) -> None:
        self._recorder.host_write(cells_of(container, index))

    def after_cut(self, container: Any, index: Index) -> None:
        """The gradient by the new input goes no further back, but is added to the element's `grad` in the end."""
        if following.role is None or self._options.tangents:
            return
        gradient = derivative_of(container, "grad")
        cells, start = gradient._open(), index + gradient._component
        entries = [start + rest for rest in np.ndindex(cells.element_shape[len(start) - len(cells.shape) :])]

        def hold() -> None:
            for entry, share in [(entry, cells.get(entry)) for entry in entries]:
                self._inputs.append(lambda entry=entry, share=share: cells.set(entry, cells.get(entry) + share))  # type: ignore[misc]

        with self.opaque(hold):
            pass

    def grad(self) -> None:
        """Runs the gradients of the recorded kernels, from the last to the first."""
        if not self.entered or self.gradient_evaluated:
            raise TaichiRuntimeError("a Tape gives its gradients once, after its `with` block")
        self.require_unwatched()
        self.gradient_evaluated = True
        if any(tensor._version != version for tensor, version in self._tensors.values()):
            raise TaichiRuntimeError(
                "a tensor that a gradient needs was changed in place by torch after a kernel had read it: "
                "change a clone, or make the change in a kernel"
            )
        if self.loss is not None:
            assign(derivative_of(self.loss, "grad"), 1)
        finals = Originals()
        recorder = vars(self).pop("_recorder")
        try:
            recorder.backward(finals)
        finally:
            to_the_end(finals.restore)
        for add_back in self._inputs:
            add_back()
        for number, array in enumerate(self.grad_check or ()):
            check_gradient(recorder, self.loss, array, f"entry {number} of `grad_check`")


def _check_loss(loss: Any) -> None:
    shape = getattr(loss, "shape", None)
    if shape is None or math.prod((*shape, *getattr(loss, "_element_shape", ()))) != 1:
        raise TaichiRuntimeError(
            "the loss of a Tape must be a field, an ndarray or a tensor with one element, such as "
            "ti.field(float, shape=(), needs_grad=True)"
        )
    if derivative_of(loss, "grad") is None:
        raise TaichiRuntimeError(
            "the loss of a Tape has no gradient: make it with needs_grad=True or requires_grad=True"
        )
