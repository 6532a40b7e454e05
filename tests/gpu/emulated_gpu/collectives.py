"""What the instructions that involve several threads give, as the PTX manual describes them.

Whatever the manual leaves undefined is a `Fault`, or gives a number that no test expects.
"""

import numpy as np

NEW, READY, ENDED = -1, -2, -3
"""A thread's `op` is one of these, or the place in `WAITING_OPS` of the intrinsic at which it waits."""
THREAD = np.dtype([("op", "i4"), ("site", "i4"), *((name, "u4") for name in ("a", "b", "c", "d", "answer"))])
_WARP = 32
_UNDEFINED = 0xDEADBEEF


class Fault(AssertionError):
    """On a GPU, this would hang, crash or give anything."""


def _bits(lanes):
    return int((1 << lanes).sum())


def _shuffle(source_of):
    def give(lanes, threads):
        offered = np.full(_WARP, _UNDEFINED, np.uint32)
        offered[lanes] = threads["b"]
        source, is_valid = source_of(lanes, threads["c"].astype(int) & 31, threads["d"].astype(int))
        return offered[np.where(is_valid, source, lanes)]

    return give


# Each takes the lanes that meet and their records. Operand `a` is the mask.
_WARP_OPS = {
    "bar.warp.sync": lambda lanes, _: 0,
    "vote.ballot.sync": lambda lanes, threads: _bits(lanes[threads["b"] != 0]),
    "match.any.sync.i32": lambda lanes, threads: [_bits(lanes[threads["b"] == own]) for own in threads["b"]],
    "shfl.sync.idx.i32": _shuffle(lambda lane, b, limit: (b, b <= limit)),
    "shfl.sync.up.i32": _shuffle(lambda lane, b, limit: (lane - b, lane - b >= limit)),
    "shfl.sync.down.i32": _shuffle(lambda lane, b, limit: (lane + b, lane + b <= limit)),
    "shfl.sync.bfly.i32": _shuffle(lambda lane, b, limit: (lane ^ b, lane ^ b <= limit)),
}
WAITING_OPS = [*_WARP_OPS, "activemask", "barrier.cta.sync.all", "barrier.cta.red.popc.all"]
_ACTIVE, _BARRIER, _COUNTING_BARRIER = range(len(_WARP_OPS), len(WAITING_OPS))


def _release(threads, chosen, answers):
    threads["answer"][chosen] = answers
    threads["op"][chosen] = READY


def _answer_warp(warp):
    op, mask = warp["op"].copy(), warp["a"]
    alive, progress = _bits(np.flatnonzero(op != ENDED)), False
    for kind, members in set(zip(op.tolist(), mask.tolist(), strict=True)):
        if not 0 <= kind < _ACTIVE:
            continue
        lanes = np.flatnonzero((op == kind) & (mask == members))
        if _bits(lanes) & ~members:
            raise Fault(f"a lane runs {WAITING_OPS[kind]} with a mask that leaves it out")
        if _bits(lanes) == members & alive:
            _release(warp, lanes, _WARP_OPS[WAITING_OPS[kind]](lanes, warp[lanes]))
            progress = True
    if not progress and (op == _ACTIVE).any():  # The lanes that are furthest behind go on, and so catch up.
        lanes = np.flatnonzero((op == _ACTIVE) & (warp["site"] == warp["site"][op == _ACTIVE].min()))
        _release(warp, lanes, _bits(lanes))
        progress = True
    return progress


def answer(block):
    """Lets some of a block's threads go on. False once all have ended."""
    alive = block["op"] != ENDED
    if not alive.any():
        return False
    kinds = set(block["op"][alive].tolist())
    if kinds in ({_BARRIER}, {_COUNTING_BARRIER}):
        _release(block, alive, np.count_nonzero(block["b"][alive]))
    elif not sum(_answer_warp(block[start : start + _WARP]) for start in range(0, len(block), _WARP)):
        raise Fault(f"threads wait for each other for ever, at {sorted(WAITING_OPS[kind] for kind in kinds)}")
    return True
