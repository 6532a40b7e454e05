"""What a window asks of a display."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiercel.ui.events import Inputs

Rows = NDArray[np.uint8]
"""A frame as RGBA bytes, indexed [row from the top, column, channel]."""


class NoDisplayError(RuntimeError):
    """This kind of display cannot be opened here."""


@dataclass(frozen=True)
class Request:
    title: str
    size: tuple[int, int]
    resizable: bool = False
    fullscreen: bool = False
    vsync: bool = False
    position: tuple[int, int] | None = None


class Display(ABC):
    def __init__(self, request: Request, inputs: Inputs) -> None:
        self.inputs = inputs
        self.size = request.size
        self.closed_by_user = False

    @abstractmethod
    def present(self, rows: Rows) -> None:
        """Shows a frame, stretched to fit."""

    def poll(self) -> None:  # noqa: B027
        """Reports what the user has done to `inputs`."""

    def set_title(self, title: str) -> None:  # noqa: B027
        pass

    def close(self) -> None:  # noqa: B027
        pass
