"""How to get from a call in Python to a compiled kernel without running any Python.

A route is a pattern for the call's positional arguments. It only ever speeds up a call that the ordinary path
would treat in the same way: whatever matches no route, keywords included, goes to the fallback.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tiercel.ir import Buffer, Memory, Value

if TYPE_CHECKING:
    from tiercel.targets.device import Executable, Storage


@dataclass
class Same:
    """This very object. The route does not keep it alive, and must be removed before it dies."""

    target: object


@dataclass
class Equal:
    """An object of the same class as this immutable one, and equal to it."""

    value: object


@dataclass
class Scalar:
    """A Python int or bool within the range of a kernel argument's type, or a float if that is a float type."""

    arg: Value


@dataclass
class Array:
    """A C-contiguous NumPy array of the buffer's type and rank, which becomes the buffer's memory.

    Extents and strides that are numbers must be equal; those that are kernel arguments are filled in. An array that
    is `written` must be writeable, and overlap no other unless the kernel was compiled for that.
    """

    buffer: Buffer
    written: bool


@dataclass
class Address:
    """A Python int, which is where a memory starts. The caller answers for what lies there."""

    memory: Memory


@dataclass
class Instance:
    """An object of exactly this class, whose attributes match."""

    cls: type
    attributes: Mapping[str, Pattern]


@dataclass
class Items:
    """A list or tuple whose items match."""

    items: Sequence[Pattern]


Pattern = Same | Equal | Scalar | Array | Address | Instance | Items


@dataclass
class Route:
    executable: Executable
    patterns: Sequence[Pattern]
    """One a positional argument. Together they give every kernel argument, and every memory not in `fixed`."""
    fixed: Mapping[Memory, Storage]
    """Not kept alive by the route, which must be removed before any of them dies."""
    finish: Callable[[tuple[Any, ...]], Any] | None = None
    """The kernel's results to the call's value. Without it, that is None, or the one result as an int or a float."""


class Dispatcher(ABC):
    call: Callable[..., Any]
    """Takes the first route that matches, or else calls the fallback. Keep the dispatcher alive while it is used."""

    @abstractmethod
    def add(self, route: Route) -> Callable[[], None]:
        """Gives a function that removes the route again; it holds nothing alive, and may be called at any time.

        The route and its `Same` targets and `fixed` storage are not referenced after this call.
        """
