"""Two galaxies of half a million stars each pass, and draw out each other's arms."""

import math

import tiercel as ti
from tiercel.math import mix, vec2, vec3

ti.init(arch=ti.cpu)

SIZE, STARS, DT, SUBSTEPS, SOFTNESS, VIEW = 640, 1_000_000, 0.02, 3, 0.05, 9.0

position, velocity = (ti.Vector.field(3, float, STARS) for _ in range(2))  # The first two are the cores.
youth = ti.field(float, STARS)
glow, image = (ti.Vector.field(3, float, (SIZE, SIZE)) for _ in range(2))


@ti.func
def pull(way):
    """All the mass is in the cores, so the stars do not pull on each other."""
    return way * ti.rsqrt(way.norm_sqr() + SOFTNESS) ** 3


@ti.kernel
def scatter():
    for k in position:
        side = 1 - 2 * (k % 2)
        position[k], velocity[k] = side * vec3(2.6, -1.2, 0), side * vec3(-0.12, 0.42, 0)
        if k >= 2:
            youth[k], angle = ti.random(), 2 * math.pi * ti.random()
            radius = 0.02 + 0.9 * youth[k] + 0.7 * youth[k] ** 4
            east, north = vec3(1, 0, 0), vec3(0, 1, 0) if side > 0 else vec3(0, 0.7, 0.714)
            speed = ti.sqrt(radius * pull(vec3(radius, 0, 0)).x)
            position[k] += radius * (ti.cos(angle) * east + ti.sin(angle) * north)
            velocity[k] += speed * (ti.cos(angle) * north - ti.sin(angle) * east) + 0.012 * ti.randn()


@ti.kernel
def move():
    first, second = position[0], position[1]
    for k in position:
        velocity[k] += DT * (pull(first - position[k]) + pull(second - position[k]))
        position[k] += DT * velocity[k]


@ti.kernel
def paint():
    glow.fill(0)
    for k in position:
        pixel = ti.floor((position[k].xy / VIEW + vec2(0.5)) * SIZE, int)
        if pixel.min() >= 0 and pixel.max() < SIZE:
            glow[pixel] += mix(vec3(1, 0.55, 0.2), vec3(0.25, 0.5, 1), youth[k])
    for i, j in image:
        image[i, j] = (glow[i, j] / (glow[i, j] + 8)) ** 0.75 + vec3(0.01, 0.01, 0.04)


def main():
    gui = ti.GUI("Galaxies", SIZE)
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        if gui.frame % 500 == 0:
            scatter()
        for _ in range(SUBSTEPS):
            move()
        paint()
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
