import dataclasses
import gc
import weakref

import numpy as np
import pytest

import tiercel as ti
from tiercel.runtime.program import program

HOT = 250  # Enough launches for calls to take a native route.


@ti.kernel
def shift(source: ti.types.ndarray(), target: ti.types.ndarray()):
    for i, j in source:
        target[i, j] = source[i, j] + 1


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[1::2, ::3],
    "reversed": lambda a: a[::-1, ::-1],
    "one row": lambda a: a[2:3],
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_and_written_in_place(arch, view):
    source, target, expected = np.arange(180.0).reshape(9, 20), np.zeros((9, 20)), np.zeros((9, 20))
    shift(VIEWS[view](source), VIEWS[view](target))
    VIEWS[view](expected)[...] = VIEWS[view](source) + 1
    assert (target == expected).all()


def test_overlapping_arguments_give_the_serial_answer_even_on_a_hot_kernel():
    a, b = np.zeros((1, 99), np.int32), np.zeros((1, 100), np.int32)
    for _ in range(HOT):
        shift(a, b[:, 1:])
    shift(b[:, :-1], b[:, 1:])
    assert b[0].tolist() == list(range(100))
    a.flags.writeable = False
    with pytest.raises(ti.TaichiRuntimeError, match=r"`target`.* read-only"):
        shift(b[:, 1:], a)


def test_torch_tensors_are_not_copied():
    torch = pytest.importorskip("torch")
    target = torch.zeros(3, 2)
    shift(torch.ones(2, 3, requires_grad=True), target.T)
    assert (target == 2).all()


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (np.zeros((4, 2), np.float32), "elements of type vector"),
        (np.zeros((4, 4, 3), np.float32), "ndim=1"),
        (np.zeros((4, 3), complex), "cannot use"),
        (np.zeros((4, 3), ">f4"), "cannot use"),
        (np.zeros(49, np.uint8)[1:].view(np.float32).reshape(4, 3), "not aligned"),
        ([[1, 2, 3]], "not a list"),
    ],
)
def test_an_unsuitable_array_is_refused(value, complaint):
    @ti.kernel
    def run(points: ti.types.NDArray[ti.math.vec3, 1]):
        pass

    with pytest.raises(ti.TaichiRuntimeTypeError, match=f"`points`.*{complaint}"):
        run(value)


def test_an_index_past_31_bits():
    @ti.kernel
    def last(a: ti.types.ndarray()) -> tuple[ti.i64, int]:
        return a.shape[0], a[a.shape[0] - 1]

    assert last(np.broadcast_to(np.int8(7), 2**33)) == (2**33, 7)


def test_clamped_boundaries(arch):
    @ti.kernel
    def read(a: ti.types.ndarray(ti.math.ivec2, boundary="clamp"), i: int, k: int) -> int:
        return a[i][k]

    a = np.arange(6, dtype=np.int32).reshape(3, 2)
    assert [read(a, -5, 1), read(a, 9, -1), read(a, 1, 9)] == [1, 4, 3]


def test_arrays_of_structs(arch):
    particle = ti.types.struct(x=ti.math.vec2, mass=float)

    @ti.kernel
    def weigh(particles: ti.types.ndarray(particle)):
        for i in particles:
            particles[i].mass += particles[i].x.sum()

    ours, numpys = ti.ndarray(particle, 2), np.zeros(2, [("x", "f4", 2), ("mass", "f4")])
    ours[1], numpys[1] = particle([1, 2], 4), ([1, 2], 4)
    weigh(ours)
    weigh(numpys)
    assert ours.to_numpy()["mass"].tolist() == numpys["mass"].tolist() == [0, 7]


def test_argument_packs_nest_and_change_between_launches():
    inner = ti.types.argpack(scale=ti.math.vec2, data=ti.types.ndarray())
    outer = ti.types.argpack(count=int, inner=inner)

    @ti.kernel
    def run(pack: outer) -> float:
        return pack.count * pack.inner.scale.sum() + pack.inner.data[0]

    pack = outer(2, inner(scale=[1, 2], data=ti.ndarray(float, 1)))
    assert {run(pack) for _ in range(HOT)} == {6}
    pack.count, pack.inner.scale, pack.inner.data = 3, [2, 2], np.ones(1)
    assert (run(pack), pack.keys, pack.to_dict()["inner"]["scale"]) == (13, ["count", "inner"], [2, 2])


