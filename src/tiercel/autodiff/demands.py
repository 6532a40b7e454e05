"""Works out what the reverse of each block must compute again.

The reverse of a block first replays the part of it whose values the derivatives need, and then goes through it
backwards. Nothing is handed from one block to another but the state that a serial loop carries, and of that only
what the replay needs. So an instruction is copied at most twice for each block around it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tiercel.autodiff import rules
from tiercel.autodiff.activity import Activity
from tiercel.autodiff.outline import Node, carried, closure, is_local, is_serial_loop
from tiercel.ir import Block, Buffer, Value, ops


@dataclass
class Region:
    replayed: dict[Node, None]
    restored: set[Buffer]
    """Local buffers whose changes the way back must undo, because a block or an earlier iteration reads them."""
    outer: list[Node]
    """What it needs from the blocks around it."""
    state: list[Node] = field(default_factory=list)
    """Of a serial loop: the parameters and local buffers through which the replay depends on earlier iterations."""
    advancing: dict[Node, None] = field(default_factory=dict)
    """What takes the state from one iteration to the next."""


def step_of(param: Value, following: Value) -> Value | None:
    """The constant by which each iteration changes an integer, if there is one."""
    counts = following.op is ops.ADD and following.args[0] is param and following.args[1].op is ops.CONST
    return following.args[1] if counts and param.type.is_integer else None


def may_leave_early(loop: Value) -> bool:
    again = loop.blocks[0].yields[0]
    return loop.op is ops.WHILE or again.op is not ops.CONST or not again.attr


def trip_counter(loop: Value) -> Value | None:
    """The result of a loop that tells how often it ran."""
    type = loop.args[0].type if loop.op is ops.FOR else None
    for initial, param, following, result in carried(loop):
        step = step_of(param, following)
        from_zero = initial.op is ops.CONST and initial.attr == 0
        if step is not None and step.attr == 1 and from_zero and param.type.name == (type.name if type else "i32"):
            return result
    return None


class Demands:
    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.outline = outline = activity.outline
        working = [x for x in activity.active if isinstance(x, Value)]
        working += filter(activity.touches_derivative, outline.accesses)
        self.live = closure(working, outline.entrances)
        """The instructions that the reverse has work for, and those that hold them."""
        self._regions: dict[Block, Region] = {}

    def needed(self) -> dict[Node, None]:
        """Everything that some replay computes."""
        return self.outline.support(value for inst in self.live for value in self._uses(inst))

    def unrepeatable(self, needed: Iterable[Node]) -> list[Value]:
        """Those of the needed instructions that would not give the same value if they were run again."""
        found = []
        used = {source for node in needed if isinstance(node, Value) for source in self.outline.inputs(node)}
        used.update(value for inst in self.live for value in self._uses(inst))
        used.update(value for function in self.outline.calls for value in function.body.yields)
        for node in needed:
            if not isinstance(node, Value) or node.op.pure or node.type is None or node not in used:
                continue
            if node.op in ops.ACCESSES and is_local(node.attr):
                if self._races(node):
                    found.append(node)
            elif node.op is not ops.LOAD:
                found.append(node)
        return found

    def _races(self, access: Value) -> bool:
        outline, buffer = self.outline, access.attr
        loops = [x.blocks[0] for x in outline.holders(access) if isinstance(x, Value) and x.op is ops.PARALLEL]
        shared = [body for body in loops if not outline.within(buffer, body)]
        return any(outline.within(write, body) for body in shared for write in outline.writes[buffer])

    def _uses(self, inst: Value) -> Iterable[Value]:
        """The values that the reverse of one instruction looks up, apart from those that its blocks do."""
        op = inst.op
        if op is ops.PARAM or op is ops.RESULT:
            return ()
        if op.pure:
            operands = [k for k in rules.sensitive_operands(inst) if inst.args[k] in self.activity.active]
            return [value for k in operands for value in rules.needs(inst, k)]
        if op in ops.ACCESSES:
            return ops.indices(inst)
        if not is_serial_loop(inst):
            return inst.args
        limits = inst.args[:2] if op is ops.FOR else ()
        counter = trip_counter(inst) if may_leave_early(inst) else None
        return limits if counter is None else (*limits, counter)

    def region(self, block: Block, owner: Value | None = None) -> Region:
        if block not in self._regions:
            self._regions[block] = self._plan(block, owner)
        return self._regions[block]

    def _plan(self, block: Block, owner: Value | None) -> Region:
        outline = self.outline
        live = [inst for inst in block.body if inst in self.live]
        nested = [node for inst in live for each in inst.blocks for node in self.region(each, inst).outer]
        replayed = outline.slice(block, [*nested, *(value for inst in live for value in self._uses(inst))])
        outer = self._outside(block, replayed)
        region = Region(replayed, {node for node in (*nested, *outer) if isinstance(node, Buffer)}, outer)
        if owner is not None and is_serial_loop(owner):
            self._plan_state(owner, region)
        return region

    def _outside(self, block: Block, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node in self.outline.number and not self.outline.within(node, block)]

    def _plan_state(self, loop: Value, region: Region) -> None:
        outline, block = self.outline, loop.blocks[0]
        following: dict[Node, Node] = {
            param: value for _, param, value, _ in carried(loop) if step_of(param, value) is None
        }
        for buffer, writes in outline.writes.items():
            shared = is_local(buffer) and not outline.within(buffer, block)
            if shared and any(outline.within(write, block) for write in writes):
                following[buffer] = buffer
        while fresh := [x for x in following if x in region.replayed or x in region.advancing]:
            region.state += fresh
            region.advancing |= outline.slice(block, [following.pop(node) for node in fresh])
        wanted = region.replayed | region.advancing
        region.outer = self._outside(block, [*wanted, *(x for x, param, _, _ in carried(loop) if param in wanted)])
