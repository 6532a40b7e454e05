"""Loops over one-bit arrays, against the same kernels on fields of plain integers."""

import numpy as np
import pytest

import tiercel as ti
from tiercel.layout.quant import slicing

ROWS, COLUMNS = 6, 128


@pytest.fixture
def sliced(monkeypatch):
    """Gets an entry for each loop that runs a word at a time."""
    loops, run = [], slicing._Slicer.run
    monkeypatch.setattr(slicing._Slicer, "run", lambda *args: loops.append(run(*args)))
    return loops


def bits(width=32, kind="dense", signed=False):
    field = ti.field(ti.types.quant.int(1, signed, ti.i32))
    blocks = getattr(ti.root, kind)(ti.ij, 2).dense(ti.ij, (ROWS // 2, COLUMNS // 2 // width))
    blocks.quant_array(ti.j, width, max(width, 8)).place(field)
    return field


@ti.kernel
def life_on_a_torus(x: ti.template(), y: ti.template(), limit: int) -> int:
    alive = 0
    ti.loop_config(bit_vectorize=True)
    for i, j in x:
        around = -x[i, j]
        for di, dj in ti.ndrange((-1, 2), (-1, 2)):
            around += x[(i + di) % ROWS, (j + dj) % COLUMNS]
        y[i, j] = around == 3 or (around == 2 and x[i, j] == 1)
        alive += y[i, j]
    return alive


@ti.kernel
def guarded_stencil(x: ti.template(), y: ti.template(), limit: int) -> int:
    total, edge = 0, limit - 3
    for i, j in x:
        if i > 0 and 37 <= j < edge and j != 50:
            weighted = 3 * x[i - 1, j - 37] - 5 * x[i, j + 3] + (x[i, j] ^ 6) * x[i, j + 1]
            if ti.max(weighted, -2) <= 1:
                y[i, j] = weighted % 2
                continue
            total -= ti.min(weighted, 8)
        elif j == 3 or j > limit:
            y[i, j] = not y[i, j]
    return total


@ti.kernel
def running_parity(x: ti.template(), y: ti.template(), limit: int) -> int:
    for i, j in x:
        if j % 4:
            y[i, j] = x[i, j] ^ y[i, j - 1]
    return 0


@pytest.mark.parametrize(
    ("kernel", "width", "kind"),
    [
        (life_on_a_torus, 64, "pointer"),
        (life_on_a_torus, 4, "dense"),
        (guarded_stencil, 32, "dense"),
        (guarded_stencil, 8, "pointer"),
        (running_parity, 64, "pointer"),
    ],
)
def test_words_give_what_cells_do(arch, sliced, kernel, width, kind):
    packed, plain = [bits(width, kind) for _ in range(2)], [ti.field(ti.i32, (ROWS, COLUMNS)) for _ in range(2)]
    for k, values in enumerate(np.random.default_rng(width).integers(0, 2, (2, ROWS, COLUMNS))):
        for corner in np.ndindex(2, 2):
            packed[k][corner[0] * (ROWS - 1), corner[1] * (COLUMNS - 1)] = 0
        packed[k].from_numpy(values)
        plain[k].from_numpy(values)
    if kernel is running_parity:
        x, expected, total = plain[0].to_numpy(), plain[1].to_numpy(), 0
        for k in range(1, 4):
            expected[:, k::4] = x[:, k::4] ^ expected[:, k - 1 :: 4]
    else:
        total, expected = kernel(*plain, 120), plain[1].to_numpy()
    assert kernel(*packed, 120) == total
    assert (packed[1].to_numpy() == expected).all()
    assert len(sliced) == (kernel is not running_parity)


def test_a_bad_index_is_named(arch, sliced):
    x, y = bits(), bits()

    @ti.kernel
    def shift():
        for i, j in x:
            y[i, j] = x[i, j + 1]

    with pytest.raises(IndexError, match=f"index {COLUMNS} is out of bounds on axis 1"):
        shift()
    assert sliced


def test_unchecked_reads_give_zero_and_idle_words_stay_inactive(sliced):
    ti.init(ti.cpu, offline_cache=False, verify_ir=True, check_out_of_bound=False)
    x, y = bits(signed=True), bits(kind="pointer")

    @ti.kernel
    def mark_edges():
        for i, j in x:
            if x[i + 1, j + 1] > -1 and i < 3 and j > 100:
                y[i, j] = 1

    x.fill(-1)
    mark_edges()
    assert np.argwhere(y.to_numpy()).tolist() == [[i, COLUMNS - 1] for i in range(3)]
    assert sliced and ti.sparse.usage(y) == 0.25
