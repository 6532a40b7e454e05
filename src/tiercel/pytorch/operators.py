"""Wraps a kernel as a PyTorch operator with autograd.

All kernels go through one pair of registered operators, which take the number of the kernel. They change no tensor
that they are given, so `torch.compile` can treat them as any pure function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiercel.ad.memory import Originals, Shadows
from tiercel.ad.recording import Recording
from tiercel.ad.tape import taped
from tiercel.ad.taped import Options, TapedKernel
from tiercel.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from tiercel.extras import require
from tiercel.ir import Space
from tiercel.lang.kernel import BoundKernel, Kernel
from tiercel.targets.device import Storage

torch = require("torch", "torch")

_OPTIONS = Options(repeatable=True)  # The backward pass may have to run the kernel again.


class _Array(np.ndarray[Any, Any]):
    """A tensor's memory, with a gradient that torch knows nothing of."""

    grad: Any = None


def _array(tensor: Any, gradient: Any = None) -> _Array:
    if tensor.device.type != "cpu":
        raise TaichiRuntimeTypeError(f"a tensor is on {tensor.device}, but the kernel runs on the CPU: use .cpu()")
    array: _Array = tensor.detach().contiguous().numpy().view(_Array)
    array.grad = None if gradient is None else gradient.numpy()
    return array


def _copy(tensor: Any) -> Any:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


@dataclass
class _Operator:
    kernel: Kernel
    names: list[str]
    """Of the arguments that a call gives."""
    outputs: list[str]
    fixed: dict[str, Any]

    def output_places(self, kinds: str) -> list[int]:
        """Where the outputs stand among the tensors."""
        return [kinds[: self.names.index(name)].count("t") for name in self.outputs]

    def resolve(self, kinds: str, *groups: Sequence[Any]) -> tuple[TapedKernel, list[Any], list[Storage]]:
        remaining = dict(zip("tif", map(iter, groups), strict=True))
        given = {name: next(remaining[kind]) for name, kind in zip(self.names, kinds, strict=True)}
        launcher = self.kernel.launcher
        kernel, found, call = taped(launcher, launcher.definition.bind((), given | self.fixed), _OPTIONS)
        if any(memory.space is Space.FIELD for memory in kernel.kernel.memories):
            raise TaichiRuntimeError(f"`{found.name}` uses a field, which torch cannot follow: pass it as a tensor")
        for k in found.written:
            if (name := found.arrays[k].name) not in self.outputs:
                raise TaichiRuntimeError(f"`{found.name}` writes to `{name}`: list it in the operator's `outputs`")
        return kernel, *found.operands(call)


_operators: list[_Operator] = []


def _forward(number: int, kinds: str, tensors: list[Any], ints: list[int], floats: list[float]) -> list[Any]:
    """The outputs, and then the seed."""
    places = _operators[number].output_places(kinds)
    tensors = [_copy(tensor) if k in places else tensor for k, tensor in enumerate(tensors)]
    kernel, args, memories = _operators[number].resolve(kinds, list(map(_array, tensors)), ints, floats)
    seed = kernel.device.next_seed() if kernel.draws else 0
    kernel.variant().forward([*args, seed, True], memories, Shadows())
    return [*(tensors[k] for k in places), torch.from_numpy(np.array(seed, np.uint64).view(np.int64))]


def _backward(
    number: int,
    kinds: str,
    tensors: list[Any],
    ints: list[int],
    floats: list[float],
    results: list[Any],
    adjoints: list[Any],
    wanted: list[int],
) -> list[Any]:
    """The gradients of the wanted tensors."""
    places = _operators[number].output_places(kinds)
    gradients = {k: _copy(x) for k, x in zip(places, adjoints, strict=True) if x.is_floating_point()}
    gradients |= {k: tensors[k].new_zeros(tensors[k].shape) for k in wanted if k not in gradients}

    def resolve(outputs: Sequence[Any]) -> tuple[TapedKernel, list[Any], list[Storage]]:
        replaced = dict(zip(places, outputs, strict=True))
        arrays = [_array(replaced.get(k, tensor), gradients.get(k)) for k, tensor in enumerate(tensors)]
        kernel, args, memories = _operators[number].resolve(kinds, arrays, ints, floats)
        return kernel, [*args, results[-1].item() % 2**64, False], memories

    kernel, args, memories = resolve(results[:-1])
    plan = kernel.plan(args, memories)
    if plan.schedule.logged or plan.schedule.before:  # It overwrote what its gradient needs.
        recording = Recording(_OPTIONS, Shadows())
        recording.launch(*resolve([_copy(tensors[k]) for k in places]))
        recording.backward(Originals())
    else:
        plan.variant.backward(args, memories, Shadows())
    return [gradients[k] for k in wanted]


