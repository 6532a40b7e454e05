"""Python exports modules, and loads them again."""

import ctypes
import gc
import os
import subprocess
import sys
import time

import features
import mpm
import numpy as np
import pytest

import tiercel as ti
from tiercel.aot import format


@pytest.fixture(params=[ti.cpu, ti.cuda], ids=["cpu", "cuda"])
def target(request, available):
    with available(request.param):
        ti.init(request.param, enable_fallback=False, synchronous=True, offline_cache=request.param is ti.cpu)
        yield request.param
        ti.reset()


def loaded(kernel, **options):
    module = ti.aot.Module(caps=[ti.DeviceCapability.spirv_has_int64])
    module.add_kernel(kernel, **options)
    return ti.aot.load(module.to_bytes()).get_kernel(kernel.__name__)


def test_a_graph_gives_what_it_gave_before(target, tmp_path):
    mpm.export(tmp_path / "mpm.tcm")
    module = ti.aot.load(tmp_path / "mpm.tcm")
    got = mpm.simulate(*map(module.get_compute_graph, ["start", "frame"]))
    np.testing.assert_allclose(got, mpm.simulate(**mpm.graphs()), atol=1e-5)


def test_every_feature(target, tmp_path, capsys):
    features.build().save(tmp_path / "new" / "folder")
    module = ti.aot.load(tmp_path / "new" / "folder")
    get, a, out = module.get_kernel, np.float32([5, 0, 0]), np.zeros(7)
    get("shift")(a, a)
    get("numbers")(out, 255, 4 * 10**9, -(2**40), 0.5, 3, 256, [[1, 2], [3, 4]])
    assert (a.tolist(), out.tolist()) == ([5, 6, 7], [-1, 4e9, -(2**40), 0.5, 3, 1, 2])
    get("count")(a, 3)
    assert a[0] == np.asarray(module.fields["cells"])[80] + 2 == 3
    image = ti.Texture(ti.Format.rg32f, (4, 5))
    get("paint")(image)
    get("look")(image, a, 3, 4)
    assert a[:2].tolist() == [3, 4]
    get("say")(7, 0.5)
    features.say(7, 0.5)
    first, second = capsys.readouterr().out.splitlines()
    assert first == second
    with pytest.raises(IndexError, match=r'index 3 .* shape \(3,\)(.|\n)*File "features.py"(.|\n)*a\[k\]'):
        get("pick")(a, 3, 1)
    with pytest.raises(ZeroDivisionError):
        get("pick")(a, 0, 0)
    with pytest.raises(RecursionError):
        get("recurse")(a, -1)
    assert get("pick")(a, 0, 2) == 3
    for wrong in (out, np.zeros((2, 2), np.float32), np.zeros(6, np.float32)[::2]):
        with pytest.raises(TypeError, match="`target`"):
            get("shift")(a, wrong)
    with pytest.raises(KeyError, match="shift"):
        get("shaft")


def test_a_module_draws_what_a_fresh_program_draws(target):
    exported, (got, expected) = loaded(features.draw), np.zeros((2, 2, 50), np.float32)
    for row in got:
        exported(row)
    ti.init(target, offline_cache=False)
    for row in expected:
        features.draw(row)
    assert (got == expected).all() and (got[0] != got[1]).all()


def test_an_array_of_more_than_2_gib():
    @ti.kernel
    def corner(a: ti.types.ndarray(ti.u8, 2), rows: ti.types.ndarray(ti.i32, 1)):
        for k in rows:
            a[rows[k], 3] = 9

    a = np.zeros((2**16 + 1, 2**15), np.uint8)
    loaded(corner)(a, np.full(40, 2**16, np.int32))
    assert a[-1, 3] == 9


def test_sparse_fields_and_the_tables_of_a_mesh_go_with_their_kernels():
    cells = ti.field(ti.i32)
    ti.root.pointer(ti.i, 100).dense(ti.i, 4).place(cells)
    mesh = ti.Mesh.from_numpy(np.eye(4, 3), [[0, 1, 2], [2, 1, 3]])

    @ti.kernel
    def active() -> int:
        for face in mesh.faces:
            cells[face.verts[2].id * 100] = 1
        total = 0
        for i in cells:
            total += i * cells[i]
        return total

    assert loaded(active)() == 500


