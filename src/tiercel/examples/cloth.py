"""A flag in the wind, in 3D. Drag with the right button to look around, and move with W, A, S and D."""

import numpy as np

import tiercel as ti
from tiercel.math import vec3

ti.init(arch=ti.cpu)

COLUMNS, ROWS, GAP, DT, SUBSTEPS = 72, 48, 0.02, 2e-4, 80
STIFFNESS, DAMPING, DRAG, GRAVITY = 1.5e6, 60.0, 6.0, 4.0
SPRINGS = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if 0 < abs(i) + abs(j) <= 2]

position, velocity, acceleration, colour = (ti.Vector.field(3, float, (COLUMNS, ROWS)) for _ in range(4))


@ti.kernel
def hoist():
    for i, j in position:
        position[i, j] = GAP * vec3(i, j, 0.1 * ti.sin(0.3 * i))
        chevron = ti.math.smoothstep(-0.3, 0.3, ti.sin(0.25 * (i + abs(j - ROWS // 2))))
        colour[i, j] = ti.math.mix(vec3(0.95, 0.25, 0.15), vec3(1, 0.92, 0.8), chevron)


@ti.kernel
def step(wind: float, time: float):
    for i, j in ti.ndrange((1, COLUMNS), ROWS):  # The first column is tied to the pole.
        here, force = position[i, j], vec3(0, -GRAVITY, 0)
        for di, dj in ti.static(SPRINGS):
            if 0 <= i + di < COLUMNS and 0 <= j + dj < ROWS:
                way = position[i + di, j + dj] - here
                slack = GAP * ti.static((di**2 + dj**2) ** 0.5) - way.norm()
                softness = ti.static(1 if abs(di) + abs(dj) == 1 else 0.05)
                force -= softness * STIFFNESS * slack * way.normalized()
                force += DAMPING * softness * (velocity[i + di, j + dj] - velocity[i, j])
        across = position[i, ti.min(j + 1, ROWS - 1)] - position[i, ti.max(j - 1, 0)]
        normal = (here - position[i - 1, j]).cross(across).normalized(1e-12)
        air = wind * vec3(1, 0.1, 0.45 * ti.sin(7 * here.x + 3 * here.y - 9 * time)) - velocity[i, j]
        acceleration[i, j] = force + DRAG * (normal * normal.dot(air) * air.norm() + 0.4 * air)
    for i, j in position:
        velocity[i, j] += DT * acceleration[i, j]
        position[i, j] += DT * velocity[i, j]


def main():
    window = ti.ui.Window("Cloth", (640, 640), fps_limit=60)
    canvas, scene, panel, camera = window.get_canvas(), window.get_scene(), window.get_gui(), ti.ui.Camera()
    canvas.set_background_color((0.08, 0.11, 0.18))
    camera.position(1.3, 0.3, 2.0)
    camera.lookat(0.62, 0.45, 0)
    corners = np.arange(COLUMNS * ROWS).reshape(COLUMNS, ROWS)[:-1, :-1]
    triangles = corners.reshape(-1, 1) + np.array([0, ROWS, 1, 1, ROWS, ROWS + 1])
    pole = np.array([(0, -2, 0), (0, ROWS * GAP + 0.03, 0)])
    hoist()
    wind, time = 3.0, 0.0
    while window.running and not window.is_pressed(ti.ui.ESCAPE):
        with panel.sub_window("Weather", 0.66, 0.02, 0.32, 0.09):
            wind = panel.slider_float("wind", wind, 0, 8)
        for _ in range(SUBSTEPS):
            time += DT
            step(wind, time)
        camera.track_user_inputs(window, movement_speed=0.02, hold_key=ti.ui.RMB)
        scene.set_camera(camera)
        scene.ambient_light((0.2, 0.2, 0.25))
        scene.point_light((-1, 2, 2.5), (1, 0.95, 0.9))
        points, colours = (field.to_numpy().reshape(-1, 3) for field in (position, colour))
        scene.mesh(points, triangles, per_vertex_color=colours, two_sided=True)
        scene.lines(pole, width=6, color=(0.8, 0.8, 0.85))
        scene.particles(pole[1:], radius=0.03, color=(1, 0.8, 0.3))
        canvas.scene(scene)
        window.show()


if __name__ == "__main__":
    main()
