"""Checks the IR's invariants.

- A value is defined once, and used only after its definition, in that block or one nested in it.
- Operand and result types fit the op; blocks take and yield what their instruction needs.
- A buffer is local and declared in an enclosing block, or lies in one of the kernel's memories.
- A parallel loop stands in the kernel's body, and in no other parallel loop unless it keeps to one thread.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.errors import InternalError
from tiercel.ir import ops
from tiercel.ir.nodes import Block, Buffer, Kernel, Space, Value
from tiercel.ir.scopes import first_stray
from tiercel.ir.types import DataType, i32, i64, u1


def verify(kernel: Kernel) -> None:
    """Raises `InternalError` at the first broken invariant."""
    stray = first_stray(kernel)
    _require(stray is None, stray, "is, or uses, something that is not in scope")
    verifier = _Verifier(kernel)
    verifier.block(kernel.body, [], None, may_fork=True)
    for function in kernel.functions.values():
        verifier.block(function.body, _types(function.body.params), function.result_types, may_fork=False)


def _types(values: Sequence[Value]) -> list[DataType]:
    return [value.type for value in values]


def _require(holds: bool, subject: object, complaint: str) -> None:
    if not holds:
        raise InternalError(f"invalid IR: {subject} {complaint}")


class _Verifier:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.seen: set[Value] = set()

    def uses(self, user: object, values: Sequence[Value]) -> None:
        for value in values:
            _require(value.type is not None, user, f"uses {value}, which has no value")

    def block(
        self, block: Block, takes: Sequence[DataType], yields: Sequence[DataType] | None, *, may_fork: bool
    ) -> None:
        _require(_types(block.params) == list(takes), "a block", f"must take {takes}")
        for inst in block.body:
            _require(inst not in self.seen, inst, "stands in two places")
            self.seen.add(inst)
            self.uses(inst, inst.args)
            self.instruction(inst, may_fork)
        self.uses("a yield", block.yields)
        _require(yields is None or _types(block.yields) == list(yields), "a block", f"must yield {yields}")

    def instruction(self, inst: Value, may_fork: bool) -> None:
        op, args, results = inst.op, _types(inst.args), _types(inst.results)
        block_count = {ops.IF: 2, ops.FOR: 1, ops.WHILE: 1, ops.PARALLEL: 1}.get(op, 0)
        _require(len(inst.blocks) == block_count, inst, f"must have {block_count} blocks")
        if op.pure:
            try:
                _require(ops.result_type(op, inst.args, inst.attr) is inst.type, inst, "has the wrong type")
            except TypeError as error:
                _require(False, inst, str(error))
        elif op in ops.ACCESSES:
            self.access(inst)
        elif op is ops.CHECK or op is ops.PRINT:
            _require(op is ops.PRINT or args[:1] == [u1], inst, "needs a u1 condition")
            _require(inst.attr in range(len(self.kernel.sites)), inst, "names no site")
        elif op is ops.CALL:
            _require(inst.attr in self.kernel.functions.values(), inst, "calls no function of this kernel")
            fits = args == _types(inst.attr.body.params) and results == list(inst.attr.result_types)
            _require(fits, inst, "does not fit its function")
        elif op is ops.IF:
            _require(args == [u1], inst, "needs a u1 condition")
            for block in inst.blocks:
                self.block(block, [], results, may_fork=may_fork)
        elif op is ops.FOR:
            _require(args in ([i32, i32, *results], [i64, i64, *results]), inst, "has the wrong operands")
            self.block(inst.blocks[0], args[1:], [u1, *results], may_fork=may_fork)
        elif op is ops.WHILE:
            _require(args == [u1, *results], inst, "has the wrong operands")
            self.block(inst.blocks[0], results, [u1, *results], may_fork=may_fork)
        elif op is ops.PARALLEL:
            _require(may_fork or inst.attr.threads == 1, inst, "stands in a function or another parallel loop")
            _require(bool(args) and args[::2] == args[1::2] and set(args) <= {i32, i64}, inst, "has the wrong bounds")
            _require(len(results) == len(inst.attr.reductions), inst, "needs one result for each reduction")
            self.block(inst.blocks[0], args[::2], results, may_fork=False)

    def access(self, inst: Value) -> None:
        buffer: Buffer = inst.attr
        if buffer.memory.space not in (Space.LOCAL, Space.WORKSPACE):
            _require(buffer.memory in self.kernel.memories, inst, "uses memory that the kernel is not given")
        types = _types(inst.args)
        rank = len(buffer.shape)
        _require(len(types) >= rank and set(types[:rank]) <= {i32, i64}, inst, "needs an i32 or i64 index an axis")
        values = {ops.LOAD: 0, ops.COMPARE_EXCHANGE: 2}.get(inst.op, 1)
        _require(types[rank:] == [buffer.type] * values, inst, "has the wrong operands")
        _require(inst.type is (None if inst.op is ops.STORE else buffer.type), inst, "has the wrong type")
