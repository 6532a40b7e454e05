"""Programs with no display: the notice, `--frames`, `--record`, and Jupyter."""

import base64
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageSequence

ENDLESS = """\
import taichi as ti

ti.GUI("unused", 8)
gui = ti.GUI("greys", (32, 16))
while True:
    gui.clear(0x101010 * gui.frame)
    gui.show()
"""
POLITE = """\
import taichi as ti

window, shown = ti.ui.Window("reds", (32, 16)), 0
while window.running:
    window.get_canvas().set_background_color((shown / 5, 0, 0))
    window.show()
    shown += 1
print("showed", shown)
"""


def run(script, *options, **streams):
    Path("script.py").write_text(script)
    command = [sys.executable, "-m", "tiercel", "run", *options, "script.py"]
    return subprocess.run(command, text=True, **streams or {"capture_output": True})


def greys_of(file):
    with Image.open(file) as gif:
        return [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(gif)]


def test_an_endless_program_is_recorded_and_told_once_that_it_is_off_screen():
    done = run(ENDLESS, "--frames", "4", "--record", "out.gif")
    assert done.returncode == 0 and done.stderr.count("off screen") == 1
    assert greys_of("out.gif") == [0, 16, 32, 48]


def test_a_program_that_watches_its_window_runs_to_its_end(gpu_driver):
    assert run(POLITE, "--frames", "3", "--record", "last.png").stdout == "showed 3\n"
    with Image.open("last.png") as last:
        assert last.getpixel((0, 0)) == (102, 0, 0)


def test_frames_are_saved_when_the_program_fails():
    done = run(ENDLESS + "    assert gui.frame < 2\n", "--record", "out.gif")
    assert done.returncode == 1 and greys_of("out.gif") == [0, 16]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    reader, writer = os.openpty()
    run(ENDLESS, "--frames", "2", stderr=writer)
    assert f"[{'#' * 15}{'-' * 15}] frame 1 of 2" in os.read(reader, 4096).decode()
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(("file", "cause"), [("out.txt", "ends in one of"), ("nowhere/out.gif", "no folder")])
def test_a_file_that_cannot_be_recorded_is_refused_before_the_run(file, cause):
    done = run("print('ran')", "--record", file)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it talks to the kernel through files")
def test_jupyter_shows_each_frame_in_place_of_the_last(tmp_path, monkeypatch):
    jupyter = pytest.importorskip("jupyter_client")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    kernel = jupyter.KernelManager(transport="ipc", ip="kernel", connection_file=str(tmp_path / "kernel.json"))
    kernel.start_kernel()
    client, messages = kernel.client(), []
    try:
        client.start_channels()
        client.wait_for_ready()
        cell = ENDLESS.replace("taichi", "tiercel").replace("while True", "for _ in range(3)")
        client.execute_interactive(cell, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    frames = [
        (message["msg_type"], Image.open(io.BytesIO(base64.b64decode(message["content"]["data"]["image/png"]))))
        for message in messages
        if "data" in message["content"]
    ]
    assert [(kind, frame.getpixel((0, 0))[0]) for kind, frame in frames] == [
        ("display_data", 0),
        ("update_display_data", 16),
        ("update_display_data", 32),
    ]
