"""Changes to part of a word, in a kernel.

Another iteration may be changing the rest, so each is a compare-and-exchange. The passes make that a plain store where
the word is the iteration's own. Stores that follow each other to one word are fused: that is quicker, and floats
that share an exponent are then rounded together.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tiercel.ir import Block, Buffer, Kernel, Value, builder, ops
from tiercel.ir.types import u1
from tiercel.layout.cells import Cells, Guard
from tiercel.layout.quant.words import Member, with_values

_FURTHEST_FUSION = 2000  # Instructions. It keeps compile time linear.


def exchange(buffer: Buffer, at: Sequence[Value], change: Callable[[Value], Value]) -> Value:
    """Atomically replaces a word by `change(word)`. Gives what it held before."""
    b = builder()
    before = b.variable(b.load(buffer, at))

    def has_to_retry() -> Value:
        expected = before.get()
        before.set(b.emit(ops.COMPARE_EXCHANGE, buffer.type, [*at, expected, change(expected)], buffer))
        return before.get().ne(expected)

    with b.repeat(has_to_retry()) as loop:
        loop.again = has_to_retry()
    return before.get()


def enclosed(build: Callable[[], Value | None]) -> tuple[Value, Value | None]:
    """Builds within one `if true`, which can be recognised or switched off later. Gives that, and the outcome."""
    b, outer = builder(), builder().scope
    with b.when(b.const(u1, True)):
        if (value := build()) is not None:
            result = b.variable(b.const(value.type, 0), outer)
            result.set(value)
    return outer.block.body[-1], value if value is None else result.get()


@dataclass
class _Store:
    index: tuple[Value, ...]
    block: Block
    values: dict[Member, Value]
    switches: list[Value] = field(default_factory=list)
    end: int = 0
    """How long the block was afterwards."""

    def may_move_down(self, buffer: Buffer) -> bool:
        since = Block()
        since.body = self.block.body[self.end : self.end + _FURTHEST_FUSION]
        return len(since.body) < _FURTHEST_FUSION and not any(_is_obstacle(x, buffer) for x in since.walk())


def _is_obstacle(inst: Value, buffer: Buffer) -> bool:
    if inst.op in ops.ACCESSES:  # A store to a synchronised buffer may be a deactivation.
        return inst.attr is buffer or (inst.op is ops.STORE and inst.attr.synchronised)
    return not inst.attr.outlined if inst.op is ops.CALL else not (inst.op.pure or inst.blocks or inst.op is ops.CHECK)


_latest: weakref.WeakKeyDictionary[Kernel, dict[Buffer, _Store]] = weakref.WeakKeyDictionary()


def store(words: Cells, index: Sequence[Value], member: Member, value: Value, member_count: int, guard: Guard) -> None:
    """`member_count` is how many members fill the word."""
    b, buffer = builder(), words.buffers[0]
    stores = _latest.setdefault(b.kernel, {})
    earlier, fresh = stores.get(buffer), _Store(tuple(index), b.scope.block, {member: value})
    is_same_word = earlier and (earlier.index, earlier.block) == (fresh.index, fresh.block)
    if earlier and is_same_word and isinstance(member.offset, int) and earlier.may_move_down(buffer):
        fresh.values = earlier.values | fresh.values
        for switch in earlier.switches:
            switch.args = (b.const(u1, False),)

    def write(at: Sequence[Value]) -> None:
        if len(fresh.values) == member_count:
            b.store(buffer, at, with_values(b.const(buffer.type, 0), fresh.values))
        else:
            exchange(buffer, at, lambda word: with_values(word, fresh.values))

    guard(None, words.reach, index, None, lambda at: fresh.switches.append(enclosed(lambda: write(at))[0]))
    fresh.end, stores[buffer] = len(fresh.block.body), fresh
