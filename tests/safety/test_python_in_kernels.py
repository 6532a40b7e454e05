"""Python that a kernel runs while it is compiled must not pass for something that each launch does."""

import contextlib

import numpy as np
import pytest

import tiercel as ti

ONCE_ONLY = {
    "copy_from": lambda x, y, array: x.copy_from(y),
    "from_numpy": lambda x, y, array: x.from_numpy(np.ones(4, np.float32)),
    "to_numpy": lambda x, y, array: x.to_numpy(),
    "a NumPy function": lambda x, y, array: np.sum(x),
    "a view": lambda x, y, array: np.from_dlpack(x),
    "an ndarray's fill": lambda x, y, array: array.fill(1),
}


@pytest.mark.parametrize("mistake", ONCE_ONLY.values(), ids=ONCE_ONLY)
def test_copies_in_bulk_are_refused(mistake):
    x, y, array = ti.field(float, 4), ti.field(float, 4), ti.ndarray(float, 4)
    y.fill(1)

    @ti.kernel
    def run():
        mistake(x, y, array)

    with pytest.raises(ti.TaichiSyntaxError, match=r"(?s)just once.*mistake\(x, y, array\)"):
        run()
    assert not x.to_numpy().any() and not array.to_numpy().any()


def test_an_element_that_python_holds_is_a_constant():
    gravity = ti.Vector.field(2, float, ())
    gravity[None] = 0, -9
    held = gravity[None]

    @ti.kernel
    def downward() -> float:
        return held[1]

    assert downward() == -9


def test_a_value_cannot_leave_its_block_or_its_kernel():
    kept = []

    @ti.kernel
    def past_a_loop(a: float) -> float:
        for i in range(4):
            kept.append(a * i)
        return kept[0] + 1

    @ti.kernel
    def past_a_kernel() -> float:
        return kept[0] + 2

    with pytest.raises(ti.TaichiSyntaxError, match=r"(?s)outside the block.*kept\[0\] \+ 1"):
        past_a_loop(1)
    with pytest.raises(ti.TaichiSyntaxError, match=r"(?s)outside the block.*kept\[0\] \+ 2"):
        past_a_kernel()


def test_numpy_takes_only_what_is_known_at_compile_time():
    table = np.arange(5)

    @ti.kernel
    def run(k: int, use: ti.template()) -> float:
        if ti.static(use == "index"):
            return table[k]
        if ti.static(use == "function"):
            return np.sqrt(k)
        return np.sqrt(table[4])

    with pytest.raises(ti.TaichiTypeError, match="pass it to the kernel as an argument"):
        run(1, "index")
    with pytest.raises(ti.TaichiTypeError, match=r"sqrt\(\) cannot take a run-time value"):
        run(1, "function")
    assert run(1, "constant") == 2


def test_a_print_with_no_standard_output_is_dropped_as_in_python():
    @ti.kernel
    def run() -> int:
        print("unheard")
        return 1

    with contextlib.redirect_stdout(None):
        assert run() == 1
