"""Prints the memory that a 4096-cubed grid of f32 takes with 0.01% of its 8-cubed blocks active. It needs Linux.

The figure is the growth of the process's resident size, from before the tree is allocated until its blocks are filled.
"""

import sys
from pathlib import Path

import numpy as np

import tiercel as ti

SIDE, LEAF = 512, 8
COUNT = SIDE**3 // 10_000
TREES = {
    "pointer(512)": lambda: ti.root.pointer(ti.ijk, 512),
    "hash(512)": lambda: ti.root.hash(ti.ijk, 512),
    "pointer(128).pointer(4)": lambda: ti.root.pointer(ti.ijk, 128).pointer(ti.ijk, 4),
    "pointer(64).pointer(8)": lambda: ti.root.pointer(ti.ijk, 64).pointer(ti.ijk, 8),
}


def scattered():
    """Nearly every block is alone in its table: the worst case."""
    return np.stack(np.unravel_index(np.random.default_rng(0).choice(SIDE**3, COUNT, False), (SIDE,) * 3), 1)


def shell():
    near = np.indices((80,) * 3).reshape(3, -1).T - 40
    return near[np.argsort(abs(np.linalg.norm(near, axis=1) - 32))[:COUNT]] + SIDE // 2


def resident_bytes():
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Rss:"))


@ti.kernel
def fill(x: ti.template(), blocks: ti.types.ndarray(ti.math.ivec3)):
    for k in blocks:
        x[blocks[k] * LEAF] = 1
    for cell in ti.grouped(x):
        x[cell] += 1


def growth(tree, blocks):
    before, x = resident_bytes(), ti.field(ti.f32)
    tree().dense(ti.ijk, LEAF).place(x)
    fill(x, blocks.astype(np.int32))
    assert ti.sparse.usage(x) == len(blocks) / SIDE**3
    return resident_bytes() - before, x


def measure(name, pattern):
    """The memory over the bytes of the blocks."""
    ti.init(ti.cpu, offline_cache=False)
    blocks = pattern()
    _, _kept = growth(TREES[name], blocks[:1])  # The compiler's own memory is not the grid's.
    return growth(TREES[name], blocks)[0] / (COUNT * LEAF**3 * 4)


if __name__ == "__main__":
    print(f"{COUNT:,} blocks take {COUNT * LEAF**3 * 4 / 1e6:.1f} MB. Memory over that:")
    print(f"{'tree above dense(8)':26}{'scattered':>10}{'shell':>10}")
    for name in sys.argv[1:] or TREES:
        print(f"{name:26}{measure(name, scattered):10.2f}{measure(name, shell):10.2f}")
