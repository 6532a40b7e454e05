"""Fields of scalars and of matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tiercel.errors import TaichiCompilationError, TaichiIndexError
from tiercel.frontend.expr import Expr
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import now, staging
from tiercel.frontend.values import assign, load
from tiercel.ir import LoopPlan, Value, builder
from tiercel.ir.types import u1
from tiercel.lang.container import Container, Exchange, MatrixElements
from tiercel.lang.elements import element, indices_of
from tiercel.lang.sparsity import FieldList, names_a_list
from tiercel.layout.cells import Cells, Index
from tiercel.layout.domains import Domain
from tiercel.layout.tree import Leaf
from tiercel.locking import cached_property, locked_property

if TYPE_CHECKING:
    from tiercel.lang.snode import SNode


class Field(Exchange, Loopable):
    """An array that kernels reach by name. Make one with `ti.field`."""

    def _leaves(self) -> Sequence[Leaf]:
        """What `place` places."""
        raise NotImplementedError

    def _described(self) -> str:
        return "a whole field: give it an index, which is `[None]` if it has no axes"

    @property
    def snode(self) -> SNode:
        """Its place in the tree."""
        from tiercel.lang.snode import SNode

        leaf = self._leaves()[0]
        return SNode(leaf.home(), leaf, self)

    def parent(self, n: int = 1) -> Any:
        return self.snode.parent(n)

    def loop_range(self) -> SNode:
        return self.snode

    def append(self, val: Any) -> Any:
        """For a field that is a single list, as are `length` and `deactivate`. `x[i]` has them for a field of lists."""
        return FieldList(self, ()).append(val)

    def length(self) -> Any:
        return FieldList(self, ()).length()

    def deactivate(self) -> None:
        FieldList(self, ()).deactivate()


class PlainField(Container, Field):
    name: str = ""

    def __init__(self, leaf: Leaf, component: Index = (), whole: PlainField | None = None) -> None:
        super().__init__(leaf, component)
        self._whole = whole
        self.name = self._name = leaf.name

    def _leaves(self) -> Sequence[Leaf]:
        return [self._leaf.part(self._component) if self._component else self._leaf]

    def _use(self) -> Cells:
        """Its cells, within the kernel that is being compiled."""
        if self._is_derivative and not (self._leaf.node or self._leaf.parts):
            raise TaichiCompilationError("this derivative has no cells: make its field with needs_grad or needs_dual")
        cells, translation = self._opened or self._open(), staging().translation
        if cells.buffers[0] not in translation.fields:
            translation.use(cells, self._whole or self)
        return cells

    def _in_kernel(self, key: Any) -> Any:
        cells = self._use()
        if cells.holds_lists and names_a_list(self, key):
            return FieldList(self, key)
        return element(cells, indices_of(key, len(cells.shape)), self._component)

    def _domain(self) -> Domain:
        return self._use().domain()

    def _companion(self, role: str) -> Any:
        if not (self.dtype.is_float and self._leaf.has_derivatives):
            return None
        if self._whole:
            made = getattr(self._whole, role).get_scalar_field(*self._component)
        else:
            made = type(self)(Leaf(self.dtype, self._element_shape, self.name and f"{self.name}.{role}"))
        made._is_derivative = True
        return made

    @locked_property
    def grad(self) -> Any:
        """The field that reverse-mode gradients go to; None for integers. It has no cells until it is placed."""
        return self._companion("grad")

    @locked_property
    def dual(self) -> Any:
        """The same for forward mode."""
        return self._companion("dual")

    def fill(self, val: Any) -> None:
        if now.staging:
            value = load(val)
            for_each(self._domain(), lambda indices: assign(self[indices], value))
        else:
            super().fill(val)


def for_each(domain: Domain, visit: Callable[[tuple[Expr, ...]], None]) -> None:
    """A loop that is parallel where a `for` statement would be."""

    def body(indices: list[Value]) -> Value:
        visit(tuple(map(Expr, indices)))
        return builder().const(u1, 1)

    domain.visit(body, None if staging().depth else LoopPlan())


class ScalarField(PlainField):
    pass


class MatrixField(PlainField, MatrixElements):
    @cached_property
    def _scalar_fields(self) -> dict[Index, ScalarField]:
        return {}

    def get_scalar_field(self, *indices: int) -> ScalarField:
        """The field of one component. It shares this field's memory, and may be placed by itself."""
        component = (*indices, 0)[: self.ndim]
        if not all(0 <= k < extent for k, extent in zip(component, self._element_shape, strict=True)):
            raise TaichiIndexError(f"elements of shape {self._element_shape} have no component {indices}")
        return self._scalar_fields.setdefault(component, ScalarField(self._leaf, component, self))

    def to_numpy(self, keep_dims: bool = False, dtype: Any = None, *, copy: bool = True) -> Any:  # type: ignore[override]
        array = super().to_numpy(dtype, keep_dims, copy=copy)
        return array[..., 0] if self.ndim == 2 and self.m == 1 and not keep_dims else array
