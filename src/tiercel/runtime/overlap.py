"""Whether the arrays of a launch share memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tiercel.targets.device import Storage


def any_overlap(arrays: Sequence[Storage], written: Sequence[int]) -> bool:
    """Whether an array that is written may overlap itself or another. Errs toward yes."""
    for k in written:
        if not arrays[k].flags.forc and _overlaps_itself(arrays[k]):
            return True
    if len(arrays) > 4 and _have_distinct_owners(arrays):
        return False
    for k in written:
        for other, array in enumerate(arrays):
            if other != k and np.may_share_memory(array, arrays[k]):
                return True
    return False


def _have_distinct_owners(arrays: Sequence[Storage]) -> bool:
    owners = [array if array.base is None else array.base for array in arrays]
    return len(set(map(id, owners))) == len(owners) and all(type(x) is np.ndarray and x.flags.owndata for x in owners)


def _overlaps_itself(array: Storage) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False
