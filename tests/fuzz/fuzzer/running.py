"""Runs a program on NumPy and on Tiercel, and compares."""

import contextlib
import linecache
import traceback
from dataclasses import replace
from unittest import mock

import emulated_gpu
import numpy as np

import tiercel as ti
from fuzzer import containers
from fuzzer.expressions import FLOATS, INTEGERS
from fuzzer.programs import random_program
from fuzzer.trees import shrink
from tiercel.targets.cpu import starter

ARGUMENT = 2
SETTINGS = {
    "default": {},
    **{f"{width} lanes": {"cpu_vector_width": width, "cpu_max_num_threads": 1} for width in (1, 4, 8, 16, 32)},
    "2 threads": {"cpu_vector_width": 4, "cpu_max_num_threads": 2},
    "3 threads": {"cpu_max_num_threads": 3},
    "interpreter": {"arch": ti.interpreter},
    "cuda": {"arch": ti.cuda},
}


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
    return x & 1 if x <= 0 else x % 16 + digit_sum(x // 16)

@ti.func
def bounded_record(x):
    return Record(x.count, ti.math.clamp(x.push, -99, 99), x.small)
"""


def _defined(source, names):
    linecache.cache["<fuzzed>"] = len(source), None, source.splitlines(keepends=True), "<fuzzed>"
    names = dict(names)
    exec(compile(source, "<fuzzed>", "exec"), names)
    return names["run"]


def _arguments(program, make):
    rng, made = np.random.default_rng(program.seed), {}
    for x in program.containers:
        made[x.name] = made[x.kind] if x.kind in made else make(x, x.contents(program.shape, rng))
    return list(made.values())


def _in_python(program):
    cells, loss = _arguments(program, lambda _, contents: contents), {None: 0.0}
    with np.errstate(over="ignore"):
        total = _defined(program.text(in_python=True), _IN_PYTHON)(ARGUMENT, loss, *cells)
    return total, loss[None], cells


def _fields(program):
    def make(container, contents):
        is_tracked = program.is_differentiable and container.type == "f64"
        return container.make(contents, program.shape, differentiable=is_tracked)

    return ti.field(ti.f64, (), needs_grad=True, needs_dual=True), *_arguments(program, make)


def _on_tiercel(program, expected):
    kernel, (loss, *fields) = _defined(_PRELUDE + program.text(in_python=False), _IN_KERNELS), _fields(program)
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


def complaint(program, setting):
    """What goes wrong, if anything."""
    options, expected = SETTINGS[setting], _in_python(program)
    if setting == "cuda" and program.is_ordered:
        options = {}
    with contextlib.ExitStack() as during:
        if options.get("arch") is ti.cuda and not emulated_gpu.ON_HARDWARE:
            during.enter_context(emulated_gpu.installed())
        if "threads" in setting and not program.is_ordered:  # So that these short loops are shared out.
            during.enter_context(mock.patch.object(starter, "_SMALLEST_CHUNK", 1))
        during.callback(ti.reset)
        ti.init(**options, fast_math=False, offline_cache=False, enable_fallback=False, log_level=ti.ERROR)
        try:
            _on_tiercel(program, expected)
        except Exception:
            return traceback.format_exc(limit=-3)
    return None


def report(seed, setting=None):
    """None, or what goes wrong with the smallest form of the program that still fails. Settings go by turns."""
    program, setting = random_program(seed), setting or list(SETTINGS)[seed % len(SETTINGS)]
    if complaint(program, setting) is None:
        return None
    program = replace(program, body=shrink(program.body, lambda x: complaint(replace(program, body=x), setting)))
    facts = f"seed {seed}, {setting}, shape {program.shape}, {[(x.type, x.kind) for x in program.containers]}"
    return "\n".join([facts, program.text(in_python=False), str(complaint(program, setting))])
