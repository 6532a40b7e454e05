"""What only an NVIDIA GPU has: the thread ops, and quick division and roots."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tiercel.ir import Op, Value, ops
from tiercel.ir.types import f32
from tiercel.passes import thread_ops as threads
from tiercel.passes.thread_ops import ThreadOp
from tiercel.targets.llvm.arithmetic import Arithmetic
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type

_BARRIER_NUMBER = ("i32", "0")
# A shuffle's last operand is the furthest lane that it may read.
_FIRST_LANE, _LAST_LANE = ("i32", "0"), ("i32", "31")

Operand = tuple[str, str]

# The barriers are not the `aligned` ones, which forbid a warp to reach them in parts.
INTRINSICS: dict[Op, tuple[str, Callable[..., Sequence[Operand]]]] = {
    threads.THREAD: ("read.ptx.sreg.tid.x", lambda: ()),
    threads.BLOCK: ("read.ptx.sreg.ctaid.x", lambda: ()),
    threads.BLOCK_SIZE: ("read.ptx.sreg.ntid.x", lambda: ()),
    threads.GRID_SIZE: ("read.ptx.sreg.nctaid.x", lambda: ()),
    threads.ACTIVE: ("activemask", lambda: ()),
    threads.BALLOT: ("vote.ballot.sync", lambda *args: args),
    threads.MATCH: ("match.any.sync.i32", lambda *args: args),
    threads.SHUFFLE: ("shfl.sync.idx.i32", lambda *args: (*args, _LAST_LANE)),
    threads.SHUFFLE_UP: ("shfl.sync.up.i32", lambda *args: (*args, _FIRST_LANE)),
    threads.SHUFFLE_DOWN: ("shfl.sync.down.i32", lambda *args: (*args, _LAST_LANE)),
    threads.SHUFFLE_XOR: ("shfl.sync.bfly.i32", lambda *args: (*args, _LAST_LANE)),
    threads.WARP_BARRIER: ("bar.warp.sync", lambda *args: args),
    threads.BARRIER: ("barrier.cta.sync.all", lambda: (_BARRIER_NUMBER,)),
    threads.COUNTING_BARRIER: ("barrier.cta.red.popc.all", lambda *args: (_BARRIER_NUMBER, *args)),
    threads.BLOCK_FENCE: ("membar.cta", lambda: ()),
    threads.GRID_FENCE: ("membar.gl", lambda: ()),
}


def thread_op(w: FunctionWriter, op: ThreadOp, args: Sequence[str]) -> str:
    name, arrange = INTRINSICS[op]
    operands = arrange(*zip(map(scalar_type, op.operands), args, strict=True))
    return w.call(f"@llvm.nvvm.{name}", "void" if op.result is None else scalar_type(op.result), *operands)


class QuickArithmetic(Arithmetic):
    """Fast math. In `f32`, quotients and roots are within two units in the last place, over the whole range."""

    def __init__(self, writer: FunctionWriter) -> None:
        super().__init__(writer, 1, fast_math=True)
        self.radicands: dict[str, str] = {}

    def instruction(self, inst: Value, args: list[str]) -> str:
        if inst.type is f32 and inst.attr != ops.EXACT:
            if inst.op is ops.SQRT:
                root = self.quickly("sqrt.approx.ftz.f", *args)
                self.radicands[root] = args[0]
                return root
            if inst.op is ops.DIV and args[1] in self.radicands:
                return self.apply(ops.MUL, f32, args[0], self.quickly("rsqrt.approx.ftz.f", self.radicands[args[1]]))
            if inst.op is ops.DIV and inst.args[1].op is not ops.CONST:
                return self.quickly("div.full.ftz", *args)
        return super().instruction(inst, args)

    def quickly(self, name: str, *args: str) -> str:
        return self.w.pure(self.w.call_text(f"@llvm.nvvm.{name}", "float", [("float", x) for x in args]), *args)
