"""`Tape(grad_check=...)`: runs the recorded steps again from nearby inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ad.memory import Originals, cells_of
from tiercel.ad.script import Forgetful, Script
from tiercel.ad.watching import assign, values_of
from tiercel.errors import TaichiAssertionError, TaichiRuntimeError
from tiercel.lang.array_arguments import is_tensor
from tiercel.lang.derivatives import derivative_of

_MOST_DIRECTIONS = 32


def _directions(shape: tuple[int, ...]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each element of a small input, or random mixtures of those of a large one."""
    if np.prod(shape) > _MOST_DIRECTIONS:
        for seed in range(_MOST_DIRECTIONS // 4):
            yield "along a random direction", np.random.default_rng(seed).uniform(-1, 1, shape)
        return
    for index in np.ndindex(shape):
        direction = np.zeros(shape)
        direction[index] = 1
        yield f"at {list(index)}", direction


def check_gradients(script: Script, finals: Originals, loss: Any, inputs: Sequence[Any]) -> None:
    def rewind() -> None:
        for segment in reversed(script.segments):
            script.rewind(segment, finals)

    def loss_from(array: Any, values: NDArray[Any]) -> float:
        rewind()
        assign(array, values)
        for segment in script.segments:
            segment.play(Forgetful(script.shadows))
        return float(values_of(loss).item())

    for number, array in enumerate(inputs):
        if (derivative := derivative_of(array, "grad")) is None:
            raise TaichiRuntimeError(f"entry {number} of `grad_check` has no gradient: make it with needs_grad=True")
        for cells in () if is_tensor(array) else cells_of(array, None):
            finals.save(cells)
        rewind()
        start, gradient = values_of(array), values_of(derivative)
        epsilon = float(max(np.finfo(x.dtype).eps for x in (start, values_of(loss))))
        widest = epsilon ** (1 / 3) * max(1.0, float(np.abs(start).max()))
        try:
            for where, direction in _directions(start.shape):
                slope = float(np.vdot(gradient, direction))
                for step in (widest, widest / 32):  # The shorter step may stay clear of a kink.
                    above, below = (loss_from(array, start + sign * step * direction) for sign in (1, -1))
                    estimate, noise = (above - below) / (2 * step), 4 * epsilon * (abs(above) + abs(below)) / step
                    if abs(estimate - slope) <= 4 * epsilon ** (1 / 3) * (abs(estimate) + abs(slope)) + noise + step**2:
                        break
                else:
                    raise TaichiAssertionError(
                        f"the gradient of entry {number} of `grad_check` is {slope:.9g} {where}, "
                        f"but finite differences give {estimate:.9g}"
                    )
        finally:
            assign(array, start)
