"""Ctrl-C outside a kernel, where Python raises it between any two calls, spoils nothing that comes after."""

import contextlib
import itertools
import sys

import llvmlite.binding as llvm
import pytest

import tiercel as ti

# Python can also raise on the way into a clean-up, and nothing written in Python can guard against that.
WAYS_INTO_A_CLEAN_UP = {"__exit__", "stop", "to_the_end"}


def interrupt(action, step):
    """Tells whether the action came as far as that step."""
    steps = itertools.count()

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name not in WAYS_INTO_A_CLEAN_UP and next(steps) == step:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(watch)
        action()
    sys.setprofile(None)
    return next(steps) > step


def test_a_module_that_llvm_has_just_parsed_keeps_its_context(monkeypatch):
    parse, orphans, freed = llvm.parse_assembly, [], []

    def parse_and_interrupt(text, context):
        orphans.append((parse(text, context), context._ptr))
        raise KeyboardInterrupt

    @ti.kernel
    def seven() -> int:
        return 7

    ti.init(arch=ti.cpu, offline_cache=False)
    with monkeypatch.context() as patch:
        patch.setattr(llvm, "parse_assembly", parse_and_interrupt)
        patch.setattr(llvm.ContextRef, "_dispose", lambda context: freed.append(context._ptr))
        with pytest.raises(KeyboardInterrupt):
            seven()
    assert not any(pointer is orphans[0][1] for pointer in freed)
    assert seven() == 7


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_tape_that_is_interrupted_anywhere_leaves_no_trace():
    x, loss = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def square():
        for i in x:
            x[i] = x[i] ** 2

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += x[i] ** 2

    def differentiate():
        with ti.ad.Tape(loss):
            square()
            square()
            measure()

    for step in itertools.count():
        x.fill(2)
        differentiate()
        assert (x[0], x.grad[0]) == (16, 1024)
        x.fill(2)
        loss[None] = 0
        if not interrupt(differentiate, step):
            break
        assert x[0] == 16 or loss[None] == 0, "the way back left an earlier state behind"
    assert step > 100
