"""What a kernel is made of: values, blocks, buffers and functions."""

from __future__ import annotations

import enum
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tiercel.ir.types import DataType, Number

if TYPE_CHECKING:
    from tiercel.ir.builder import Builder


class _Active(threading.local):
    builder: Builder


active = _Active()
"""The builder that operators on values add to. `with Builder(...)` sets it."""


class Position(NamedTuple):
    """A span of the user's source, and the call that led there."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    function: str = ""
    caller: Position | None = None


class Effect(enum.Enum):
    NONE = "none"  # Cannot trap, so it may be shared, hoisted or run on idle lanes.
    READ = "read"  # May be dropped when unused.
    WRITE = "write"  # Stays, and stays in order.
    NESTED = "nested"  # Has the effects of its blocks or its function.


class Op:
    """One entry of the op table. Calling it adds an instruction to the active builder."""

    table: dict[str, Op] = {}  # noqa: RUF012

    def __init__(
        self,
        name: str,
        typing: Callable[..., DataType] | None = None,
        evaluate: Callable[..., Any] | None = None,
        partials: Callable[..., Sequence[Value | Number | None]] | None = None,
        *,
        effect: Effect = Effect.NONE,
        commutes: bool = False,
        cost: int = 1,
        combine: Op | None = None,
    ) -> None:
        self.name = name
        self.typing = typing
        """Operand types to result type; raises `TypeError`. A conversion takes its result type as `attr`."""
        self.evaluate = evaluate
        """`(type of the first operand, *numbers)` to a number, which the result type then wraps."""
        self.partials = partials
        """`(result, *operands)` to the derivative by each operand. None stands for zero."""
        self.effect = effect
        self.pure = effect is Effect.NONE
        self.commutes = commutes
        self.cost = cost
        """Rough time, in additions."""
        self.combine = combine
        """For an atomic: the op that it applies to the cell and its operand."""
        self.simplify: Callable[..., Value | None] | None = None
        Op.table[name] = self

    def __call__(self, *operands: Value | Number) -> Value:
        return active.builder.apply(self, *operands)

    def __repr__(self) -> str:
        return self.name


def _operator(name: str, *, reflected: bool = False) -> Callable[[Value, Value | Number], Value]:
    def forward(self: Value, other: Value | Number) -> Value:
        return active.builder.apply(Op.table[name], self, other)

    def backward(self: Value, other: Value | Number) -> Value:
        return active.builder.apply(Op.table[name], other, self)

    return backward if reflected else forward


class Value:
    """An instruction and its result. One with several results, or none, has `type` None and lists `results`.

    Operators build IR, and a Python number takes the type of the other operand. `==` stays identity, so that
    values can be keys: compare with `eq` and `ne`.
    """

    __slots__ = ("args", "attr", "blocks", "op", "position", "results", "type")

    def __init__(
        self, op: Op, type: Any, args: tuple[Value, ...] = (), attr: Any = None, position: Position | None = None
    ) -> None:
        self.op = op
        self.type: DataType = type
        self.args = args
        self.attr = attr
        self.position = position
        self.blocks: tuple[Block, ...] = ()
        self.results: tuple[Value, ...] = ()

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", reflected=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", reflected=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", reflected=True)
    __le__, __ge__ = _operator("le"), _operator("le", reflected=True)
    eq, ne = _operator("eq"), _operator("ne")

    def __neg__(self) -> Value:
        return Op.table["neg"](self)

    def __abs__(self) -> Value:
        return Op.table["abs"](self)

    def __invert__(self) -> Value:
        return Op.table["not"](self)

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth while it is built: use select() or the builder's when()")

    def cast(self, type: DataType) -> Value:
        return self if type is self.type else active.builder.apply(Op.table["cast"], self, attr=type)

    def bitcast(self, type: DataType) -> Value:
        return self if type is self.type else active.builder.apply(Op.table["bitcast"], self, attr=type)

    def select(self, if_true: Value | Number, if_false: Value | Number) -> Value:
        return Op.table["select"](self, if_true, if_false)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.type}{'' if self.attr is None else f' {self.attr}'}>"


class Block:
    """Instructions in order. `params` are defined on entry and `yields` are handed to the owner."""

    __slots__ = ("body", "params", "yields")

    def __init__(self) -> None:
        self.params: list[Value] = []
        self.body: list[Value] = []
        self.yields: list[Value] = []

    def walk(self) -> Iterator[Value]:
        """Every instruction, nested ones too, each before those that it holds."""
        pending = [iter(self.body)]
        while pending:
            for inst in pending[-1]:
                yield inst
                if inst.blocks:
                    pending.extend(iter(block.body) for block in reversed(inst.blocks))
                    break
            else:
                pending.pop()


class Space(enum.Enum):
    FIELD = "field"  # Passed at launch; overlaps no other memory.
    ARRAY = "array"  # Passed at launch; overlaps other arrays only if `Kernel.arrays_overlap`.
    LOCAL = "local"  # Made by `declare`; private to an iteration when declared in a parallel loop.
    WORKSPACE = "workspace"  # Lent by the target. All start at one address: only the latest written holds anything.


PADDING = 24


@dataclass(eq=False)
class Memory:
    """A run of bytes with one base address."""

    space: Space
    huge: bool = False
    """Whether a byte offset into it may need more than 31 bits."""
    padded: bool = False
    """Whether `PADDING` bytes may be read past its last cell."""


@dataclass(eq=False)
class Buffer:
    """Cells of one type within a memory: cell `i` is at `offset + sum(i * strides)` bytes.

    Extents and strides are numbers or kernel arguments. Distinct indices name distinct cells, and buffers of one
    memory share no cell. Loads and stores do not check their indices: whoever builds them adds a `check`.
    """

    memory: Memory
    type: DataType
    shape: tuple[int | Value, ...]
    strides: tuple[int | Value, ...]
    offset: int = 0
    solid: bool = False
    """Whether the bytes from its first cell to its last belong to no other buffer, and no stride is negative."""
    name: str = ""
    """What the user calls it, for messages."""
    synchronised: bool = False
    """Whether its accesses are right in any interleaving. They keep no loop in order, and its atomics stay atomic."""


@dataclass(frozen=True)
class LoopPlan:
    """What is asked of a parallel loop, and what the passes found out about it."""

    threads: int = 0
    """At most this many CPU threads; 0 leaves it open."""
    block_dim: int = 0
    name: str = ""
    in_order: bool = False
    """Iterations may depend on each other, so a thread takes one range of them, one at a time."""
    order_shows: bool = False
    """Iterations may store to one cell, or look at an atomic that they share, so a short loop stays on one thread."""
    halo: int = 0
    """If not zero, atomics of two iterations meet only if their first indices are at most this far apart."""
    lanes: int = 0
    why: str = ""
    """The reason for `lanes`, in words for the user."""
    reductions: tuple[str, ...] = ()
    """Op names. Result `k` of the loop combines yield `k` of every iteration with op `k`."""


@dataclass(frozen=True)
class Site:
    """The words behind a `check` or a `print`. They stay in Python: generated code sends only numbers."""

    render: Callable[..., str]
    """The operands of the instruction, as Python numbers, to the text."""
    error: type[BaseException] | None = None
    """What a failed check raises; None for a print."""


class Blank(ABC):
    """Given to `Site.render` in place of a number, to get a template. `spec` may be in printf's notation."""

    @abstractmethod
    def __format__(self, spec: str) -> str: ...

    def __repr__(self) -> str:
        return format(self)


@dataclass(eq=False)
class Function:
    """Code that is called rather than inlined. It may recurse, and may use its kernel's arguments and buffers."""

    result_types: tuple[DataType, ...]
    body: Block = field(default_factory=Block)
    outlined: bool = False
    """Whether it must stay a call. Lanes then run it one at a time, so it may wait for another thread."""


@dataclass(eq=False)
class Kernel:
    """Serial code that holds parallel loops. What its body yields is returned to the caller."""

    name: str
    args: list[Value] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    body: Block = field(default_factory=Block)
    functions: dict[Any, Function] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    arrays_overlap: bool = False
    fast_math: bool = True
    differentiated: bool = False
    """Whether it is built for autodiff, which needs `stop_grad` marks and matrix decompositions as calls."""
    constants: dict[Any, Value] = field(default_factory=dict)

    def walk(self) -> Iterator[Value]:
        yield from self.body.walk()
        for function in self.functions.values():
            yield from function.body.walk()
