"""Recognises a red-black sweep, whose iterations read only the cells that the other colour writes.

parallel i, j:
    if (i + j) % 2 == phase:
        x[i, j] = x[i - 1, j] + x[i, min(j + 1, n - 1)]
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from tiercel.ir import Block, Value, ops
from tiercel.passes.dependence import Dependence
from tiercel.passes.ranges import Form, Ranges

_MOST_CASES = 64


def is_checkerboard(body: Block, accesses: Sequence[Value], dependence: Dependence) -> bool:
    """Takes all of a loop's accesses to some cells of one buffer."""
    written = {ops.indices(x) for x in accesses if x.op is not ops.LOAD}
    if len(written) != 1 or dependence.may_collide(*written, *written):
        return False
    (own,), ranges = written, dependence.ranges
    for branch in (inst for inst in body.walk() if inst.op is ops.IF):
        for arm, truth in zip(branch.blocks, (True, False), strict=True):
            for total in _fixed_parities(branch.args[0], truth, dependence):
                axes = _colouring_axes(ranges.form(total), own, dependence)
                if axes and set(arm.walk()).issuperset(accesses):
                    return all(_is_own_or_other_colour(ops.indices(x), own, axes, ranges) for x in accesses)
    return False


def _fixed_parities(condition: Value, truth: bool, dependence: Dependence) -> Iterator[Value]:
    """The integers whose parity is the same in every iteration where the condition has this truth."""
    if condition.op is (ops.AND if truth else ops.OR):
        for part in condition.args:
            yield from _fixed_parities(part, truth, dependence)
    elif condition.op is ops.EQ or condition.op is ops.NE:
        for bit, other in (condition.args, condition.args[::-1]):
            is_low_bit = bit.op is ops.AND and bit.args[1].op is ops.CONST and bit.args[1].attr == 1
            binary = other.op is ops.CONST and other.attr in (0, 1)
            if is_low_bit and other not in dependence.inside and (binary or truth == (condition.op is ops.EQ)):
                yield bit.args[0]


def _colouring_axes(total: Form, own: Sequence[Value], dependence: Dependence) -> list[int]:
    """The axes along which a step of the written cell changes the parity of `total`; none if that is not known."""
    odd = {atom for atom, factor in total.terms.items() if factor % 2 and atom in dependence.inside}
    axes = []
    for axis, index in enumerate(own):
        moving = {atom: n for atom, n in dependence.ranges.form(index).terms.items() if atom in dependence.inside}
        if list(moving.values()) == [1] and odd.issuperset(moving):
            odd.difference_update(moving)
            axes.append(axis)
    return [] if odd else axes


def _is_own_or_other_colour(index: Sequence[Value], own: Sequence[Value], axes: list[int], ranges: Ranges) -> bool:
    if all(index[k] is own[k] for k in range(len(own))):
        return True
    choices = [_offsets(ranges.form(x), ranges.form(y), ranges) for x, y in zip(index, own, strict=True)]
    cases = list(itertools.islice(itertools.product(*choices), _MOST_CASES))
    return 0 < len(cases) < _MOST_CASES and all(not any(case) or sum(case[k] for k in axes) % 2 for case in cases)


def _offsets(index: Form, own: Form, ranges: Ranges) -> list[int]:
    """All that `index - own` can be, where a clamp or a wrap may act; empty if that is not known."""
    gap = index - own
    if not gap.terms:
        return [gap.constant]
    if ranges.not_negative(gap + 1) and ranges.not_negative(gap * -1 + 1):
        return [-1, 0, 1]
    atoms = [atom for atom in index.terms if ranges.atom(atom).cases]
    if len(atoms) != 1:
        return []
    rest, factor = index.without(atoms[0]), index.terms[atoms[0]]
    found = [_offsets(rest.plus(case, factor), own, ranges) for case in ranges.atom(atoms[0]).cases]
    return [offset for offsets in found for offset in offsets] if all(found) else []
