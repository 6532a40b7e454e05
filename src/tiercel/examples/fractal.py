"""A dive into the Mandelbrot set, lit like a relief. Click to dive somewhere else."""

import math

import tiercel as ti
from tiercel.math import cdiv, cmul, vec2, vec3

ti.init(arch=ti.cpu, default_fp=ti.f64)

SIZE = 640
image = ti.Vector.field(3, ti.f32, (SIZE, SIZE))


@ti.kernel
def paint(centre: vec2, width: float, limit: int):
    for i, j in image:
        c = centre + width * (vec2(i, j) / SIZE - 0.5)
        z, slope, count = c, vec2(1, 0), 0  # `slope` is the derivative of z by c.
        while z.norm_sqr() < 1e4 and count < limit:
            slope = 2 * cmul(z, slope) + vec2(1, 0)
            z = cmul(z, z) + c
            count += 1
        colour = vec3(0)
        if count < limit:
            smooth_count = count + 4 - ti.math.log2(ti.log(z.norm()))
            pixels_from_set = z.norm() * ti.log(z.norm()) / slope.norm() * SIZE / width
            light = 0.8 + 0.25 * cdiv(z, slope).normalized().dot(vec2(-0.6, 0.8))
            hue = 0.5 + 0.5 * ti.cos(0.7 * ti.sqrt(smooth_count) + vec3(3.0, 3.6, 4.2))
            colour = hue * light * ti.min(pixels_from_set, 1) ** 0.2
        image[i, j] = ti.cast(colour, ti.f32)


def main():
    gui = ti.GUI("Fractal", SIZE)
    centre, width = vec2(-0.743643887037151, 0.131825904205330), 3.0
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        for click in gui.get_events((gui.PRESS, gui.LMB)):
            centre += width * (vec2(click.pos) - 0.5)
        width = 0.95 * width if width > 1e-9 else 3.0
        paint(centre, width, int(200 + 150 * math.log(3 / width)))
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
