"""`Tape(grad_check=...)`: runs the recorded steps again from nearby inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ad.memory import Originals, cells_of
from tiercel.ad.script import Forgetful, Script
from tiercel.ad.watching import assign, values_of
from tiercel.errors import TaichiAssertionError, TaichiRuntimeError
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


def check_gradient(script: Script, loss: Any, array: Any, name: str) -> None:
    if (derivative := derivative_of(array, "grad")) is None:
        raise TaichiRuntimeError(f"{name} has no gradient: make it with needs_grad=True")
    gradient, finals = values_of(derivative), Originals()
    for cells in cells_of(array, None):
        finals.save(cells)

    def rewind() -> None:
        for segment in reversed(script.segments):
            script.rewind(segment, finals)

    def loss_from(values: NDArray[Any]) -> float:
        rewind()
        assign(array, values)
        for segment in script.segments:
            segment.play(Forgetful(script.shadows))
        return float(values_of(loss).item())

    try:
        rewind()
        start = values_of(array)
        epsilon = float(max(np.finfo(x.dtype).eps for x in (start, values_of(loss))))
        widest = epsilon ** (1 / 3) * max(1.0, float(np.abs(start).max()))
        for where, direction in _directions(start.shape):
            slope = float(np.vdot(gradient, direction))
            for step in (widest, widest / 32):  # The shorter step may stay clear of a kink.
                above, below = (loss_from(start + sign * step * direction) for sign in (1, -1))
                estimate, rounding = (above - below) / (2 * step), epsilon * (abs(above) + abs(below)) / step
                if abs(estimate - slope) <= 4 * (epsilon ** (1 / 3) * abs(estimate) + rounding) + step**2:
                    break
            else:
                raise TaichiAssertionError(
                    f"the gradient of {name} is {slope:.9g} {where}, but finite differences give {estimate:.9g}"
                )
    finally:
        finals.restore()
