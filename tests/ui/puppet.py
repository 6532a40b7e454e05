"""A program with a window, for test_real_windows.py. At each line of input it shows a frame, and prints what it knows.

The window has a red disc, a green dot where it was last clicked, and a blue bar as long as its slider says.
"""

import json
import sys

import numpy as np

import tiercel as ti

SIZE = (400, 300)


def note(state, event):
    state["events"].append([event.type, event.key])
    if (event.type, event.key) == (ti.ui.PRESS, ti.ui.LMB):
        state["click"] = event.pos


def frames_of_gui(state):
    gui = ti.GUI("puppet", SIZE, background_color=0x202020)
    slider, button = gui.slider("bar", 0, 1), gui.button("go")
    while True:
        gui.circle((0.25, 0.75), 0xFF0000, 20)
        gui.circle(state["click"], 0x00FF00, 10)
        gui.line((0, 0.1), (slider.value, 0.1), 5, 0x0000FF)
        gui.show()
        for event in gui.get_events():
            note(state, event)
            state["pushes"] += event.key == button
        state["slider"] = slider.value
        yield gui


def frames_of_window(state):
    window, camera = ti.ui.Window("puppet", SIZE), ti.ui.Camera()
    canvas, panel = window.get_canvas(), window.get_gui()
    canvas.set_background_color([0x20 / 255] * 3)
    while True:
        with panel.sub_window("panel", 0.5, 0, 0.5, 0.3):
            state["slider"] = panel.slider_float("bar", state["slider"], 0, 1)
            state["pushes"] += panel.button("go")
        canvas.circles(np.array([(0.25, 0.75)]), 20 / SIZE[1], (1, 0, 0))
        canvas.circles(np.array([state["click"]]), 10 / SIZE[1], (0, 1, 0))
        canvas.lines(np.array([(0, 0.1), (state["slider"], 0.1)]), 10 / SIZE[1], color=(0, 0, 1))
        window.show()
        for event in window.get_events():
            note(state, event)
        camera.track_user_inputs(window, hold_key=ti.ui.RMB)
        state["eye"], state["target"] = list(camera.curr_position), list(camera.curr_lookat)
        state["shape"] = window.get_window_shape()
        yield window


def frames_of_image(state):
    window = ti.ui.Window("puppet", SIZE)
    while True:
        window.get_canvas().set_image(np.ones((*SIZE, 3)) * (1, 0, 0))
        window.show()
        yield window


def main(kind):
    state = {"events": [], "click": (-1, -1), "slider": 0.0, "pushes": 0}
    frames = {"GUI": frames_of_gui, "Window": frames_of_window, "image": frames_of_image}[kind](state)
    for _ in sys.stdin:
        window = next(frames)
        state |= {"w": window.is_pressed("w"), "cursor": window.get_cursor_pos(), "running": window.running}
        print(json.dumps(state, default=float), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
