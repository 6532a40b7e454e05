"""The game of life with one bit a cell, on a torus."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "quantised", {"small": 256, "large": 2048}, 0


def build(n):
    boards = [ti.field(ti.types.quant.int(1, signed=False)) for _ in range(2)]
    for board in boards:
        ti.root.dense(ti.ij, (n, n // 32)).quant_array(ti.j, 32, max_num_bits=32).place(board)
    plain = ti.field(ti.u32, (n, n))  # Taichi's to_numpy() does not take quantised fields.
    plain.from_numpy(np.random.default_rng(1).integers(0, 2, (n, n), np.uint32))

    @ti.kernel
    def copy(source: ti.template(), target: ti.template()):
        for i, j in source:
            target[i, j] = source[i, j]

    @ti.kernel
    def evolve(old: ti.template(), new: ti.template()):
        for i, j in old:
            around = 0
            for di, dj in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                if ti.static(di != 0 or dj != 0):
                    around += ti.cast(old[(i + di) % n, (j + dj) % n], ti.i32)
            new[i, j] = ti.cast((around == 3) | ((around == 2) & (old[i, j] == 1)), ti.u32)

    def step():
        evolve(*boards)
        evolve(*boards[::-1])

    def answer():
        copy(boards[0], plain)
        return (plain.to_numpy(),)

    copy(plain, boards[0])
    return step, answer
