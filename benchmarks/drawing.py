#!/usr/bin/env python3
"""Time one frame of drawing off screen, and check the picture against the peer's.

    python drawing.py [NAME ...] [--against taichi] [--each-at-least RATIO]

A frame of `ti.GUI` is the drawing calls and `show()`. One of `ti.ui` ends by reading its pixels, and needs a Vulkan
driver. The time is the median of the frames after the first.
"""

from __future__ import annotations

import importlib
import statistics
import time

import numpy as np
from harness import best_of_rounds, check_answer, parser_for, start, tabulate

SECONDS, BLUR, TOLERANCE = 0.3, 8, 0.1
RANDOM = np.random.default_rng(0)


def points(count, dimensions=2):
    return RANDOM.random((count, dimensions), np.float32)


def field_of(ti, array, is_scalar=False):
    dtype = {"float32": ti.f32, "uint8": ti.u8}[array.dtype.name]
    field = ti.field(dtype, array.shape) if is_scalar else ti.Vector.field(array.shape[-1], dtype, array.shape[:-1])
    field.from_numpy(array)
    return field


def noise(*shape):
    return RANDOM.random(shape, np.float32)


def segments(count):
    begin = points(count)
    return begin, begin + 0.02 * points(count)


def call(method, *arguments, **options):
    return lambda target: getattr(target, method)(*arguments, **options)


def one_by_one(centres):
    return lambda gui: [gui.circle(centre, radius=3) for centre in centres]


# For each, the side of the window, and a function of `ti` that gives what draws a frame.
GUI_CASES = {
    "circles_100k": (1024, lambda ti: call("circles", points(100_000), radius=1.5)),
    "circles_100k_512": (512, lambda ti: call("circles", points(100_000))),
    "circles_100k_large": (
        1024,
        lambda ti: call("circles", points(100_000), 5, RANDOM.integers(1 << 24, size=100_000)),
    ),
    "circles_100": (512, lambda ti: call("circles", points(100), radius=4)),
    "circle_1000_calls": (512, lambda ti: one_by_one(points(1000).tolist())),
    "lines_20k": (1024, lambda ti: call("lines", *segments(20_000))),
    "triangles_20k": (1024, lambda ti: call("triangles", *(ends := segments(20_000)), ends[0] + np.float32([0.01, 0]))),
    "image_rgb_field": (1024, lambda ti: call("set_image", field_of(ti, noise(1024, 1024, 3)))),
    "image_grey_field": (1024, lambda ti: call("set_image", field_of(ti, noise(1024, 1024), is_scalar=True))),
    "image_u8_field": (1024, lambda ti: call("set_image", field_of(ti, np.uint8(255 * noise(1024, 1024, 3))))),
    "image_numpy": (1024, lambda ti: call("set_image", noise(1024, 1024, 3))),
    "image_128": (128, lambda ti: call("set_image", field_of(ti, noise(128, 128, 3)))),
}
UI_CASES = {
    "ui_circles_100k": (1024, lambda ti: call("circles", field_of(ti, points(100_000)), 0.0015)),
    "ui_image": (1024, lambda ti: call("set_image", field_of(ti, noise(1024, 1024, 3)))),
}
CASES = GUI_CASES | UI_CASES


def measure(scratch: str, impl: str, name: str) -> dict:
    ti = importlib.import_module(impl)
    ti.init(arch=ti.cpu)
    side, prepare = CASES[name]
    draw = prepare(ti)
    if name in GUI_CASES:
        target = ti.GUI(res=side, show_gui=False)
        target.fps_limit, read, finish = None, target.get_image, target.show
    else:
        window = ti.ui.Window(name, (side, side), show_window=False)
        target, read, finish = window.get_canvas(), window.get_image_buffer_as_numpy, window.get_image_buffer_as_numpy
    draw(target)
    blurred = read()[..., :3].reshape(side // BLUR, BLUR, -1, BLUR, 3).mean(axis=(1, 3))
    times = []
    while len(times) < 4 or sum(times[1:]) < SECONDS:
        began = time.perf_counter()
        draw(target)
        finish()
        times.append(time.perf_counter() - began)
    return {"seconds": statistics.median(times[1:]), "kind": "ti.ui" if name in UI_CASES else "ti.GUI", "seen": blurred}


def compare(argv: list[str]) -> dict:
    parser = parser_for(__doc__)
    args = parser.parse_args(argv)
    if unknown := [name for name in args.names if name not in CASES]:
        parser.error(f"no case is named {', '.join(unknown)}; choose from {', '.join(CASES)}")

    def race(name: str) -> dict:
        best = best_of_rounds(__file__, [args.impl, *args.against], [name], args.rounds)
        check_answer(args.impl, best[args.impl]["seen"], best[args.against[0]]["seen"], TOLERANCE)
        return best

    return tabulate("one frame off screen", args.names or list(CASES), race, args)


if __name__ == "__main__":
    start(measure, compare)
