"""What a stretch of IR reads, writes and does to the world."""

from __future__ import annotations

from dataclasses import dataclass, field

from tiercel.ir import ops
from tiercel.ir.nodes import Block, Buffer, Effect, Function, Op


@dataclass
class Effects:
    reads: set[Buffer] = field(default_factory=set)
    writes: set[Buffer] = field(default_factory=set)
    others: set[Op] = field(default_factory=set)
    """Ops with effects of other kinds: checks, prints, random draws, foreign calls."""


def effects_of(block: Block) -> Effects:
    """The effects of a block, with those of the functions that it calls."""
    effects = Effects()
    pending = [block]
    called: set[Function] = set()
    while pending:
        for inst in pending.pop().walk():
            op = inst.op
            if op.pure:
                continue
            if op in ops.ACCESSES or op is ops.ADDRESS:
                if op is not ops.STORE:
                    effects.reads.add(inst.attr)
                if op is not ops.LOAD:
                    effects.writes.add(inst.attr)
            elif op is ops.CALL:
                if inst.attr not in called:
                    called.add(inst.attr)
                    pending.append(inst.attr.body)
            elif op.effect is Effect.WRITE and op is not ops.DECLARE:
                effects.others.add(op)
    return effects
