import gc
import pickle
import weakref

import numpy as np
import pytest

import tiercel as ti

SHAPE = (6, 8)


def placed(arrange):
    def make():
        x = ti.Vector.field(3, ti.i16)
        arrange(x)
        return x

    return make


def one_by_one(x):
    for k, block in enumerate(((1, 1), (3, 2), (2, 8))):
        outer = ti.root.dense(ti.ij, (6 // block[0], 8 // block[1]))
        outer.dense(ti.ij, block).place(x.get_scalar_field(k))


LAYOUTS = {
    "planes": lambda: ti.Vector.field(3, ti.i16, SHAPE),
    "interleaved": lambda: ti.Vector.field(3, ti.i16, SHAPE, layout=ti.Layout.AOS),
    "column-major": lambda: ti.Vector.field(3, ti.i16, SHAPE, order="ji"),
    "blocked": placed(lambda x: ti.root.dense(ti.ij, 2).dense(ti.ij, (3, 4)).place(x)),
    "with neighbours": placed(lambda x: ti.root.dense(ti.ij, SHAPE).place(ti.field(ti.u8), x, ti.field(ti.f64))),
    "one by one": placed(one_by_one),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_behaves_alike(arch, layout):
    x = LAYOUTS[layout]()
    green = x.get_scalar_field(1)
    expected = np.arange(6 * 8 * 3, dtype=np.int16).reshape(6, 8, 3)
    x.from_numpy(expected)

    @ti.kernel
    def run():
        for i, j in x:
            x[i, j][(i + j) % 3] += 1000
            green[i, j] -= x[i, j].z

    run()
    for i, j in np.ndindex(SHAPE):
        expected[i, j, (i + j) % 3] += 1000
    expected[..., 1] -= expected[..., 2]
    x[5, 2].x = expected[5, 2, 0] = -7
    x[1, 7] = expected[1, 7] = [1, 2, 3]
    green[4, 4] = expected[4, 4, 1] = 9
    assert x.shape == SHAPE and (x.to_numpy() == expected).all() and (green.to_numpy() == expected[..., 1]).all()
    assert x[3, 5].to_list() == expected[3, 5].tolist() and isinstance(x[3, 5], ti.Vector)
    x.fill([4, 5, 6])
    green.fill(0)
    assert (x.to_numpy() == [4, 0, 6]).all()


def test_large_copies_between_planes_and_arrays():
    values = np.random.default_rng(0).random((30_001, 2, 3), np.float32)
    x, y = ti.Matrix.field(2, 3, float, len(values)), ti.Matrix.ndarray(2, 3, float, len(values))
    x.from_numpy(values)
    y.copy_from(x)
    assert (x.to_numpy() == values).all() and (y.to_numpy() == values).all()


def test_twelve_axes_and_offsets(arch):
    x = ti.field(int, shape=(2,) * 12, offset=(-1,) * 12)

    @ti.kernel
    def run():
        for index in ti.grouped(x):
            x[index] = index.sum()

    run()
    assert (x[(-1,) * 12], x.to_numpy().sum()) == (-12, -6 * 2**12)
    with pytest.raises(ti.TaichiRuntimeError, match="up to 12"):
        ti.field(int, shape=(1,) * 13)


@pytest.mark.parametrize("dtype", [ti.u1, ti.i8, ti.u64, ti.f16, ti.f32])
def test_python_access_converts_as_a_kernel_does(dtype):
    x = ti.field(dtype, 3)

    @ti.kernel
    def put(value: int):
        x[1] = value

    for value in (1, 300, -1):
        x[0] = value
        put(value)
        assert x[0] == x[1]


@pytest.mark.parametrize("key", [3, -1, (0, 0), None, 1.0, (slice(2), 0)])
def test_a_bad_index_from_python_is_refused(key):
    x = ti.field(float, 3)
    x[0] = 1
    with pytest.raises((IndexError, TypeError)):
        x[key]
    with pytest.raises((IndexError, TypeError)):
        x[key] = 2
    assert x.to_numpy().tolist() == [1, 0, 0]


def test_a_tree_is_frozen_by_its_first_use():
    x, y = ti.field(int), ti.field(int)
    block = ti.root.dense(ti.i, 4)
    block.place(x)
    with pytest.raises(ti.TaichiRuntimeError, match="no shape yet"):
        y[0]
    x[0] = 1
    with pytest.raises(ti.TaichiRuntimeError, match="already in use"):
        block.place(y)


def test_a_dropped_field_is_freed_at_once_and_its_kernel_compiles_again():
    x = ti.field(int, 4)

    @ti.kernel
    def size() -> int:
        x[0] = 1
        return x.shape[0]

    gc.disable()
    try:
        for n in range(5, 9):
            assert [size() for _ in range(100)] == [n - 1] * 100
            storage = weakref.ref(x._open().allocations[0])
            x = ti.field(int, n)
            assert storage() is None
    finally:
        gc.enable()


def test_freed_memory_is_never_touched():
    builder, x, array = ti.FieldsBuilder(), ti.field(int), ti.ndarray(int, 2)
    builder.dense(ti.i, 2).place(x)
    tree = builder.finalize()

    @ti.kernel
    def touch(a: ti.template()):
        a[0] += 1

    for container, free in ((x, tree.destroy), (array, ti.reset)):
        for _ in range(300):
            touch(container)
        assert container[0] == 300
        free()
        for use in (touch, lambda a: a[0], lambda a: a.to_numpy()):
            with pytest.raises(ti.TaichiRuntimeError, match="was freed"):
                use(container)


def test_fields_and_ndarrays_pickle():
    pair = ti.types.struct(a=int, b=ti.math.vec2)
    for x in (ti.field(float, 3, offset=-1), pair.field(shape=3), ti.ndarray(ti.math.mat2, 3), pair.ndarray(3)):
        x.fill(4)
        again = pickle.loads(pickle.dumps(x))
        x.fill(5)
        assert type(again) is type(x) and "4" in str(again[1]) and "5" not in str(again[1])


def test_get_addr_takes_a_field_or_its_snode(arch):
    x = ti.field(ti.i32)
    ti.root.dense(ti.j, 4).dense(ti.i, 2).place(x)

    @ti.kernel
    def offset(of: ti.template()) -> ti.u64:
        return ti.get_addr(of, [1, 2]) - ti.get_addr(x, [0, 0])

    assert offset(x) == offset(x.snode) == 20
    with pytest.raises(ti.TaichiTypeError, match="not a node above it"):
        offset(x.parent())
