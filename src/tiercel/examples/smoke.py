"""The smoke of `fluid`, live in a window. Drag the mouse to stir it."""

import tiercel as ti
from tiercel.examples.fluid import H, W, sample, smoke, step, velocity
from tiercel.math import vec2

image = ti.Vector.field(3, float, (2 * W, 2 * H))


@ti.kernel
def stir(start: vec2, end: vec2):
    for i, j in velocity:
        nearness = ti.exp(-(vec2(i, j) - end * vec2(W, H)).norm_sqr() / 300)
        velocity[i, j] += 0.3 * nearness * (end - start) * vec2(W, H)


@ti.kernel
def paint():
    for i, j in image:
        image[i, j] = (1 - ti.exp(-3 * sample(smoke, vec2(i, j) / 2))) ** 0.8


def main():
    gui = ti.GUI("Smoke", image.shape)
    cursor = gui.get_cursor_pos()
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        before, cursor = cursor, gui.get_cursor_pos()
        if gui.is_pressed(gui.LMB):
            stir(before, cursor)
        step(2 * gui.frame)
        step(2 * gui.frame + 1)
        paint()
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
