import math
import traceback

import numpy as np
import pytest

import tiercel as ti


def test_a_compile_error_shows_the_chain_of_calls_and_no_compiler_frames():
    @ti.func
    def inner(größe):
        return größe + totl  # noqa: F821

    @ti.kernel
    def outer(total: float) -> float:
        return 2 * inner(total)

    with pytest.raises(ti.TaichiNameError) as caught:
        outer(1)
    lines = str(caught.value).splitlines()
    assert lines[0].startswith("`totl` is not defined")
    assert lines[1].endswith("in outer") and lines[4].endswith("in inner")
    assert lines[2:4] == ["    return 2 * inner(total)", "               ^^^^^^^^^^^^"]
    assert lines[6] == "                   ^^^^"
    assert len(traceback.extract_tb(caught.tb)) <= 2


def _kernels():
    x, v = ti.field(float, 4), ti.Vector.field(3, float, 4)
    array = ti.ndarray(float, 4)

    @ti.kernel
    def other():
        pass

    @ti.func
    def forever(n):
        return forever(n)

    return {
        "one for each axis": lambda n: x[n, n],
        "must be an integer": lambda n: x[n / 2],
        "has no component `w`": lambda n: v[n].w,
        "does not fit a vector of length 3": lambda n: v[n] + ti.Vector([1, 2]),
        "known only at run time": lambda n: math.sin(n),
        "needs a compile-time value": lambda n: ti.static(range(n)),
        "only as an argument": lambda n: array[n],
        "cannot call another kernel": lambda n: other(),
        "cannot be assigned": lambda n: ti.atomic_add(n + 1, 1),
        "cannot choose between": lambda n: x if n else v,
        "does not fit i32": lambda n: n + 2**40,
        "works on integers": lambda n: x[0] & n,
        "cannot make a field": lambda n: ti.field(float, 3),
        "use a field": lambda n: ti.Matrix.identity(float, 10**6),
        "use ti.real_func": lambda n: forever(n),
    }


def test_each_mistake_is_named_at_its_line():
    for complaint, mistake in _kernels().items():

        @ti.kernel
        def run(n: int):
            mistake(n)  # noqa: B023

        with pytest.raises(ti.TaichiCompilationError) as caught:
            run(1)
        assert complaint in str(caught.value) and "mistake(n)" in str(caught.value)


def test_a_failed_compilation_leaves_python_scope_intact():
    x = ti.field(int, 2)

    @ti.kernel
    def run():
        for i in x:
            if i:
                break

    with pytest.raises(ti.TaichiSyntaxError, match="serialize=True"):
        run()
    x[1] = 5
    assert x[1] == 5


def test_an_index_out_of_bounds_names_the_line_the_index_and_the_shape(arch):
    x = ti.field(int, shape=(4, 5), offset=(-2, 0))

    @ti.kernel
    def read(a: ti.types.ndarray(), i: ti.i64, j: ti.u32, k: int) -> int:
        local = ti.Vector([1, 2, 3])
        return x[i, j] + a[k] + local[k]

    a = np.zeros(7, np.int32)
    assert read(a, -2, 4, 2) == 3
    for args, message in {
        (2**32, 0, 0): r"index 4294967296 .* axis 0 of shape \(4, 5\) and offset \(-2, 0\)",
        (0, 2**32 - 1, 0): "index 4294967295 .* axis 1",
        (0, 0, -1): r"index -1 .* shape \(7,\)",
        (0, 0, 3): r"index 3 .* shape \(3,\)",
    }.items():
        with pytest.raises(IndexError, match=message) as caught:
            read(a, *args)
        assert isinstance(caught.value, ti.TaichiAssertionError) and "return x[i, j]" in str(caught.value)


def test_without_checks_a_bad_read_is_zero_and_a_bad_write_is_dropped(arch):
    ti.init(arch=arch, check_out_of_bound=False)

    @ti.kernel
    def blur(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[i + 1] += a[i - 1] + a[i + 1] + ti.Vector([100, 200])[i]

    whole = np.zeros(6, np.int32)
    blur(np.arange(1, 5, dtype=np.int32), whole[:4])
    assert whole.tolist() == [0, 102, 204, 6, 0, 0]


def test_an_absurd_unrolling_is_refused():
    @ti.kernel
    def run():
        for _ in ti.static(ti.grouped(ti.ndrange(10**5, 10**5))):
            pass

    with pytest.raises(ti.QuadrantsCompilationError, match="cannot be unrolled"):
        run()
