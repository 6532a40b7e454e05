"""The passes, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tiercel.ir import Kernel, ops
from tiercel.ir.text import show
from tiercel.ir.verify import verify
from tiercel.passes.align_windows import align_windows
from tiercel.passes.choose_lanes import choose_lanes
from tiercel.passes.expand_ops import expand_ops
from tiercel.passes.find_reductions import find_reductions
from tiercel.passes.flatten_branches import FlattenBranches
from tiercel.passes.forward_stores import forward_stores
from tiercel.passes.hoist_invariants import hoist_invariants
from tiercel.passes.inline_calls import inline_calls
from tiercel.passes.interleave_gathers import interleave_gathers
from tiercel.passes.keep_cells_in_registers import keep_cells_in_registers
from tiercel.passes.lower_random import lower_random
from tiercel.passes.nest_conditions import nest_conditions
from tiercel.passes.plan_loops import plan_loops
from tiercel.passes.promote_locals import promote_locals
from tiercel.passes.remove_dead_code import remove_dead_code
from tiercel.passes.share_loads import ShareLoads
from tiercel.passes.sink_short_axes import sink_short_axes
from tiercel.passes.split_borders import split_borders
from tiercel.passes.tile_transposes import tile_transposes
from tiercel.passes.unflatten_loops import unflatten_loops
from tiercel.passes.unroll_short_loops import unroll_short_loops
from tiercel.passes.use_ranges import UseRanges

Pass = Callable[[Kernel], None]


class _Simplifier(UseRanges, ShareLoads, FlattenBranches):
    """Three rewrites that feed each other, made in one copy of the IR."""


def simplify(kernel: Kernel) -> None:
    _Simplifier(kernel).run()


def drop_retries(kernel: Kernel) -> None:
    """A compare-and-exchange that `plan_loops` has made plain cannot fail."""
    if any(inst.op is ops.EXCHANGED for inst in kernel.walk()):
        simplify(kernel)
        remove_dead_code(kernel)


def use_registers(kernel: Kernel) -> None:
    if keep_cells_in_registers(kernel):
        simplify(kernel)
        remove_dead_code(kernel)


def cpu_passes(lanes: int, *, always: bool = False) -> Sequence[Pass]:
    """See `choose_lanes` for the arguments."""
    return (
        inline_calls,
        lower_random,
        *([unflatten_loops, sink_short_axes] if lanes > 1 else []),
        unroll_short_loops,
        promote_locals,
        nest_conditions,
        simplify,
        *([align_windows] if lanes > 1 else []),
        remove_dead_code,
        hoist_invariants,
        find_reductions,
        plan_loops,
        drop_retries,
        use_registers,
        forward_stores,
        *([tile_transposes] if lanes > 1 else []),
        functools.partial(choose_lanes, lanes=lanes, always=always),
        interleave_gathers,
        expand_ops,
        split_borders,
        remove_dead_code,
    )


def run_passes(
    kernel: Kernel,
    passes: Sequence[Pass],
    *,
    check: bool = False,
    show_stage: Callable[[str, Callable[[], str]], None] | None = None,
) -> None:
    for step in passes:
        step(kernel)
        if show_stage is not None:
            show_stage(getattr(step, "func", step).__name__, lambda: show(kernel))
        if check:
            verify(kernel)
