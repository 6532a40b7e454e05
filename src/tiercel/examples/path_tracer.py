"""Glass, metal and painted balls at sunset. The picture sharpens for as long as it runs."""

import math

import tiercel as ti
from tiercel.math import mix, normalize, reflect, refract, vec3

ti.init(arch=ti.cpu)

SIZE, BALLS, BOUNCES, FAR = 640, 40, 8, 1e9
PAINT, METAL, GLASS = range(3)
EYE, TARGET, SUN, APERTURE = vec3(3.6, 3.2, 6.6), vec3(0, 0.6, 0), normalize(vec3(-1, 0.7, 0.3)), 0.06

balls = ti.Struct.field({"centre": vec3, "radius": float, "colour": vec3, "finish": int}, shape=BALLS)
light, image = (ti.Vector.field(3, float, (SIZE, SIZE)) for _ in range(2))


@ti.kernel
def arrange():
    for k in balls:  # As the seeds of a sunflower.
        angle, distance, radius = 2.39996 * k, 0.58 * ti.sqrt(k + 16.0), 0.25 + 0.2 * ti.cos(1.7 * k) ** 2
        balls[k].centre = distance * ti.cos(angle), radius, distance * ti.sin(angle)
        balls[k].radius, balls[k].finish = radius, METAL if k % 3 == 0 else PAINT
        balls[k].colour = 0.52 + 0.42 * ti.cos(0.9 * k + vec3(0, 2, 4))
    balls[0].centre, balls[0].radius, balls[0].colour, balls[0].finish = vec3(0, 1.1, 0), 1.1, vec3(1), GLASS


@ti.func
def random_direction():
    height, angle = 2 * ti.random() - 1, 2 * math.pi * ti.random()
    return vec3(ti.sqrt(1 - height**2) * ti.Vector([ti.cos(angle), ti.sin(angle)]), height)


@ti.func
def first_hit(origin, ray):
    """How far it is, and which ball. The floor is -1."""
    nearest, which = -origin.y / ray.y if ray.y < 0 else FAR, -1
    for k in range(BALLS):
        way = balls[k].centre - origin
        middle = way.dot(ray)
        inside = middle**2 - way.norm_sqr() + balls[k].radius ** 2
        if inside > 0:
            distance = middle - ti.sqrt(inside) if middle - ti.sqrt(inside) > 1e-3 else middle + ti.sqrt(inside)
            if 1e-3 < distance < nearest:
                nearest, which = distance, k
    return nearest, which


@ti.func
def trace(origin, ray):
    tint, found = vec3(1), vec3(0)
    for _ in range(BOUNCES):
        distance, k = first_hit(origin, ray)
        if distance >= FAR:
            sky = mix(vec3(0.9, 0.55, 0.4), vec3(0.12, 0.25, 0.6), ti.sqrt(ti.max(ray.y, 0)))
            found = tint * (sky + vec3(11, 8.5, 6) * ti.math.smoothstep(0.9, 0.96, ray.dot(SUN)))
            break
        origin += distance * ray
        normal, finish = vec3(0, 1, 0), PAINT
        colour = vec3(0.55 if ti.floor(origin.xz).sum() % 2 else 0.25)
        if k >= 0:
            normal, finish, colour = normalize(origin - balls[k].centre), balls[k].finish, balls[k].colour
        bend = 1 / 1.5
        if normal.dot(ray) > 0:
            normal, bend = -normal, 1.5
        bent = refract(ray, normal, bend)
        if ti.random() < 0.04 + 0.96 * (1 + normal.dot(ray)) ** 5 or (finish == GLASS and bent.norm_sqr() == 0):
            ray = reflect(ray, normal)
        else:
            tint *= colour
            ray = bent if finish == GLASS else reflect(ray, normal) if finish == METAL else normal + random_direction()
        ray = ray.normalized(1e-9)
    return found


@ti.kernel
def add_sample(count: int):
    ahead = normalize(TARGET - EYE)
    right = normalize(ahead.cross(vec3(0, 1, 0)))
    for i, j in light:
        u, v = (ti.Vector([i + ti.random(), j + ti.random()]) / SIZE - 0.5) * 0.7
        in_focus = EYE + 0.9 * (TARGET - EYE).norm() * (ahead + u * right + v * right.cross(ahead))
        origin = EYE + APERTURE * random_direction()
        light[i, j] += trace(origin, normalize(in_focus - origin))
        image[i, j] = (1 - ti.exp(-1.3 * light[i, j] / count)) ** 0.6


def main():
    gui = ti.GUI("Path tracer", SIZE)
    arrange()
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        add_sample(gui.frame + 1)
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
