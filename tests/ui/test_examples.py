import runpy

import numpy as np
import pytest
from PIL import Image

from tiercel import cli
from tiercel.ui.recording import recorded

WITHOUT_WINDOW = {"fluid", "gait"}  # `smoke` runs the kernels of the first, and the second is tested with autodiff.


@pytest.mark.parametrize("name", sorted({path.stem for path in cli.EXAMPLES.glob("[!_]*.py")} - WITHOUT_WINDOW))
def test_an_example_draws_frames_that_differ(name, request, tmp_path):
    if "ti.ui" in (cli.EXAMPLES / f"{name}.py").read_text("utf-8"):
        request.getfixturevalue("gpu_driver")
    with recorded(2, tmp_path / "out.gif"):
        runpy.run_module(f"tiercel.examples.{name}", run_name="__main__")
    with Image.open("out.gif") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(1)
        second = np.array(gif.convert("RGB"))
        assert len(gif.convert("RGB").getcolors()) > 20 and (first != second).any()
