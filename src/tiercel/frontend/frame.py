"""One run of a function's body: its names, its position, and the ways out of it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tiercel.config import suggestion
from tiercel.errors import TaichiNameError, TaichiSyntaxError
from tiercel.frontend.merge import Merge
from tiercel.frontend.staging import staging
from tiercel.ir import Position, Value, Variable, builder, ops
from tiercel.ir.types import u1

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
MISSING: Any = object()


def _unsupported(frame: Frame, node: Any) -> Any:
    frame.at(node)
    raise TaichiSyntaxError(f"`{type(node).__name__.lower()}` is not part of the kernel language: move it to Python")


class _Rules(dict[type, Callable[["Frame", Any], Any]]):
    def __missing__(self, _: type) -> Callable[[Frame, Any], Any]:
        return _unsupported


RULES = _Rules()


def rule(*kinds: type[ast.AST]) -> Callable[[_Rule], _Rule]:
    """Registers how nodes of these kinds are run."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


class Flag:
    """A truth that holds until it is lowered. The IR has no jumps, so `break` and its kin are made of these."""

    __slots__ = ("_scope", "_variable", "lowerings")

    def __init__(self) -> None:
        self._scope = builder().scope
        self._variable: Variable | None = None
        self.lowerings = 0

    def lower(self) -> None:
        b = builder()
        self._variable = self._variable or b.variable(b.const(u1, 1), self._scope)
        self._variable.set(0)
        self.lowerings += 1

    def get(self) -> Value:
        return self._variable.get() if self._variable else builder().const(u1, 1)

    def guard(self, build: Callable[[], object]) -> bool:
        """Builds code that runs only while the flag is up. Tells whether that can happen at all."""
        variable, up = self._variable, self.get()
        if variable is None or up.op is ops.CONST:
            if up.attr:
                build()
            return bool(up.attr)

        def while_up() -> None:
            variable.set(1)  # Saying in each arm what the flag is there lets the builder fold it.
            build()

        builder().branch(up, while_up, lambda: variable.set(0))
        return True


class Region:
    """One iteration of a loop, or the body of a function."""

    __slots__ = ("going", "is_parallel", "live")

    def __init__(self, going: Flag | None = None, *, is_parallel: bool = False) -> None:
        self.live = Flag()
        """Whether the rest of it runs."""
        self.going = going or Flag()
        """Whether another iteration follows."""
        self.is_parallel = is_parallel


class Frame:
    def __init__(self, file: str, function: str, outside: Callable[[str], Any], namespace: Mapping[str, Any]) -> None:
        self.file, self.function = file, function
        self.outside = outside
        """Looks up a name that the function does not define; gives `MISSING` if there is none."""
        self.namespace = namespace
        self.builder, self.limits = builder(), staging().limits
        self.caller = self.builder.position
        self.names: dict[str, Any] = {}
        self.fixed: dict[str, str] = {}
        """Names that cannot be assigned, each with the reason."""
        self.regions = [Region()]
        self.returned = Merge()
        self.convert_result: Callable[[Any], Any] = lambda value: value
        self.last_static: ast.AST | None = None
        """The latest call of `ti.static` that was evaluated."""
        self._shadowed: list[tuple[str, Any, str | None]] = []
        self._marks: list[int] = []
        self._positions: dict[ast.AST, Position] = {}

    def run(self, node: ast.AST) -> Any:
        return RULES[node.__class__](self, node)

    def at(self, node: Any) -> None:
        """Instructions and errors belong to this node from now on."""
        position = self._positions.get(node)
        if position is None:
            end = node.end_col_offset if node.end_lineno == node.lineno else 0
            position = tuple.__new__(
                Position, (self.file, node.lineno, node.col_offset, end, self.function, self.caller)
            )
            self._positions[node] = position
        self.builder.position = position

    def find(self, name: str) -> Any:
        return self.names[name] if name in self.names else self.outside(name)

    def undefined(self, name: str) -> Exception:
        return TaichiNameError(
            f"`{name}` is not defined here. A variable lives only within the block that first assigns it."
            + suggestion(name, [*self.names, *self.namespace])
        )

    def bind(self, name: str, value: Any, fixed: str | None = None) -> None:
        self._shadowed.append((name, self.names.get(name, MISSING), self.fixed.pop(name, None)))
        self.names[name] = value
        if fixed:
            self.fixed[name] = fixed

    def is_own(self, name: str) -> bool:
        """Whether the innermost block has bound this name."""
        return name in self.names and any(bound == name for bound, _, _ in self._shadowed[self._marks[-1] :])

    def open_scope(self) -> None:
        self._marks.append(len(self._shadowed))

    def close_scope(self) -> None:
        mark = self._marks.pop()
        while len(self._shadowed) > mark:
            name, value, fixed = self._shadowed.pop()
            del self.names[name]
            self.fixed.pop(name, None)
            if value is not MISSING:
                self.names[name] = value
            if fixed:
                self.fixed[name] = fixed

    def run_block(self, body: Sequence[ast.stmt]) -> None:
        live = self.regions[-1].live
        lowerings = live.lowerings
        self.limits.enter_block()
        for count, statement in enumerate(body, 1):
            RULES[statement.__class__](self, statement)
            if live.lowerings != lowerings and count < len(body):
                live.guard(lambda: self.run_block(body[count:]))  # noqa: B023
                break
        self.limits.leave_block()

    def run_scope(self, body: Sequence[ast.stmt]) -> None:
        self.open_scope()
        self.run_block(body)
        self.close_scope()
