"""Each kernel is checked against the same source run by Python."""

import itertools
import random

import numpy as np
import pytest

import tiercel as ti

pytestmark = pytest.mark.usefixtures("arch")


def agrees(function, *ranges):
    body = ti.func(function)

    @ti.kernel
    def run(a: int, b: int) -> int:
        result = 0
        if True:
            result = body(a, b)
        return result

    for a, b in itertools.product(*ranges):
        assert run(a, b) == function(a, b), (a, b)


def test_early_returns_from_nested_loops():
    def search(a, b):
        if a < 0:
            return -1
        for i in range(a):
            j = 0
            while j < b:
                j += 1
                if j == 2:
                    continue
                if i * j == 6:
                    return 100 * i + j
                if j > 3:
                    break
        return 0

    agrees(search, range(-1, 8), range(6))


def test_exits_from_a_static_loop_under_a_run_time_condition():
    def walk(a, b):
        total = 0
        for k in ti.static(range(6)):
            if k == a:
                continue
            if k == b:
                break
            if total > 40:
                return -total
            total += k * k + a
        return total

    agrees(walk, range(7), range(7))


def test_range_with_a_step():
    def stepped(a, b):
        total = 0
        for i in range(a, 9, b):
            total = total * 3 + i
        for i in range(7, a, -2):
            total += i
        for i in reversed(range(a, 4)):
            total = total * 2 + i
        return total

    agrees(stepped, range(-2, 13), [-3, -1, 1, 2, 5])


def test_break_leaves_every_axis_of_an_ndrange():
    def count(a, b):
        seen = 0
        for i, j, k in ti.ndrange(3, (1, 4), 2):
            if i == a and j == b and k == 1:
                break
            seen += 1
        return seen

    agrees(count, range(4), range(4))


def test_logic_keeps_pythons_values_and_skips_what_python_skips():
    def logic(a, b):
        return (a and 12 // a) + 100 * (b or a) + 1000 * (0 < b < 6 // b) + 10000 * (a in (1, b)) + (5 if a > b else 7)

    agrees(logic, range(-2, 4), range(-2, 4))


def test_local_functions_and_lambdas():
    def local(a, b):
        total = 0

        def add(x, times=2):
            nonlocal total
            total += x * times

        def clipped(x):
            if x > b:
                return b
            return x

        add(clipped(a))
        add(b, times=a)
        first, *rest = map(lambda x: x + a, (1, 2, 3))  # noqa: C417
        return total + first * sum(rest)

    agrees(local, range(4), range(4))


def _random_block(rng, depth, in_loop, names):
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["set", "if", "for", "static", "while", "exit"] if depth < 3 else ["set", "exit"])
        test = f"(x + {rng.choice(names)}) % {rng.randint(2, 4)} == 0"
        name = f"i{depth}"
        if kind == "set":
            yield f"x = (x * 3 + {rng.choice(names)} + {rng.randint(1, 9)}) % 1009"
        elif kind == "exit":
            yield f"if {test}: {rng.choice(['return x + 1', *['break', 'continue'] * in_loop])}"
        elif kind == "if":
            for head in (f"if {test}:", "else:"):
                yield head
                yield from (f"    {line}" for line in _random_block(rng, depth + 1, in_loop, names))
        else:
            yield {"for": f"for {name} in range(b):", "static": f"for {name} in ti.static(range(3)):"}.get(
                kind, "while (fuel := fuel - 1) > 0:"
            )
            inner = names if kind == "while" else [*names, name]
            yield from (f"    {line}" for line in _random_block(rng, depth + 1, True, inner))


@pytest.mark.parametrize("seed", range(25))
def test_random_control_flow(seed, tmp_path):
    lines = ["x, fuel = a, 9", *_random_block(random.Random(seed), 0, False, ["a", "b"]), "return x"]
    path = tmp_path / "made.py"
    path.write_text("def made(a, b):\n" + "".join(f"    {line}\n" for line in lines))
    scope = {"ti": ti}
    exec(compile(path.read_text(), path, "exec"), scope)
    agrees(scope["made"], range(5), range(4))


def test_returns_of_different_types_are_promoted():
    @ti.func
    def half(x):
        if x < 0:
            return 0, ti.Vector([1, 2])
        return x / 2, ti.Vector([0.5, x])

    @ti.kernel
    def run(x: int) -> tuple[float, ti.math.vec2]:
        return half(x)

    assert [(a, list(v)) for a, v in (run(-1), run(3))] == [(0, [1, 2]), (1.5, [0.5, 3])]


def test_a_loop_after_an_early_return_stays_parallel():
    x = ti.field(int, 8)

    @ti.kernel
    def run(skip: bool):
        if skip:
            return
        for i in x:
            x[i] += i

    run(True)
    run(False)
    assert x.to_numpy().tolist() == list(range(8))
    assert [inst.op.name for inst in run.launcher.translate([False]).kernel.walk()].count("parallel") == 1


def test_a_top_level_loop_that_returns_finds_the_first_match():
    @ti.kernel
    def find(a: ti.types.ndarray(), wanted: int) -> int:
        for i in a:
            if a[i] == wanted:
                return i
        return -1

    values = np.arange(3000, dtype=np.int32) % 1000
    assert [find(values, 700), find(values, -5)] == [700, -1]


def test_loop_bounds_of_64_bits():
    @ti.kernel
    def total(start: ti.i64) -> ti.i64:
        result = ti.i64(0)
        for i in range(start, start + 5):
            result += i
        return result

    assert total(2**40) == 5 * 2**40 + 10


def test_real_functions_recurse_and_take_references(arch):
    if arch is ti.vulkan:
        pytest.skip("WGSL has no recursion")

    @ti.real_func
    def hanoi(n: int, moves: ti.ref(ti.math.ivec2)) -> int:
        if n == 0:
            return 0
        moves[n % 2] += 1
        return hanoi(n - 1, moves) + 1 + hanoi(n - 1, moves)

    @ti.kernel
    def run(n: int) -> ti.math.ivec3:
        moves = ti.math.ivec2(0)
        count = hanoi(n, moves)
        return ti.math.ivec3(count, moves)

    assert list(run(4)) == [15, 5, 10]