@dataclasses.dataclass
class State:
    values: ti.types.NDArray[ti.f32, 1]
    total: ti.Template


@dataclasses.dataclass(frozen=True)
class World:
    state: State
    gain: float


def test_python_dataclasses_pass_on_to_functions():
    @ti.func
    def gather(state: State, gain):
        ti.loop_config(name="gather")
        for i in state.values:
            state.total[None] += gain * state.values[i]

    @ti.kernel(fastcache=True)
    def run(world: World):
        gather(world.state, world.gain)

    totals = [ti.field(float, ()) for _ in range(2)]
    for k in range(2 * HOT):
        run(World(State(np.ones(4, np.float32), totals[k % 2]), k % 2 + 1))
    assert [total[None] for total in totals] == [4 * HOT, 8 * HOT]


def test_templates_count_by_contents_and_type():
    @ti.kernel
    def first(values: ti.template()) -> float:
        return 1 / ti.cast(values[0], float) + ti.static(isinstance(values[0], int))

    values, vector = [2], ti.Vector([4.0])
    assert {(first(values), first(vector)) for _ in range(HOT)} == {(1.5, 0.25)}
    values[0], vector[0] = 2.0, 8.0
    assert [first(values), first(vector), first((0.0,)), first((-0.0,))] == [0.5, 0.125, np.inf, -np.inf]


def test_a_hot_kernel_treats_scalars_as_a_cold_one_does():
    @ti.kernel
    def run(a: ti.u8, b: float = 0.5, c: bool = False) -> float:
        return a + b + c

    for _ in range(HOT):
        assert [run(1, 2, True), run(257), run(np.int64(-1), c=2), run(b=np.float32(1), a=True)] == [4, 1.5, 256.5, 2]
    with pytest.raises(ti.TaichiRuntimeTypeError, match="`a` takes u8"):
        run(1.5, 0, 0)
    with pytest.raises(ti.TaichiSyntaxError, match="multiple values"):
        run(1, a=2)


def test_a_kernel_keeps_no_object_alive():
    @ti.data_oriented
    class Counter:
        def __init__(self, start):
            self.start, self.count = start, ti.field(int, ())

        @ti.kernel
        def next(self) -> int:
            return self.start + ti.atomic_add(self.count[None], 1)

    for start in range(3):
        counter = Counter(1000 * start)
        assert [counter.next() for _ in range(HOT)] == list(range(1000 * start, 1000 * start + HOT))
        reference = weakref.ref(counter)
        del counter
        gc.collect()
        assert reference() is None and not Counter.next.launcher.compiled


def test_a_hook_sees_the_launches_of_a_hot_kernel():
    a, seen = np.zeros((1, 1)), []
    for _ in range(HOT):
        shift(a, a.copy())
    assert shift.func != shift.launcher.call
    program().intercept(lambda launcher, args, proceed: seen.append(launcher) or proceed())
    for _ in range(20):
        shift(a, a)
    program().hooks.clear()
    shift(a, a)
    assert (seen, a[0, 0]) == ([shift.launcher] * 20, 21)


def test_a_graph_runs_its_launches_in_order():
    first, second = (ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32, ndim=2) for name in "ab")
    builder = ti.graph.GraphBuilder()
    there_and_back = builder.create_sequential()
    there_and_back.dispatch(shift, first, second)
    there_and_back.dispatch(shift, second, first)
    builder.append(there_and_back)
    builder.append(there_and_back)
    graph, a, b = builder.compile(), ti.ndarray(float, (2, 2)), ti.ndarray(float, (2, 2))
    graph.run({"a": a, "b": b})
    assert (a[1, 1], b[1, 1]) == (4, 3)
    with pytest.raises(ti.TaichiRuntimeError, match="`b` must be"):
        graph.run({"a": a, "b": ti.ndarray(int, (2, 2))})


def test_a_kernel_can_ask_for_the_shape_of_an_element(arch):
    @ti.kernel
    def kind(a: ti.types.ndarray()) -> int:
        return ti.static([[], [3], [2, 3]].index(a.element_shape()))

    elements = ti.f32, ti.math.vec3, ti.types.matrix(2, 3, ti.f32)
    assert [kind(ti.ndarray(element, 4)) for element in elements] == [0, 1, 2]
