import numpy as np
import pytest

import tiercel as ti

TYPES = [ti.i8, ti.i16, ti.i32, ti.i64, ti.u8, ti.u16, ti.u32, ti.u64, ti.f16, ti.f32, ti.f64]


def any_bits(dtype, n):
    return np.frombuffer(np.random.default_rng(0).bytes(n * dtype.size), dtype.numpy).copy()


def field_of(values, **options):
    x = ti.field(values.dtype, len(values), **options)
    x.from_numpy(values)
    return x


def check_sort(given):
    keys, values = field_of(given, offset=-7), ti.ndarray(ti.i32, len(given))
    values.from_numpy(np.arange(len(given)))
    ti.algorithms.parallel_sort(keys, values)
    order = np.argsort(given, kind="stable")
    assert np.array_equal(values.to_numpy(), order)
    assert np.array_equal(keys.to_numpy(), given[order], equal_nan=True)


@pytest.mark.parametrize("dtype", [*TYPES, ti.u1], ids=str)
def test_the_sort_is_stable_with_nan_last(dtype):
    given = any_bits(ti.u8, 5000) > 99 if dtype is ti.u1 else any_bits(dtype, 5000)
    if dtype.is_float:
        given[:8] = [np.nan, 0, -0.0, np.inf, -np.nan, 0, -np.inf, -0.0]
    check_sort(given)


@pytest.mark.parametrize("dtype", [ti.f16, ti.i64], ids=str)
def test_both_under_any_settings(any_settings, dtype):
    check_sort(any_bits(dtype, 40))
    x = field_of(np.arange(40).astype(dtype.numpy))
    ti.algorithms.PrefixSumExecutor(40).run(x)
    assert np.array_equal(x.to_numpy(), np.arange(40).cumsum())


@pytest.mark.parametrize(("n", "below"), [(1, 9), (1024, 1), (1025, 200), (300_001, 2**20)])
def test_sizes_and_rounds_that_are_skipped(n, below):
    check_sort(np.random.default_rng(n).integers(0, below, n))


def test_values_may_be_structs_or_the_keys_themselves():
    given = np.array([3, -1, 2], np.int32)
    keys, particles = field_of(given), ti.Struct.field({"x": ti.types.vector(2, ti.f32), "id": ti.i32}, shape=3)
    particles.from_numpy({"x": np.arange(6.0).reshape(3, 2), "id": given})
    ti.algorithms.parallel_sort(keys, particles)
    assert particles.x.to_numpy().tolist() == [[2, 3], [4, 5], [0, 1]]
    keys.from_numpy(given)
    ti.algorithms.parallel_sort(keys, keys)
    assert keys.to_numpy().tolist() == particles.id.to_numpy().tolist() == [-1, 2, 3]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_prefix_sums_stop_at_the_length(dtype):
    given = (any_bits(ti.i8, 5003) % 3 - 1).astype(dtype.numpy) if dtype.is_float else any_bits(dtype, 5003)
    x = field_of(given, offset=11)
    ti.algorithms.PrefixSumExecutor(5000).run(x)
    assert np.array_equal(x.to_numpy(), np.r_[given[:5000].cumsum(dtype=given.dtype), given[5000:]])


def test_refusals():
    sort, line = ti.algorithms.parallel_sort, ti.field(ti.i32, 4)
    for cause, call in {
        "from_dlpack": lambda: sort(np.zeros(4)),
        "one axis": lambda: sort(ti.field(ti.i32, (2, 2))),
        "scalars": lambda: sort(ti.Vector.field(2, ti.i32, 4)),
        "4 keys, but 5": lambda: sort(line, ti.field(ti.i32, 5)),
        "sums 5": lambda: ti.algorithms.PrefixSumExecutor(5).run(line),
    }.items():
        with pytest.raises(TypeError, match=cause):
            call()