_INPUTS = "int number, str kinds, Tensor[] tensors, SymInt[] ints, float[] floats"
_forward_op = torch.library.custom_op("tiercel::kernel", _forward, mutates_args=(), schema=f"({_INPUTS}) -> Tensor[]")
_backward_op = torch.library.custom_op(
    "tiercel::kernel_backward",
    _backward,
    mutates_args=(),
    schema=f"({_INPUTS}, Tensor[] results, Tensor[] adjoints, int[] wanted) -> Tensor[]",
)


def _shaped_like(tensors: Sequence[Any], places: Sequence[int]) -> list[Any]:
    return [tensors[k].new_empty(tensors[k].shape) for k in places]


def _fake_forward(number: int, kinds: str, tensors: list[Any], *_: Any) -> list[Any]:
    seed = torch.empty((), dtype=torch.int64, device="cpu")
    return [*_shaped_like(tensors, _operators[number].output_places(kinds)), seed]


def _remember(ctx: Any, inputs: Any, output: list[Any]) -> None:
    ctx.number, ctx.kinds, tensors, ctx.ints, ctx.floats = inputs
    ctx.wanted = [k for k, tensor in enumerate(tensors) if tensor.requires_grad]
    ctx.save_for_backward(*tensors, *output)


def _differentiate(ctx: Any, adjoints: list[Any]) -> tuple[Any, ...]:
    saved, count = list(ctx.saved_tensors), ctx.kinds.count("t")
    tensors, results = saved[:count], saved[count:]
    adjoints = [torch.zeros_like(y) if x is None else x for x, y in zip(adjoints[:-1], results, strict=False)]
    gradients = _backward_op(ctx.number, ctx.kinds, tensors, ctx.ints, ctx.floats, results, adjoints, ctx.wanted)
    by_place = dict(zip(ctx.wanted, gradients, strict=True))
    # torch takes an empty list for a list of tensors, and wants one back.
    return None, None, [by_place.get(k) for k in range(count)], *(None if x else [] for x in (ctx.ints, ctx.floats))


_forward_op.register_fake(_fake_forward)
_backward_op.register_fake(lambda *inputs: _shaped_like(inputs[2], inputs[-1]))
_forward_op.register_autograd(_differentiate, setup_context=_remember)


def operator(kernel: Any, outputs: str | Sequence[str], **fixed: Any) -> Callable[..., Any]:
    """A differentiable PyTorch function that takes the kernel's arguments: tensors, ints and floats.

    `outputs` names the arrays that the kernel writes. The kernel works on copies of those, and the function returns
    them: one tensor for one name, or a tuple for a list of names. `fixed` gives other arguments, such as templates.
    """
    bound: tuple[Any, ...] = ()
    if isinstance(kernel, BoundKernel):
        kernel, bound = kernel.func, kernel.args
    if not isinstance(kernel, Kernel):
        raise TypeError(f"operator() takes a ti.kernel, not {kernel!r}")
    header = kernel.definition.body.header
    fixed = dict(zip(header.names, bound, strict=False)) | fixed
    names, title = [name for name in header.names if name not in fixed], header.name
    single = isinstance(outputs, str)
    written = [outputs] if isinstance(outputs, str) else list(outputs)
    if not written or len(set(written)) < len(written) or not set(written) <= set(names):
        raise ValueError(f"`outputs` must name some of the arguments of `{title}`, each once: {', '.join(names)}")
    _operators.append(_Operator(kernel, names, written, fixed))
    number = len(_operators) - 1

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) != len(names) or any(name not in kwargs for name in names[len(args) :]):
            raise TypeError(f"the operator of `{title}` takes the arguments {', '.join(names)}")
        groups: dict[str, list[Any]] = {"t": [], "i": [], "f": []}
        kinds = ""
        for name, value in zip(names, [*args, *(kwargs[name] for name in names[len(args) :])], strict=True):
            kind = "t" if torch.is_tensor(value) else "i" if isinstance(value, int | torch.SymInt) else "f"
            if kind != "t" and (name in written or not isinstance(value, (int, float, torch.SymInt, torch.SymFloat))):
                raise TypeError(f"`{name}` must be a tensor, or a number if it is no output. Give others to operator()")
            if kind == "t" and torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
                raise TaichiRuntimeError(
                    f"the operator of `{title}` cannot pass on the tangent of `{name}`: use torch's reverse mode, "
                    "or call the kernel under ti.ad.FwdMode"
                )
            groups[kind].append(value)
            kinds += kind
        results = _forward_op(number, kinds, groups["t"], groups["i"], groups["f"])
        return results[0] if single else tuple(results[:-1])

    return call
