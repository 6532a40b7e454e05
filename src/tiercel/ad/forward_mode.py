"""`ti.ad.FwdMode`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from tiercel.ad.watching import Watcher, assign, following_role, values_of
from tiercel.autodiff.activity import Partners
from tiercel.autodiff.forward import forward
from tiercel.autodiff.prepare import prepare
from tiercel.errors import TaichiRuntimeError
from tiercel.lang.array_arguments import is_tensor
from tiercel.lang.derivatives import derivative_of, derived, following
from tiercel.lang.field import PlainField
from tiercel.passes.lower_random import lower_random
from tiercel.runtime.launcher import Launcher
from tiercel.runtime.parameters import Translation
from tiercel.targets.device import Device, Executable, Storage


class _WithTangents(Executable):
    def __init__(self, translation: Translation, partners: Partners, device: Device) -> None:
        super().__init__(device)
        lower_random(translation.kernel)
        prepared = prepare(translation.kernel, partners)
        self._draws, self._compiled = prepared.draws, device.compile(forward(prepared.kernel, partners))

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        return self._compiled.launch([*args, self.device.next_seed() if self._draws else 0, True], memories)


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


class FwdMode(Watcher):
    """Runs the kernels in a `with` block with tangents. Each `y.dual` ends as the derivative of `y` along `seed`.

    `loss` is an output or a list of them. `seed` has a number for each entry of `param`, and may be left out if that
    has just one.
    """

    role = "dual"

    def __init__(self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True) -> None:
        super().__init__(clear_gradients)
        self.loss, self.param, self.seed = _listed(loss), param, seed

    def __enter__(self) -> Self:
        self.require_unwatched()
        for array in (self.param, *self.loss):
            if is_tensor(array) and not hasattr(array, "dual"):
                array.dual = array.detach().clone().zero_()
            if derivative_of(array, "dual") is None:
                raise TaichiRuntimeError("the `param` and each `loss` of FwdMode must be made with needs_dual=True")
        shape = values_of(self.param).shape
        seed = np.ones(1) if self.seed is None else np.asarray(self.seed)
        if seed.size != math.prod(shape):
            raise TaichiRuntimeError(f"`seed` needs {math.prod(shape)} numbers, one for each entry of `param`")
        if self.clear_gradients:
            self.claims.clear(self.role)
        self.claims.claim(x.dual for x in (self.param, *self.loss) if isinstance(x, PlainField))
        self.meet([self.param, *self.loss])
        assign(self.param.dual, seed.reshape(shape))
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if not any(self.param is output for output in self.loss):
            assign(self.param.dual, 0)

    def launch(self, launcher: Launcher, values: Sequence[Any]) -> Any:
        if following.role is None:
            return launcher.launch(values)
        found, call = derived(launcher, "forward", "dual", _WithTangents).resolve(values)
        self.meet_kernel(found)
        self.meet(call.sources)
        return found.launch(call)

    @contextmanager
    def opaque(self, backward: Callable[[], None] | None) -> Iterator[None]:
        """A custom gradient is for reverse mode, so only `no_grad` makes a difference here."""
        with following_role(following.role if backward else None):
            yield
