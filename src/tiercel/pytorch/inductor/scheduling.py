"""What Inductor's scheduler asks of a back end: which nodes may be fused, and a kernel for each fused group."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import sympy
from torch._inductor import config, ir, metrics
from torch._inductor.codegen.common import BackendFeature, KernelArgs
from torch._inductor.scheduler import BaseScheduling
from torch._inductor.utils import get_fused_kernel_name
from torch._inductor.virtualized import V
from torch.utils._ordered_set import OrderedSet

from tiercel.ir import Builder, Kernel
from tiercel.ir.text import show
from tiercel.pytorch.inductor import launching
from tiercel.pytorch.inductor.arrangement import CPU, GPU
from tiercel.pytorch.inductor.axes import Axes, product
from tiercel.pytorch.inductor.evaluation import Evaluator
from tiercel.pytorch.inductor.loops import Loops
from tiercel.pytorch.inductor.nests import Tensor
from tiercel.pytorch.inductor.signature import Signature
from tiercel.pytorch.inductor.splitting import Splitter
from tiercel.pytorch.inductor.terms import Expr, Terms
from tiercel.pytorch.inductor.tracing import Tracer, loop_body

_FEATURES = ("INPLACE_BUFFERS", "SCAN", "TUPLE_REDUCTION", "REDUCE_TO_SINGLE_ELEMENT", "PREFER_STORE_LOOP_ORDER")
_LONGEST_NAME = 80


def _scans(node: Any) -> bool:
    return isinstance(node.node.data, ir.Scan)


def _box(nodes: Sequence[Any]) -> tuple[Expr, Expr]:
    """The outer and inner counts of iterations: those of a reduction, if there is one."""
    outer, inner = max(nodes, key=lambda node: node.is_reduction()).group[1]
    return outer, inner


class Scheduling(BaseScheduling):  # type: ignore[misc]
    def get_backend_features(self, device: Any) -> Any:
        return OrderedSet(BackendFeature[name] for name in _FEATURES)

    def group_fn(self, sizes: Sequence[Sequence[Expr]]) -> tuple[Expr, ...]:
        return tuple(map(product, sizes))

    def can_fuse_vertical(self, first: Any, second: Any) -> bool:
        nodes = [*first.get_nodes(), *second.get_nodes()]
        reductions = [node for node in nodes if node.is_reduction()]
        outer, inner = _box(nodes)
        scans = {_scans(node) for node in reductions}
        boxes = [(product([outer, inner]), 1)] + [(outer, 1)] * (True not in scans)
        if len(scans) > 1 or any(x.group[1] not in ([(outer, inner)] if x.is_reduction() else boxes) for x in nodes):
            return False
        if reductions and any(isinstance(node.node.data, ir.Scatter) for node in nodes):
            return False
        return Axes(outer, inner, [node._body for node in nodes], cuts_inner=True not in scans).fit_together

    can_fuse_horizontal = can_fuse_vertical

    def codegen_node(self, group: Any) -> None:
        nodes, device = group.get_nodes(), group.get_device()
        hardware = GPU if launching.is_gpu(device) else CPU
        storage = _Storage(self.scheduler, nodes, device)
        bodies, terms = {node: loop_body(node) for node in nodes}, Terms()
        axes = Axes(*_box(nodes), list(bodies.values()), cuts_inner=not any(map(_scans, nodes)))
        fused = Tracer(terms, axes, storage.tensor_of).trace(bodies)
        kernel = Kernel("fused", fast_math=False)
        with Builder(kernel) as b:
            signature = Signature(b, storage.tensors)
            for nest in Splitter(terms, storage.tensors, hardware).split(fused):
                Loops(Evaluator(signature), nest, hardware).build()
        metrics.generated_kernel_count += 1
        _call(_define(kernel, nodes, device), signature, device)
        self.free_buffers_in_scheduler()

    def flush(self) -> None:
        """Each kernel is written at once."""

    def codegen_sync(self) -> None:
        V.graph.wrapper_code.writeline(V.graph.device_ops.synchronize())


class _Storage:
    """Allocates what a group's nodes make, unless nothing else reads it or it can take the place of an operand."""

    def __init__(self, scheduler: Any, nodes: Sequence[Any], device: Any) -> None:
        self.scheduler, self.device = scheduler, device
        self.tensors: dict[str, Tensor] = {}
        self.made = {name for node in nodes for name in node.get_buffer_names()}
        fused = OrderedSet(node.get_name() for node in nodes)
        for node in nodes:
            for name in node.get_buffer_names():
                if scheduler.can_buffer_be_removed_through_fusion(name, fused):
                    V.graph.removed_buffers.add(name)
        reuse = SimpleNamespace(args=KernelArgs(), inplace_update_buffers={})
        with V.set_kernel_handler(reuse):
            for node in nodes:
                node.decide_inplace_update()
                node.mark_run()
        self.successors = {old: new for new, old in reuse.inplace_update_buffers.items()}

    def tensor_of(self, name: str) -> str | None:
        if name in V.graph.removed_buffers:
            return None
        name = str(self.scheduler.mutation_real_name.get(name, name))
        while name in self.successors:
            name = self.successors[name]
        buffer = V.graph.try_get_buffer(name)
        as_number = buffer is not None and buffer.get_device().type != self.device.type
        self.tensors[name] = Tensor(V.graph.get_dtype(name), disposable=name in self.made, as_number=as_number)
        return name


def _define(kernel: Kernel, nodes: Sequence[Any], device: Any) -> str:
    """Puts the IR into the module's source, which is all that Inductor's caches keep. Gives the kernel's name."""
    wrapper = V.graph.wrapper_code
    failures = ", ".join(f"tiercel_failures.{site.render!r}" for site in kernel.sites)
    arguments = f"{str(device)!r}, [{failures}], '''\n{show(kernel)}'''"
    if arguments not in wrapper.src_to_kernel:
        words = get_fused_kernel_name(nodes, config.triton.descriptive_names or "original_aten")
        name = wrapper.src_to_kernel[arguments] = f"tiercel_{words[:_LONGEST_NAME]}_{wrapper.next_kernel_suffix()}"
        imports = f"from {launching.__package__} import failures as tiercel_failures, launching as tiercel_launching"
        wrapper.define_kernel(name, f"tiercel_launching.load({name!r}, {arguments})", imports, gpu=False)
    return str(wrapper.src_to_kernel[arguments])


def _call(name: str, signature: Signature, device: Any) -> None:
    wrapper = V.graph.wrapper_code
    temporaries = {x: tensor for x, tensor in signature.tensors.items() if tensor.temporary is not None}
    for x, tensor in temporaries.items():
        wrapper.writeline(wrapper.make_allocation(x, device, tensor.dtype, [tensor.temporary], [sympy.Integer(1)]))
    scalars = [f"{x}.item()" if isinstance(x, str) else wrapper.codegen_python_sizevar(x) for x in signature.scalars]
    wrapper.writeline(wrapper.wrap_kernel_call(name, [*scalars, *(f"{x}.data_ptr()" for x in signature.memories)]))
    if temporaries:
        wrapper.writeline(f"del {', '.join(temporaries)}")
