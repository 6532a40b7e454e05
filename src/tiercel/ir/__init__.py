"""The intermediate representation: typed SSA with structured control flow."""

from tiercel.ir import ops
from tiercel.ir.builder import Builder, builder
from tiercel.ir.nodes import Block, Buffer, Function, Kernel, LoopPlan, Memory, Op, Position, Site, Space, Value
from tiercel.ir.types import DataType
from tiercel.ir.variables import Variable

__all__ = [
    "Block",
    "Buffer",
    "Builder",
    "DataType",
    "Function",
    "Kernel",
    "LoopPlan",
    "Memory",
    "Op",
    "Position",
    "Site",
    "Space",
    "Value",
    "Variable",
    "builder",
    "ops",
]