def test_templates_methods_and_examples():
    @ti.data_oriented
    class Scaler:
        factor = 3

        @ti.kernel
        def scale(self, a: ti.types.ndarray(), by: ti.template()) -> ti.math.vec2:
            return a[0] * self.factor * by

    @ti.kernel
    def fill(x: ti.template(), value: ti.template()):
        x.fill(value)

    vectors = ti.ndarray(ti.math.vec2, 2)
    vectors.fill(1)
    for example in (vectors, ti.types.ndarray(ti.math.vec2, 1)):
        assert loaded(Scaler().scale, template_args={"a": example, "by": 2})(vectors) == (6, 6)
    module, x = ti.aot.Module(), ti.Vector.field(3, ti.i32, (2, 5))
    module.add_field("heat", x)
    with module.add_kernel_template(fill) as template:
        template.instantiate(x=x, value=4)
    x.fill(1)
    back = ti.aot.load(module.to_bytes())
    assert not back.fields["heat"].any()
    back.get_kernel("fill|x=heat,value=4,")()
    assert (back.fields["heat"] == np.full((2, 5, 3), 4)).all()


def test_what_cannot_be_exported_is_explained():
    twice = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda x: 2 * x)

    @ti.kernel
    def vague(a: ti.types.ndarray(), k: ti.template()):
        a[0] = twice(k)

    @ti.kernel
    def packed(p: ti.types.argpack(a=int)):
        pass

    module, a = ti.aot.Module(), np.zeros(1, np.int32)
    for kernel, given, words in [
        (vague, {}, "`a` needs `dtype` and `ndim`"),
        (vague, {"a": a}, "template `k`"),
        (vague, {"a": a, "k": 1}, "C function"),
        (vague, {"aa": a}, "no `aa`"),
        (packed, {}, "each member"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=words):
            module.add_kernel(kernel, given)
    module.add_kernel(features.say)
    with pytest.raises(RuntimeError, match="already"):
        module.add_kernel(features.say)
    assert [x.name for x in format.decode(module.to_bytes(), "").kernels] == ["say"]
    with pytest.raises(RuntimeError, match=r"ti\.vulkan"):
        ti.aot.Module(ti.vulkan)
    with pytest.raises(ValueError, match="x86-64-v3"):
        ti.aot.Module(caps=["x86_64-v3"])


def test_a_bad_file_is_explained():
    whole = ti.aot.Module().to_bytes()
    for bad, words in [
        (b"PK\3\4" + whole, "not a Tiercel module"),
        (whole[:-1], "cut short"),
        (whole[:-1] + b"\1", "damaged"),
        (whole[:8] + b"\2" + whole[9:], "upgrade"),
        (ti.aot.Module(ti.cuda).to_bytes(), r"for ti\.cuda"),
    ]:
        with pytest.raises(format.ModuleError, match=words):
            ti.aot.load(bad)


@pytest.mark.skipif(ti.cpu is not ti.x64, reason="only x86-64 has levels")
def test_caps_leave_out_older_processors():
    assert [x.level for x in format.decode(ti.aot.Module(caps=["x86-64-v3"]).to_bytes(), "").libraries] == [3, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_threads_of_a_module_end_with_it():
    ti.init(cpu_max_num_threads=3)
    draw, before = loaded(features.draw), set(os.listdir("/proc/self/task"))
    draw(np.zeros(10**6, np.float32))
    workers = set(os.listdir("/proc/self/task")) - before
    assert len(workers) == 2
    del draw
    gc.collect()
    while workers & set(os.listdir("/proc/self/task")):
        time.sleep(0.01)


def test_without_a_linker_the_extra_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[aot\]"):
        ti.aot.Module().to_bytes()


def test_the_command_exports_marked_kernels(tmp_path):
    (tmp_path / "job.py").write_text(
        "import taichi as ti\n@ti.aot.export_as('one')\n@ti.aot.export\n@ti.kernel\ndef f() -> int:\n    return 1\n"
    )
    subprocess.run([sys.executable, "-m", "tiercel", "export", "job.py"], cwd=tmp_path, check=True)
    assert [ti.aot.load(tmp_path / "job.tcm").get_kernel(name)() for name in ("one", "f")] == [1, 1]
