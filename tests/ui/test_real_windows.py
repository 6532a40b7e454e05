"""Windows on an X server of the tests' own. xdotool is the user, and the pixels are read from the server's screen."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import ImageGrab

WIDTH, HEIGHT = 400, 300
RED, GREEN, BLUE, BACKGROUND = (255, 0, 0), (0, 255, 0), (0, 0, 255), (32, 32, 32)
PATIENCE = 60
NO_VULKAN = {"VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none"}
# In pixels from the top left: where the slider's track begins and ends, its height, and a point on the button.
WIDGETS = {"GUI": ((208, 392), 22, (300, 45)), "Window": ((215, 331), 36, (218, 59))}


@pytest.fixture(scope="module")
def display():
    for program in ("Xvfb", "xdotool"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "800x600x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        number = server.stdout.readline().strip()
        assert number, "Xvfb did not start"
        yield f":{number}"
        server.terminate()


class User:
    def __init__(self, program, display):
        self.program, self.display = program, display
        self.frame()
        self.window = self.do("search", "--sync", "--onlyvisible", "--name", "puppet").split()[-1]
        self.do("windowfocus", "--sync", self.window)

    def do(self, *words):
        environment = os.environ | {"DISPLAY": self.display}
        return subprocess.check_output(["xdotool", *map(str, words)], env=environment, text=True, timeout=PATIENCE)

    def point_at(self, x, y):
        self.do("mousemove", "--window", self.window, x, y)
        self.sees(lambda state: state["cursor"] == pytest.approx([x / WIDTH, 1 - y / HEIGHT], abs=0.005))

    def frame(self):
        print(file=self.program.stdin, flush=True)
        return json.loads(self.program.stdout.readline())

    def sees(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(state := self.frame()):
            assert time.monotonic() < deadline, state
        return state

    def sees_pixels(self, colours):
        geometry = dict(line.split("=") for line in self.do("getwindowgeometry", "--shell", self.window).split())

        def are_on_screen(state):
            screen = ImageGrab.grab(xdisplay=self.display)
            state["pixels"] = [screen.getpixel((int(geometry["X"]) + x, int(geometry["Y"]) + y)) for x, y in colours]
            return state["pixels"] == list(colours.values())

        self.sees(are_on_screen)


@contextmanager
def user_of(kind, display, **settings):
    command = [sys.executable, Path(__file__).with_name("puppet.py"), kind]
    environment = os.environ | {"DISPLAY": display} | settings
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as program:
        yield User(program, display)
    assert program.returncode == 0
    assert not os.listdir(), "nothing may be left in the user's folder, as imgui.ini would be"


def use_keys_mouse_and_widgets(user, kind):
    user.sees_pixels({(100, 75): RED, (100, 225): BACKGROUND, (120, 180): BACKGROUND, (200, 270): BACKGROUND})

    user.point_at(120, 180)
    user.do("keydown", "w")
    user.sees(lambda state: state["w"] and ["Press", "w"] in state["events"])
    user.do("keyup", "w")
    user.sees(lambda state: not state["w"] and ["Release", "w"] in state["events"])
    user.do("key", "space", "Left", "Return", "BackSpace", "shift+a", "7", "Escape")
    names = {" ", "Left", "Return", "BackSpace", "Shift", "a", "7", "Escape"}
    user.sees(lambda state: names <= {key for _, key in state["events"]})

    user.do("click", 1)
    user.sees_pixels({(120, 180): GREEN})

    (start, end), height, button = WIDGETS[kind]
    user.point_at(start + 10, height)
    user.do("mousedown", 1)
    user.sees(lambda state: state["slider"] > 0)
    user.point_at(round(start + 0.75 * (end - start)), height + 40)
    user.sees(lambda state: abs(state["slider"] - 0.75) < 0.03)
    user.do("mouseup", 1)
    user.sees_pixels({(200, 270): BLUE, (280, 270): BLUE, (330, 270): BACKGROUND})

    user.point_at(*button)
    user.do("click", 1)
    assert user.sees(lambda state: state["pushes"] == 1)["slider"] == pytest.approx(0.75, abs=0.03)


def test_gui_works_with_no_gpu_driver(display):
    pytest.importorskip("tkinter")
    with user_of("GUI", display, **NO_VULKAN) as user:
        use_keys_mouse_and_widgets(user, "GUI")
        user.do("click", 4)
        user.sees(lambda state: ["Move", "Wheel"] in state["events"])
        user.do("windowclose", user.window)
        assert user.sees(lambda state: not state["running"])["events"][-1] == ["Press", "WMClose"]


def test_window_shows_an_image_with_opengl_or_no_driver(display):
    pytest.importorskip("tkinter")
    with user_of("image", display, **NO_VULKAN) as user:
        user.sees_pixels({(100, 75): RED})


def test_window_works_and_moves_its_camera(display, gpu_driver):
    with user_of("Window", display) as user:
        use_keys_mouse_and_widgets(user, "Window")

        user.point_at(100, 200)
        user.do("keydown", "e")
        user.sees(lambda state: state["eye"][1] > 0)
        user.do("keyup", "e", "mousedown", 3)
        user.sees(lambda state: ["Press", "RMB"] in state["events"])
        user.point_at(200, 200)
        user.do("mouseup", 3)
        state = user.frame()
        ahead = [target - eye for target, eye in zip(state["target"], state["eye"], strict=True)]
        assert ahead == pytest.approx([-0.479, 0, 0.878], abs=0.01)  # Half a radian to the right.

        user.do("windowsize", user.window, 600, 400)
        user.sees(lambda state: state["shape"] == [600, 400])
        user.sees_pixels({(150, 100): RED, (420, 360): BLUE})
