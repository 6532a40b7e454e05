import copy
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import tiercel as ti
from tiercel.lang import stored


def through_pickle(x):
    return pickle.loads(pickle.dumps(x))


@ti.kernel
def count(x: ti.template()) -> int:
    n = 0
    for _ in ti.grouped(x):
        n += 1
    return n


def one_of_each():
    """What format_1.pickle holds."""
    plain = ti.Vector.field(2, ti.f32, (2, 3), offset=(-1, 0), name="plain", needs_grad=True)
    plain[-1, 2], plain.grad[0, 0] = [1, 2], [3, 4]
    mass, flag, items, far = ti.field(ti.f32), ti.field(ti.u8), ti.field(ti.i32), ti.Matrix.field(2, 2, ti.f32)
    builder = ti.FieldsBuilder()
    block = builder.pointer(ti.i, 4)
    block.dense(ti.ij, (2, 3)).place(mass, offset=(-4, 1))
    block.bitmasked(ti.i, 8).place(flag)
    block.dynamic(ti.j, 100, chunk_size=4).place(items)
    ti.root.hash(ti.ij, 1 << 20).dense(ti.ij, 2).place(far)
    trees = builder.finalize()
    mass[3, 2], flag[9], flag[11], items[1, 5], far[2_000_000, 7] = 1.5, 7, 0, 6, [[1, 2], [3, 4]]
    apart = ti.Vector.field(2, ti.i16)
    for k in range(2):
        ti.root.dense(ti.i, 2).place(apart.get_scalar_field(k))
    apart[1] = [5, 6]
    particles = ti.types.struct(x=ti.math.vec2, id=ti.i64).field(shape=2, layout=ti.Layout.AOS)
    particles[1].id = 2**40
    array = ti.ndarray(ti.math.vec3, 2, needs_grad=True)
    array[1], array.grad[0] = [1, 2, 3], [4, 5, 6]
    second, value = apart.get_scalar_field(1), ti.Vector([1.5, 2])
    names = "plain mass flag items far block trees apart second particles array value"
    return {name: x for name, x in locals().items() if name in names.split()}


def check_one_of_each(plain, mass, flag, items, far, block, trees, apart, second, particles, array, value):
    assert (plain.name, plain[-1, 2].to_list(), plain.grad[0, 0].to_list()) == ("plain", [1, 2], [3, 4])
    assert (mass[3, 2], flag[9], items[1, 5], far[2_000_000, 7][1, 0]) == (1.5, 7, 6, 3)
    assert [count(x) for x in (block, mass, flag, items, far)] == [2, 12, 2, 6, 4]
    assert (particles[1].id, array[1].to_list(), array.grad[0].to_list()) == (2**40, [1, 2, 3], [4, 5, 6])
    second[0] = 9
    assert apart.to_numpy().tolist() == [[0, 9], [5, 6]] and value.to_list() == [1.5, 2]
    block.deactivate_all()
    assert (mass[3, 2], flag[9]) == (0, 0)
    trees.destroy()
    with pytest.raises(RuntimeError, match="freed"):
        pickle.dumps(mass)


@pytest.mark.parametrize("any_settings", [{}, {"default_ip": ti.i64, "arch": ti.interpreter}], indirect=True)
def test_everything_comes_back_and_still_shares_its_tree(any_settings):
    check_one_of_each(**through_pickle(one_of_each()))


@pytest.mark.parametrize("any_settings", [{"arch": ti.cuda}], indirect=True)
def test_a_pickle_from_a_gpu_opens_on_a_cpu(any_settings):
    x = ti.field(ti.f32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(x)
    x[5] = 2
    data = pickle.dumps(through_pickle(x))
    ti.init(ti.cpu)
    x = pickle.loads(data)
    assert (x[5], count(x)) == (2, 2)


def test_a_copy_is_independent():
    original = one_of_each()
    check_one_of_each(**copy.deepcopy(original))
    copy.copy(original["plain"]).fill(0)
    check_one_of_each(**original)


def test_bytes_of_format_1_open():
    check_one_of_each(**pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes()))


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "VERSION", 2)
        data = pickle.dumps(ti.field(ti.f32, 2))
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        pickle.loads(data)


