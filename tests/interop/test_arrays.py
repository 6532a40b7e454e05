import ctypes
import gc
import importlib.util
import subprocess
import sys
from types import SimpleNamespace

import emulated_gpu
import numpy as np
import pytest

import tiercel as ti

VALUES = np.arange(48, dtype=np.float32).reshape(4, 6, 2)


def vectors(kind, offset=None):
    if kind == "ndarray":
        x = ti.Vector.ndarray(2, ti.f32, (4, 6))
    elif kind == "field":
        x = ti.Vector.field(2, ti.f32, (4, 6), offset=offset)
    else:
        x = ti.Vector.field(2, ti.f32)
        getattr(ti.root, kind)(ti.ij, 2).dense(ti.ij, (2, 3)).place(x, offset=offset)
        x[...] = 0  # from_numpy() writes only to active cells.
    x.from_numpy(VALUES)
    return x


@ti.kernel
def double(x: ti.types.ndarray()):
    for index in ti.grouped(x):
        x[index] *= 2


@pytest.mark.parametrize("kind", ["field", "ndarray"])
def test_views_share_memory_and_outlive_the_program(kind):
    x = vectors(kind)
    views = [np.asarray(x), np.from_dlpack(x), x.to_numpy(copy=False)]
    copies = [np.array(x), x.to_numpy(), x[...]]
    views[0][1, 2, 1] = -1
    assert x[1, 2][1] == -1 and np.mean(x) == views[1].mean()
    del x
    ti.reset()
    gc.collect()
    assert all(view[1, 2].tolist() == [16, -1] for view in views)
    assert all(np.array_equal(copy, VALUES) for copy in copies)


def test_where_there_is_no_view_a_write_is_not_lost_silently():
    x = vectors("pointer")
    assert np.array_equal(x, VALUES) and np.array_equal(np.from_dlpack(x), VALUES)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 0
    for call in (lambda: x.to_numpy(copy=False), lambda: vectors("field").to_numpy(dtype=ti.f64, copy=False)):
        with pytest.raises(ValueError, match="no view"):
            call()


def test_from_dlpack_shares_memory():
    given = VALUES.copy()
    x = ti.from_dlpack(memoryless(given), element_ndim=1)
    double(x)
    double(memoryless(given))
    assert (x.shape, x.n) == ((4, 6), 2) and np.array_equal(given, 4 * VALUES)
    with pytest.raises(ValueError, match="contiguous"):
        ti.from_dlpack(given.T)
    given.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        double(ti.from_dlpack(given))


def memoryless(array):
    """Offers nothing but DLPack."""
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def test_a_gpu_exports_its_own_address():
    with emulated_gpu.available():
        ti.init(ti.cuda, enable_fallback=False)
        x = vectors("ndarray")
        capsule, get = x.__dlpack__(), ctypes.pythonapi["PyCapsule_GetPointer"]
        get.restype = ctypes.c_void_p
        tensor = get(ctypes.py_object(capsule), b"dltensor")
        assert ctypes.c_uint64.from_address(tensor).value == x._array.address
        assert (ctypes.c_int32 * 3).from_address(tensor + 8)[:] == [2, 0, 3] and x.__dlpack_device__() == (2, 0)
        assert np.array_equal(x, VALUES)
        del capsule
        ti.reset()


def test_torch():
    torch = pytest.importorskip("torch")
    particles = ti.Struct.field({"x": ti.types.vector(2, ti.f32), "id": ti.i32}, shape=3)
    particles.to_torch(copy=False)["x"][2, 1] = 5
    torch.from_dlpack(particles.id)[0] = 7
    assert (particles[2].x[1], particles[0].id) == (5, 7)
    tensor = torch.tensor([3, 1, 2])
    ti.algorithms.parallel_sort(ti.from_dlpack(tensor))
    assert tensor.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("library", "program"), [
    ("jax", "import jax.numpy as jnp; y = jnp.from_dlpack(x);"
            "assert y.unsafe_buffer_pointer() == np.asarray(x).ctypes.data;"
            "x.copy_from(ti.from_dlpack(y + 1))"),
    ("paddle", "x.from_paddle(x.to_paddle() + 1)"),
])  # fmt: skip
def test_other_libraries_each_in_a_process_since_they_start_threads(library, program):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    start = "import numpy as np, tiercel as ti; x = ti.field(ti.f32, (3, 2)); x[1, 1] = 4"
    subprocess.run([sys.executable, "-c", f"{start}; {program}; assert x.to_numpy().sum() == 10"], check=True)


@pytest.mark.parametrize("kind", ["field", "pointer"])
def test_slices_match_numpy(any_settings, kind):
    x, expected = vectors(kind), VALUES.copy()
    for key in np.s_[1:3, 2], np.s_[::-1, -4::2], np.s_[3:1], np.s_[2, ...], np.s_[:99, 4:0:-3]:
        assert np.array_equal(x[key], expected[key])
        x[key] = expected[key] = expected[key] + 1
    x[..., 1] = expected[:, 1] = ti.Vector([7, 8])
    assert np.array_equal(x.to_numpy(), expected)


@pytest.mark.parametrize("kind", ["field", "pointer"])
def test_slices_count_from_the_offset(kind):
    x = vectors(kind, offset=(-2, 0))
    assert np.array_equal(x[-1:1, -2:], VALUES[1:3, -2:]) and np.array_equal(x[0:-9:-1, 0], VALUES[2::-1, 0])
    for key in np.s_[2, :], np.s_[:, :, :], 1:
        with pytest.raises(IndexError):
            x[key]


def test_a_slice_of_a_vast_sparse_field():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.ij, 64).pointer(ti.ij, 64).dense(ti.ij, 16).place(x)
    x[60_000:60_002, 5] = 3
    assert x[59_999:60_003, 5].tolist() == [0, 3, 3, 0]


def test_repr_describes_without_freezing():
    x = ti.Vector.field(2, ti.f32, name="v")
    assert repr(x) == "<ti.MatrixField `v` of 2 f32, not placed>"
    node = ti.root.dense(ti.i, 1).place(x, offset=3)
    assert repr(x) == "<ti.MatrixField `v` of 2 f32, shape (1,), offset (3,)>"
    node.place(x.grad)
    x.fill(2)
    assert repr(x).endswith(":\n[[2. 2.]]>")
    ti.reset()
    assert repr(x).endswith("(3,)>")


@pytest.mark.parametrize("kind", ["vectors", "matrices", "transposed", "blocked", "flags"])
def test_a_field_that_is_copied_often_gets_a_kernel(kind, monkeypatch):
    monkeypatch.setattr(sys.modules["tiercel.lang.container"], "_COPIED_BEFORE_A_KERNEL", 0)
    ti.init()
    x = {
        "vectors": lambda: ti.Vector.field(3, ti.f32, 50, offset=-7),
        "matrices": lambda: ti.Matrix.field(2, 3, ti.i16, (5, 19)),
        "transposed": lambda: ti.field(ti.f64, (20, 300), order="ji"),
        "blocked": lambda: ti.field(ti.u8),
        "flags": lambda: ti.Vector.field(2, ti.u1, 40),
    }[kind]()
    if kind == "blocked":
        ti.root.dense(ti.ij, 3).dense(ti.ij, 4).place(x)
    like = x.to_numpy()
    values = np.random.default_rng(0).integers(0, 3, like.shape).astype(like.dtype)
    values.flags.writeable = False
    x.from_numpy(values)
    assert (x.to_numpy() == values).all() and (x._open().read() == values).all()
    assert "copy_field" in ti.profiler.query_compile_times()
