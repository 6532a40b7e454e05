"""Runs a program in the whole language on NumPy and on Tiercel, and compares."""

import contextlib

import numpy as np

import tiercel as ti
from fuzzer import containers
from fuzzer.expressions import FLOATS, INTEGERS
from fuzzer.settings import running
from fuzzer.trees import defined

ARGUMENT = 2


def blend(x, y):
    return x * x - y


def digit_sum(x: ti.i32) -> ti.i32:
    if x <= 0:
        return x & 1
    return x % 16 + digit_sum(x // 16)


def first_above(x, y):
    for k in range(4):
        if x + k > y:
            return x + k
    return y


def bounded_record(x):
    return record(x["count"], np.clip(x["push"], -99, 99), x["small"])


def record(*members):
    return np.rec.array([members], containers.RECORD)[0]


_IN_PYTHON = {name: getattr(ti, name).numpy.type for name in INTEGERS + FLOATS} | vars(containers) | globals()
_IN_KERNELS = vars(containers) | {"blend": ti.func(blend), "first_above": ti.func(first_above)}
_PRELUDE = """
@ti.real_func
def digit_sum(x: ti.i32) -> ti.i32:
    if ti.static(ti.cfg.arch == ti.vulkan):  # It has no recursion.
        return x & 1 if x <= 0 else sum(x >> 4 * k & 15 for k in range(8))
    return x & 1 if x <= 0 else x % 16 + digit_sum(x // 16)

@ti.func
def bounded_record(x):
    return Record(x.count, ti.math.clamp(x.push, -99, 99), x.small)
"""


def _arguments(program, make):
    rng, made = np.random.default_rng(program.seed), {}
    for x in program.containers:
        made[x.name] = made[x.kind] if x.kind in made else make(x, x.contents(program.shape, rng))
    return list(made.values())


def _in_python(program):
    cells, loss = _arguments(program, lambda _, contents: contents), {None: 0.0}
    with np.errstate(over="ignore"):
        total = defined(program.text(in_python=True), _IN_PYTHON)(ARGUMENT, loss, *cells)
    return total, loss[None], cells


def _fields(program):
    def make(container, contents):
        is_tracked = program.is_differentiable and container.type == "f64"
        return container.make(contents, program.shape, differentiable=is_tracked)

    return ti.field(ti.f64, (), needs_grad=True, needs_dual=True), *_arguments(program, make)


def _on_tiercel(program, expected):
    kernel, (loss, *fields) = defined(_PRELUDE + program.text(in_python=False), _IN_KERNELS), _fields(program)
    with ti.ad.Tape(loss) if program.is_differentiable else contextlib.nullcontext():
        total = kernel(ARGUMENT, loss, *fields)
    assert total == expected[0], f"the total is {total}, not {expected[0]}"
    np.testing.assert_allclose(loss[None], expected[1], atol=1e-8)
    for container, *both in zip(program.containers, fields, expected[2], strict=True):
        for ours, theirs in zip(*(containers.as_numpy(x, program.shape) for x in both), strict=True):
            np.testing.assert_array_equal(ours, theirs, container.name)
    if program.is_differentiable:
        direction, gradient = np.random.default_rng(0).random(program.shape), fields[0].grad.to_numpy()
        for field, contents in zip(fields, _arguments(program, lambda _, contents: contents), strict=True):
            field.from_numpy(contents)
        with ti.ad.FwdMode(loss, fields[0], seed=direction.ravel()):
            kernel(ARGUMENT, loss, *fields)
        scale = np.abs(gradient).sum() + 1
        assert abs(loss.dual[None] - (gradient * direction).sum()) <= 1e-9 * scale, "the two modes differ"


def check_program(program, setting):
    expected = _in_python(program)
    with running(setting, is_ordered=program.is_ordered, fast_math=False):
        _on_tiercel(program, expected)