def test_a_tree_that_is_not_in_use_stays_open():
    x, y = ti.field(ti.f32), ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 3).place(x)
    both = through_pickle((x, y, node)), (x, y, node)
    for _, own_y, own_node in both:
        own_node.place(own_y)
        own_y[1] = 4
    assert [count(own_x) for own_x, _, _ in both] == [1, 1]


def test_kernels_that_name_one_field_still_share_it():
    @ti.dataclass
    class Cell:
        value: ti.i32

        @ti.func
        def next(self):
            return self.value + cells[0].value

    cells = Cell.field(shape=2)

    @ti.kernel
    def start():
        cells.fill(3)

    @ti.kernel
    def advance():
        cells[1].value = cells[1].next()

    def run():
        start(), advance()
        return cells[1].value

    assert pickle.loads(cloudpickle.dumps(run))() == 6 and cells[1].value == 0


SIMULATION = """
import pickle, sys
import numpy as np, tiercel as ti

ti.init(ti.cpu, cpu_max_num_threads=1)

@ti.data_oriented
class Walk:
    def __init__(self):
        self.x, self.heat = ti.Vector.field(2, ti.f32, 500), ti.field(ti.f32)
        self.blocks = ti.root.pointer(ti.ij, 64)
        self.blocks.dense(ti.ij, 4).place(self.heat)
        self.x.fill(128)

    @ti.kernel
    def step(self):
        for p in self.x:
            self.x[p] += 6 * ti.Vector([ti.random() - 0.5, ti.random() - 0.5]) + 1e-3 * self.heat[int(self.x[p])]
        for p in self.x:
            self.heat[int(self.x[p])] += ti.random()
        for i, j in self.blocks:
            if self.heat[4 * i, 4 * j] > 20:
                ti.deactivate(self.blocks, [i, j])

if sys.argv[1] == "start":
    walk = Walk()
    for _ in range(10):
        walk.step()
    with open("midway.pickle", "wb") as file:
        pickle.dump((walk, ti.get_random_state()), file)
else:
    with open("midway.pickle", "rb") as file:
        walk, state = pickle.load(file)
    ti.set_random_state(state)
for _ in range(10):
    walk.step()
np.savez(sys.argv[1], x=walk.x, heat=walk.heat)
"""


def test_a_simulation_resumed_in_a_new_process_ends_in_the_same_state(tmp_path):
    (tmp_path / "walk.py").write_text(SIMULATION)
    for stage in "start", "resume":
        subprocess.run([sys.executable, "walk.py", stage], cwd=tmp_path, check=True)
    with np.load(tmp_path / "start.npz") as straight, np.load(tmp_path / "resume.npz") as resumed:
        assert straight["heat"].any() and all(np.array_equal(straight[x], resumed[x]) for x in ("x", "heat"))


def test_quantised_fields_stay_quantised():
    quant = ti.types.quant
    small, level, bit = ti.field(quant.int(4)), ti.field(quant.fixed(8, max_value=4.0)), ti.field(quant.int(1, False))
    pair = ti.Vector.field(2, quant.float(5, 6))
    pack = ti.BitpackedFields(32)
    pack.place(small, level)
    pack.place(pair, shared_exponent=True)
    blocks = ti.root.pointer(ti.i, 4)
    blocks.dense(ti.i, 8).place(pack)
    blocks.quant_array(ti.i, 8, 8).place(bit)
    small[9], level[9], pair[9], bit[30] = -3, 1.25, (8, 0.5), 1
    saved = pickle.dumps((small, level, pair, bit))
    ti.init()
    small, level, pair, bit = pickle.loads(saved)
    assert (small[9], level[9], list(pair[9]), bit[30], bit[29]) == (-3, 1.25, [8, 0.5], 1, 0)
    small[9], pair[9] = 17, (1024, 0.5)
    assert (small[9], level[9], list(pair[9]), ti.sparse.usage(small)) == (1, 1.25, [1024, 0], 0.5)
