"""Loops that the passes reshape, against NumPy."""

import numpy as np
import pytest

import tiercel as ti

pytestmark = pytest.mark.usefixtures("arch")


@pytest.mark.parametrize("rows", [1, 16, 37])
def test_transposes(rows):
    @ti.kernel
    def transpose(x: ti.types.ndarray(), y: ti.types.ndarray(), first: int):
        for i, j in ti.ndrange((first, y.shape[0]), y.shape[1]):
            y[i, j] = x[j, i]

    x = np.arange(rows * 21, dtype=np.int32).reshape(21, rows)
    for first in (0, 1, 50):
        y = np.zeros((rows, 21), np.int32)
        transpose(x, y, first)
        assert (y[first:] == x.T[first:]).all() and not y[:first].any()


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_last_axis_of_an_array_may_have_any_length(channels):
    @ti.kernel
    def scale(x: ti.types.ndarray()) -> int:
        for i in range(x.shape[0]):
            for c in range(x.shape[1]):
                x[i, c] *= c + 2
        return x.shape[1]

    for length in (channels, 2):
        x = np.arange(40 * length, dtype=np.int32).reshape(40, length)
        expected = x * (np.arange(length) + 2)
        assert scale(x) == length and (x == expected).all()


def test_division_by_one_number_for_all_lanes():
    @ti.kernel
    def divide(x: ti.types.ndarray(), by: int, quotients: ti.types.ndarray(), remainders: ti.types.ndarray()):
        for i in x:
            quotients[i], remainders[i] = x[i] // by, x[i] % by

    top = 2**31 - 1
    for by in (1, -1, 3, -7, 49, 65537, top, -top - 1):
        near = [m * by + d for m in (0, 1, -1, top // abs(by), -top // abs(by)) for d in (-1, 0, 1)]
        x = np.clip([*near, top, -top], -top, top).astype(np.int32)
        quotients, remainders = np.zeros((2, len(x)), np.int32)
        divide(x, by, quotients, remainders)
        assert (quotients == x.astype(int) // by).all() and (remainders == x.astype(int) % by).all()


def test_a_counter_hands_out_places_in_order():
    x, kept, count = ti.field(int, 100), ti.field(int, 200), ti.field(int, ())
    x.from_numpy(np.arange(100, dtype=np.int32) % 3)

    @ti.kernel
    def compact():
        for i in x:
            if x[i]:
                kept[ti.atomic_add(count[None], x[i])] = i

    compact()
    sizes = x.to_numpy()
    assert count[None] == sizes.sum()
    assert (kept.to_numpy()[(sizes.cumsum() - sizes)[sizes > 0]] == np.flatnonzero(sizes)).all()


@pytest.mark.parametrize("block", [(4, 8), (3, 5)])
def test_a_loop_over_a_blocked_field_visits_each_cell_once(block, arch):
    x, y = ti.field(int), ti.field(int)
    ti.root.dense(ti.ij, (2, 3)).dense(ti.j, 2).dense(ti.ij, block).place(x, offset=(-3, 5))
    ti.root.dense(ti.ij, (4, 7)).dense(ti.ij, block).place(y)

    @ti.kernel
    def number():
        for i, j in x:
            x[i, j] += 100 * i + j
            y[i + 3, j - 4] = x[i, j]

    number()
    expected = np.add.outer(100 * (np.arange(x.shape[0]) - 3), np.arange(x.shape[1]) + 5)
    assert (x.to_numpy() == expected).all() and (y.to_numpy()[: x.shape[0], 1 : x.shape[1] + 1] == expected).all()


def test_an_inner_loop_that_has_the_lanes_may_be_of_any_length():
    @ti.kernel
    def triangle(a: ti.types.ndarray(), sums: ti.types.ndarray()):
        for b in range(a.shape[0]):
            for n in range(sums.shape[1]):
                total = 0
                for k in range(n - 2):
                    total += a[b, k]
                sums[b, n] = total

    a, sums = np.arange(150, dtype=np.int32).reshape(3, 50), np.zeros((3, 53), np.int32)
    triangle(a, sums)
    assert (sums[:, 3:] == a.cumsum(1)).all() and not sums[:, :3].any()


def test_recurrences_along_rows(arch):
    @ti.kernel
    def sweep(a: ti.types.ndarray(), first: int):
        n = a.shape[1]
        for i in range(a.shape[0]):
            for j in range(first, n):
                a[i, j] = 3 * a[i, j - 1] + a[i, j]
            for k in range(n - 1):
                a[i, n - 2 - k] -= a[i, n - 1 - k]

    a = np.arange(270, dtype=np.int32).reshape(30, 9)
    expected = a.copy()
    for j in range(2, 9):
        expected[:, j] += 3 * expected[:, j - 1]
    for j in range(7, -1, -1):
        expected[:, j] -= expected[:, j + 1]
    sweep(a, 2)
    assert (a == expected).all()
    sweep(a, 10**6)
    with pytest.raises(IndexError, match="index -1 "):
        sweep(a, 0)


def test_a_clamp_in_a_row_whose_start_varies_and_whose_end_does_not():
    x, tails = ti.field(ti.i32, 200), ti.field(ti.i32, 200)

    @ti.kernel
    def add_up():
        ti.loop_config(serialize=True)
        for i in range(200):
            total = 0
            for k in range(i + 1, 200):
                total += x[min(k, 190)]
            tails[i] = total

    x.from_numpy(np.arange(200, dtype=np.int32))
    add_up()
    assert tails.to_numpy().tolist() == [sum(min(k, 190) for k in range(i + 1, 200)) for i in range(200)]
