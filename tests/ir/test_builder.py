import math

import numpy as np
import pytest

from tiercel.errors import InternalError
from tiercel.ir import Buffer, Builder, Kernel, Memory, Site, Space, builder, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.text import parse, show
from tiercel.ir.types import f32, i8, i32, u32
from tiercel.ir.verify import verify
from tiercel.targets.interpreter import Interpreter


def run(kernel, *args, memories=()):
    return Interpreter().compile(kernel).launch(args, memories)


def collatz_kernel():
    kernel = Kernel("collatz", memories=[Memory(Space.FIELD)])
    out = Buffer(kernel.memories[0], i32, (10,), (4,))
    with Builder(kernel) as b:
        limit = b.variable(b.arg(i32))
        total = b.variable(b.const(i32, 0))
        with b.parallel([(1, 10)]) as (i,):
            n, steps = b.variable(i), b.variable(b.const(i32, 0))
            with b.repeat(i.ne(1)) as loop:
                b.branch((n.get() % 2).eq(0), lambda: n.set(n.get() // 2), lambda: n.set(3 * n.get() + 1))
                steps.set(steps.get() + 1)
                loop.again = n.get().ne(1) & (steps.get() < limit.get())
            b.check(ops.WITHIN(i, 10), lambda: Site(str, IndexError), i)
            b.store(out, [i], steps.get())
            total.update(ops.ADD, steps.get())
        kernel.body.yields = [total.get()]
    return kernel


@pytest.mark.parametrize("transform", [lambda k: k, lambda k: parse(show(k)), lambda k: Rewriter(k).run() or k])
def test_variables_cross_branches_and_loops(transform):
    out = np.zeros(10, np.int32)
    assert run(transform(collatz_kernel()), 17, memories=[out]) == (59,)
    assert out.tolist() == [0, 0, 1, 7, 2, 5, 8, 16, 3, 17]


def test_text_survives_a_round_trip():
    text = show(collatz_kernel())
    assert show(parse(text)) == text


def test_parser_names_the_bad_line():
    with pytest.raises(ValueError, match="line 2"):
        parse("body {\n %0:i32 = add %7 1:i32\n}")


def test_constants_fold_and_expressions_are_shared():
    kernel = Kernel("k")
    with Builder(kernel) as b:
        x = b.arg(i32)
        assert (b.const(i8, 100) + 100).attr == -56
        assert (x + 1) + 2 is x + 3
        assert b.const(f32, 0.0) is not b.const(f32, -0.0)
        assert b.const(f32, math.nan) is b.const(f32, float("nan"))


def test_a_float_times_zero_is_not_folded():
    kernel = Kernel("k")
    with Builder(kernel) as b:
        kernel.body.yields = [b.arg(f32) * 0]
    assert math.isnan(run(kernel, math.inf)[0])


def test_recursive_function():
    kernel = Kernel("k")
    with Builder(kernel) as b:

        def factorial(n):
            inner = builder()
            itself = inner.function("factorial", [i32], [i32], factorial)
            return inner.choose(n < 2, lambda: [inner.const(i32, 1)], lambda: [n * inner.call(itself, [n - 1])[0]])

        kernel.body.yields = list(b.call(b.function("factorial", [i32], [i32], factorial), [b.arg(i32)]))
    assert run(parse(show(kernel)), 10) == (3628800,)


def test_random_draws_differ_by_iteration_and_launch():
    kernel = Kernel("k", memories=[Memory(Space.FIELD)])
    out = Buffer(kernel.memories[0], u32, (50, 2), (8, 4))
    with Builder(kernel) as b, b.parallel([(0, 50)]) as (i,), b.loop(0, 2) as loop:
        b.store(out, [i, loop.index], b.random())
    executable = Interpreter().compile(kernel)
    first, second = np.zeros((2, 100), np.uint32)
    executable.launch([], [first])
    executable.launch([], [second])
    assert len({*first, *second}) == 200


@pytest.mark.parametrize(
    "body",
    [
        "%0:f32 = add 1:i32 1:i32",
        "%0:i32 = add 1:i32 1.0:f32",
        "if 1:u1 {\n %0:i32 = neg 1:i32\n } {\n }\n %1:i32 = neg %0",
        "%0:i32 = if 1:u1 {\n yield 1:i32\n } {\n }",
        "parallel ~{} 0:i32 4:i32 { %0:i32\n parallel ~{} 0:i32 4:i32 { %1:i32\n }\n }",
    ],
)
def test_verifier_refuses(body):
    with pytest.raises(InternalError):
        verify(parse(f"body {{\n{body}\n}}"))
