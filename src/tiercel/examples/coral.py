"""A reaction-diffusion pattern on a sparse grid, whose blocks appear as it grows. Click to plant more."""

import tiercel as ti
from tiercel.math import mix, smoothstep, vec2, vec3

ti.init(arch=ti.cpu)

SIZE, BLOCK, FEED, KILL = 640, 16, 0.0545, 0.062

# The food that has been eaten, and the coral. Both are 0 in empty water, which is what an inactive cell reads as.
state, next_state = (ti.Vector.field(2, float) for _ in range(2))
blocks = ti.root.pointer(ti.ij, SIZE // BLOCK)
for field in state, next_state:
    blocks.dense(ti.ij, BLOCK).place(field)
image = ti.Vector.field(3, float, (SIZE, SIZE))


@ti.kernel
def plant(spot: vec2):
    for offset in ti.grouped(ti.ndrange((-5, 5), (-5, 5))):
        state[(int(spot * SIZE) + offset) % SIZE] = 0.5, 0.5 * ti.random()


@ti.kernel
def spread():
    for i, j in state:
        if state[i, j].y > 0.05:
            for di, dj in ti.static(ti.ndrange(2, 2)):
                near = (ti.Vector([i, j]) + BLOCK * (2 * ti.Vector([di, dj]) - 1) // 2) % SIZE
                ti.activate(blocks, near // BLOCK)


@ti.kernel
def react(old: ti.template(), new: ti.template()):
    for i, j in old:
        around = old[(i - 1) % SIZE, j] + old[(i + 1) % SIZE, j] + old[i, (j - 1) % SIZE] + old[i, (j + 1) % SIZE]
        eaten, coral = old[i, j]
        meal = (1 - eaten) * coral**2
        new[i, j] = old[i, j] + vec2(0.22, 0.11) * (around - 4 * old[i, j]) + meal
        new[i, j] -= vec2(FEED * eaten, (FEED + KILL) * coral)


@ti.kernel
def paint():
    image.fill(0.03)
    for i, j in state:
        water = vec3(0.04, 0.14, 0.22) if i % BLOCK and j % BLOCK else vec3(0.1, 0.32, 0.42)
        light = 1 + 4 * (state[i, j].y - state[i, (j + 1) % SIZE].y)
        body = light * mix(vec3(1, 0.3, 0.4), vec3(1, 0.75, 0.35), j / SIZE)
        image[i, j] = mix(water, body, smoothstep(0.14, 0.3, state[i, j].y))


def main():
    gui = ti.GUI("Coral", SIZE)
    for spot in (0.36, 0.62), (0.68, 0.52), (0.44, 0.3):
        plant(spot)
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        if gui.is_pressed(gui.LMB):
            plant(gui.get_cursor_pos())
        spread()
        for _ in range(20):
            react(state, next_state)
            react(next_state, state)
        paint()
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
