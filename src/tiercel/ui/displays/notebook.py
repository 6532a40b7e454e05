"""Frames in the output of a Jupyter cell, each in place of the last."""

from __future__ import annotations

import importlib
import io
from typing import Any

from PIL import Image

from tiercel.ui.displays.display import Display, Rows


class NotebookDisplay(Display):
    _cell: int | None = None
    _output: Any = None

    def present(self, rows: Rows) -> None:
        ipython, file = importlib.import_module("IPython"), io.BytesIO()
        Image.fromarray(rows[..., :3]).save(file, "png", compress_level=1)
        frame, cell = ipython.display.Image(file.getvalue()), ipython.get_ipython().execution_count
        if cell == self._cell:
            self._output.update(frame)
        else:
            self._cell, self._output = cell, ipython.display.display(frame, display_id=True)
