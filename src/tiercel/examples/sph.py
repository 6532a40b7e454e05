"""A dam breaks in a tank, by smoothed particles in 3D. The slider tilts the tank."""

import itertools

import numpy as np

import tiercel as ti
from tiercel.math import vec3

ti.init(arch=ti.cpu)

# Lengths are in smoothing radii, and times in steps.
TANK, DAM, ROOM, SUBSTEPS = (28, 24, 10), (20, 32, 19), 32, 3
REST_DENSITY, STIFFNESS, REPULSION, VISCOSITY, GRAVITY = 3.4, 0.08, 0.1, 0.02, 0.002
COUNT = DAM[0] * DAM[1] * DAM[2]

position, velocity, kick, colour = (ti.Vector.field(3, float, COUNT) for _ in range(4))
pressure = ti.Vector.field(2, float, COUNT)  # The second, of shorter range, keeps particles from pairing up.
crowd, members = ti.field(int, TANK), ti.field(int, (*TANK, ROOM))


@ti.kernel
def fill():
    for i, j, k in ti.ndrange(*DAM):
        position[(i * DAM[1] + j) * DAM[2] + k] = 0.5 * vec3(i, j, k) + 0.3 + 0.05 * ti.random()


@ti.func
def sum_over_neighbours(p, term: ti.template(), total):
    low, high = ti.max(int(position[p]) - 1, 0), ti.min(int(position[p]) + 2, ti.Vector(TANK))
    for i, j, k in ti.ndrange((low.x, high.x), (low.y, high.y), (low.z, high.z)):
        for place in range(ti.min(crowd[i, j, k], ROOM)):
            q = members[i, j, k, place]
            way = position[q] - position[p]
            if q != p and way.norm_sqr() < 1:
                total += term(p, q, way.normalized(1e-6), 1 - way.norm())
    return total


@ti.func
def density(p, q, direction, nearness):
    return ti.Vector([nearness**2, nearness**3])


@ti.func
def force(p, q, direction, nearness):
    push = 0.5 * (pressure[p] + pressure[q]).dot(ti.Vector([nearness, nearness**2]))
    return VISCOSITY * nearness * (velocity[q] - velocity[p]) - push * direction


@ti.kernel
def step(tilt: float):
    crowd.fill(0)
    for p in position:
        i, j, k = ti.cast(position[p], int)
        place = ti.atomic_add(crowd[i, j, k], 1)
        if place < ROOM:
            members[i, j, k, place] = p
    for p in position:
        far, near = sum_over_neighbours(p, density, ti.Vector([0.0, 0.0]))
        pressure[p] = STIFFNESS * ti.max(far - REST_DENSITY, -0.5), REPULSION * near
    for p in position:
        kick[p] = sum_over_neighbours(p, force, GRAVITY * vec3(ti.sin(tilt), -ti.cos(tilt), 0))
    for p in position:
        margin = 0.1 + 0.01 * ti.random()
        moved = ti.math.clamp(position[p] + velocity[p] + kick[p], margin, vec3(TANK) - margin)
        velocity[p], position[p] = moved - position[p], moved
        colour[p] = ti.math.mix(vec3(0.05, 0.35, 0.9), vec3(0.85, 0.97, 1), ti.min(20 * velocity[p].norm_sqr(), 1))


def main():
    window = ti.ui.Window("Smoothed particles", (640, 640), fps_limit=60)
    canvas, scene, panel, camera = window.get_canvas(), window.get_scene(), window.get_gui(), ti.ui.Camera()
    canvas.set_background_color((0.06, 0.08, 0.12))
    camera.position(0, 24, 48)
    camera.lookat(13.5, 11, 5)
    corners = list(itertools.product((0, 1), repeat=3))
    edges = [(a, b) for a, b in itertools.combinations(corners, 2) if np.abs(np.subtract(a, b)).sum() == 1]
    fill()
    tilt = 0.0
    while window.running and not window.is_pressed(ti.ui.ESCAPE):
        with panel.sub_window("Tank", 0.66, 0.02, 0.32, 0.09):
            tilt = panel.slider_float("tilt", tilt, -1, 1)
        for _ in range(SUBSTEPS):
            step(tilt)
        camera.track_user_inputs(window, movement_speed=0.3, hold_key=ti.ui.RMB)
        scene.set_camera(camera)
        scene.ambient_light((0.3, 0.3, 0.35))
        scene.point_light((0, 60, 50), (0.85, 0.85, 0.8))
        scene.particles(position, radius=0.3, per_vertex_color=colour)
        scene.lines(np.reshape(edges, (-1, 3)) * TANK, width=1.5, color=(0.4, 0.45, 0.55))
        canvas.scene(scene)
        window.show()


if __name__ == "__main__":
    main()
