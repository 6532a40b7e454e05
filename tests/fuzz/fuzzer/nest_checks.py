"""Runs a loop nest in plain Python and on Tiercel, and compares."""

from unittest import mock

import numpy as np

import tiercel as ti
from fuzzer.grids import Unfit, has_intact_margins
from fuzzer.settings import running
from fuzzer.trees import defined
from tiercel.runtime import launcher

_LONGEST_IN_ORDER = 512
_BOTH = {"needs_grad": True, "needs_dual": True}


def check_nest(nest, setting):
    """A bad index must raise, and nothing else may. With the check off, the answer is defined all the same."""
    try:
        total, twins, watch = nest.in_python()
    except Unfit:  # Shrinking may lead there.
        return
    threads = {"cpu_max_num_threads": 1} if watch.longest_race > _LONGEST_IN_ORDER else {}
    for is_checked in (True, False) if watch.escaped else (nest.seed % 7 > 0,):
        with running(setting, is_ordered=watch.longest_race > 0, check_out_of_bound=is_checked, **threads):
            kernel = defined(nest.text(in_python=False), {"ti": ti, "CLAMP": "clamp"})
            made = {twin: twin.make() for twin in dict.fromkeys(twins)}
            arguments, expected = [*nest.sizes, *map(made.get, twins)], None if is_checked and watch.escaped else total
            if nest.seed % 3 == 0:  # So that the next launch takes the native route.
                with mock.patch.multiple(launcher, _LAUNCHES_BEFORE_ROUTES=0, _LAUNCHES_FOR_A_ROUTE=1):
                    _launch(kernel, arguments, made, expected)
                for twin, x in made.items():
                    twin.restore(x)
            _launch(kernel, arguments, made, expected)
    if nest.is_differentiable:
        with running(setting, is_ordered=watch.longest_race > 0, check_out_of_bound=not watch.escaped, **threads):
            _compare_the_two_modes(nest, twins)


@ti.kernel
def _weigh(x: ti.template(), loss: ti.template()):
    for index in ti.grouped(x):
        for component in ti.static(x[index] if ti.static(hasattr(x, "n")) else [x[index]]):
            loss[None] += component * (index.sum() % 5 + 1)


def _compare_the_two_modes(nest, twins):
    """Reverse mode may refuse. If it does not, it must agree with forward mode."""
    *twins, tickets = twins
    kernel, counters = defined(nest.text(in_python=False), {"ti": ti}), tickets.make()
    loss, fields = ti.field(ti.f64, (), **_BOTH), [twin.make(**_BOTH) for twin in twins]

    def run_under(mode):
        for twin, x in zip([*twins, tickets], [*fields, counters], strict=True):
            twin.restore(x)
        with mode:
            kernel(*nest.sizes, *fields, counters)
            for x in fields:
                _weigh(x, loss)

    try:
        run_under(ti.ad.Tape(loss))
    except (ti.TaichiCompilationError, ti.TaichiRuntimeError) as error:
        assert 'File "<fuzzed>"' in str(error)
        return
    for twin, x, gradient in zip(twins, fields, [x.grad.to_numpy() for x in fields], strict=True):
        if not twin.grid.components and twin.grid.kind != "pointer":
            for other in fields:
                other.dual.fill(0)
            direction = np.random.default_rng(0).integers(1, 9, x.shape)
            run_under(ti.ad.FwdMode(loss, x, seed=direction.ravel().tolist()))
            np.testing.assert_allclose(loss.dual[None], (gradient * direction).sum(), 1e-9, err_msg=twin.grid.name)


def _launch(kernel, arguments, made, total):
    """A `total` of None stands for an `IndexError`."""
    try:
        result = kernel(*arguments)
    except IndexError:
        if total is not None:
            raise
    else:
        assert total is not None, "a bad index went unnoticed"
        assert result == total, f"the total is {result}, not {total}"
        for twin, x in made.items():
            cells = x if isinstance(x, np.ndarray) else x.to_numpy()
            np.testing.assert_array_equal(cells, twin.contents(at_the_end=True), twin.grid.name)
    assert all(map(has_intact_margins, made.values())), "memory beside an array has changed"
