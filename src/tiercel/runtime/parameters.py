"""What a kind of kernel argument must do, and the objects that it does it with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from tiercel.config import Config
from tiercel.ir import Buffer, DataType, Kernel, Memory, Value, builder
from tiercel.layout.allocation import Allocation
from tiercel.layout.cells import Cells
from tiercel.targets.device import Executable, Storage
from tiercel.targets.routes import Array, Pattern


class Call:
    """The arguments of one launch, taken apart."""

    __slots__ = ("arrays", "numbers", "sources")

    def __init__(self) -> None:
        self.numbers: list[Any] = []
        self.arrays: list[Storage] = []
        self.sources: list[Any] = []
        """For each array, the object that the user passed."""


@dataclass
class Translation:
    """A kernel's IR, and where its launches get what it needs. A transformation may change any of it."""

    kernel: Kernel
    config: Config
    large_arrays: bool = False
    """Whether to allow for arrays of 2 GiB and more, whatever the size of those given."""
    arrays: list[Buffer] = field(default_factory=list)
    """One for each of `Call.arrays`."""
    fields: dict[Buffer, Any] = field(default_factory=dict)
    """The field that each buffer of a field belongs to."""
    allocations: dict[Memory, Allocation] = field(default_factory=dict)
    suppliers: dict[Memory, Callable[[Call], Storage]] = field(default_factory=dict)
    """Further memories, worked out from the arguments at each launch."""
    companions: dict[tuple[Buffer, str], Buffer] = field(default_factory=dict)
    """The supplied buffers that go with array arguments, such as their gradients."""
    numbers: list[Any] = field(default_factory=list)
    """The values of the kernel arguments that follow the user's."""
    anchors: list[object] = field(default_factory=list)
    """Objects that the key names by their identity. The compiled kernel goes when one of them does."""
    finish: Callable[[Any], Any] | None = None
    """The kernel's results to the call's value, unless that is None or the one result."""
    compile: Callable[[Kernel], Executable] | None = None
    """Stands in for the device's, where the kernel's fields need more than one plain launch."""

    def use(self, cells: Cells, owner: object) -> None:
        """Makes a field's memory available to the kernel."""
        for allocation in cells.allocations:
            self.reach(allocation)
        for buffer in cells.buffers:
            self.fields[buffer] = owner

    def reach(self, allocation: Allocation) -> None:
        if allocation.memory not in self.allocations:
            allocation.storage  # noqa: B018  Raises if it was freed.
            self.allocations[allocation.memory] = allocation
            self.kernel.memories.append(allocation.memory)

    def supply(self, memory: Memory, supplier: Callable[[Call], Storage]) -> None:
        self.suppliers[memory] = supplier
        self.kernel.memories.append(memory)

    def number(self, type: DataType, number: Any) -> Value:
        """A value that is the same at every launch, but must stay out of the machine code."""
        self.numbers.append(number)
        return builder().arg(type)


@dataclass
class Slots:
    """The kernel's arguments and arrays, in the order in which they were declared."""

    numbers: Iterator[Value]
    arrays: Iterator[Array]


class Inexpressible(Exception):
    """No pattern describes this argument, so its launches stay on the ordinary path."""


class Parameter(ABC):
    """A kind of kernel argument. Defining a subclass registers it.

    The three methods must meet the numbers and arrays within a value in the same order.
    """

    kinds: ClassVar[list[type[Parameter]]] = []

    def __init_subclass__(cls) -> None:
        Parameter.kinds.append(cls)

    def __init__(self, name: str, annotation: Any) -> None:
        self.name = name
        self.annotation = annotation

    @staticmethod
    def kind_of(annotation: Any) -> type[Parameter] | None:
        return next((kind for kind in Parameter.kinds if kind.accepts(annotation)), None)

    @staticmethod
    @abstractmethod
    def accepts(annotation: Any) -> bool: ...

    @abstractmethod
    def take(self, value: Any, call: Call) -> Hashable:
        """At each launch: checks the value and adds it to `call`. Values with equal results share one compilation."""

    @abstractmethod
    def declare(self, value: Any, translation: Translation) -> Any:
        """At each compilation: makes the IR's arguments, and gives what the kernel's body sees."""

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        """Describes the values that `take` treats like this one."""
        raise Inexpressible
