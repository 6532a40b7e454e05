import itertools
import runpy
import sys

import pytest

import tiercel as ti
from tiercel.frontend import limits


def kernel_of(body, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text("import tiercel as ti\n@ti.kernel\ndef run(x: int) -> int:\n" + "".join(f"  {x}\n" for x in body))
    return runpy.run_path(str(path))["run"]


def test_a_formula_of_many_terms(tmp_path):
    assert kernel_of(["return " + " + ".join(f"x * {k}" for k in range(1200))], tmp_path)(1) == sum(range(1200))


@pytest.mark.parametrize("word", ["if", "elif"])
def test_a_long_table_of_cases(word, tmp_path):
    def table(size):
        return kernel_of(["if x < 0: return 0", *(f"{word} x == {k}: return {k * k}" for k in range(size))], tmp_path)

    before = sys.getrecursionlimit()
    assert table(limits.DEEPEST_NESTING - 3)(500) == 500**2
    with pytest.raises(ti.TaichiCompilationError, match=r"blocks nest more than(.|\n)*line 60\d"):
        table(limits.DEEPEST_NESTING + 5)(500)
    assert sys.getrecursionlimit() == before


@ti.func
def nested(x, depth: ti.template()):
    result = x
    if ti.static(depth > 1):
        for _ in range(1):
            if x > 0:
                result = 1 + nested(x, depth - 1)
    return result


@ti.kernel
def inline(x: int, depth: ti.template()) -> int:
    return nested(x, depth)


def test_calls_nest_up_to_the_limit():
    assert inline(1, limits.DEEPEST_INLINING) == limits.DEEPEST_INLINING
    with pytest.raises(ti.TaichiCompilationError, match=r"calls nest more than(.|\n)*nested\(x, depth - 1\)"):
        inline(1, limits.DEEPEST_INLINING + 1)


@ti.func
def unroll_both(outer: ti.template(), inner: ti.template()):
    for _ in ti.static(outer):
        for _ in ti.static(inner):
            pass


@ti.func
def comprehend():
    return [0 for _ in ti.ndrange(10**6, 10**6)]


@ti.func
def doubling(depth: ti.template()):
    if ti.static(depth):
        doubling(depth - 1)
        doubling(depth - 1)


@pytest.mark.parametrize(
    ("mistake", "most_steps"),
    [
        (lambda: unroll_both(range(1000), range(1000)), limits.MOST_STEPS),
        (lambda: unroll_both([0], range(10**30)), limits.MOST_STEPS),
        (comprehend, limits.MOST_STEPS),
        (lambda: unroll_both([0], itertools.count()), 500),
        (lambda: doubling(50), 500),
    ],
)
def test_an_absurd_unrolling_is_refused(mistake, most_steps, monkeypatch):
    @ti.kernel
    def run():
        mistake()

    monkeypatch.setattr(limits, "MOST_STEPS", most_steps)
    with pytest.raises(ti.TaichiCompilationError, match=r"cannot be unrolled(.|\n)*mistake\(\)"):
        run()


def test_local_matrices_that_would_overflow_any_stack_are_refused():
    @ti.kernel
    def run(n: int) -> ti.f64:
        total = ti.f64(0.0)
        for k in ti.static(range(3)):
            table = ti.Vector.zero(ti.f64, 1000) if ti.static(k) else ti.Vector.zero(ti.f64, 1100)
            table[n] = 1
            total += table[n + 1]
        return total

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tiercel.targets.cpu.stack.MOST_IN_LOCALS", 20_000)
        with pytest.raises(ti.TaichiCompilationError, match=r"take 24,800 bytes(.|\n)*table = "):
            run(1)
    assert run(1) == 0


def test_a_loop_bound_never_wraps(arch):
    @ti.kernel
    def count(n: ti.u32) -> int:
        total = 0
        for _ in range(n):
            total += 1
        return total

    @ti.kernel
    def beyond():
        for _ in range(2**64 + 3):
            pass

    assert count(5) == 5
    with pytest.raises(ti.TaichiRuntimeError, match=r"2147483653 is too large(.|\n)*range\(n\)"):
        count(2**31 + 5)
    with pytest.raises(ti.TaichiTypeError, match="must fit i64"):
        beyond()


@pytest.mark.parametrize("constant", ["10**10**10", "1 << 2**40", "len([x] * 2**31)", "ti.Vector.unit(2**31, 0)[0]"])
def test_an_absurd_constant_is_refused(constant, tmp_path):
    with pytest.raises(ti.TaichiCompilationError, match=r"1,048,576 (.|\n)*line 4"):
        kernel_of([f"return {constant}"], tmp_path)(1)


def test_a_long_constant_may_be_cut_down(tmp_path):
    assert kernel_of(["return x + 3**5000 % 1000 + 1**2**60"], tmp_path)(1) == 2 + pow(3, 5000, 1000)
