"""Compares `torch.compile(backend="tiercel")` with eager PyTorch on the samples of the installed PyTorch's OpInfo list.

    python scripts/compare_opinfo.py                       # every operator, in f32, with gradients
    python scripts/compare_opinfo.py --dtype int32 add sum

It needs `pip install expecttest`. The exit status is 1 if a result differs. An operator that matches but calls ATen is
listed, and not counted.
"""

import argparse
import collections
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves, tree_map_only

import tiercel as ti

CLASSES = {UnaryUfuncInfo: "pointwise", BinaryUfuncInfo: "pointwise", ReductionOpInfo: "reduction"}
NAMES = {
    "pointwise": "addcdiv addcmul clamp lerp masked_fill where gelu hardswish leaky_relu glu logsigmoid",
    "reduction": """aminmax logsumexp log_softmax softmax std_mean var_mean max min layer_norm group_norm rms_norm
        normalize mse_loss cross_entropy nll_loss cosine_similarity batch_norm""",
    "scan": "cumsum cumprod cummax cummin logcumsumexp",
    "indexing": """gather scatter scatter_add index_add index_select index_put embedding take_along_dim cat stack flip
        roll tril repeat constant_pad_nd pad diagonal unfold slice_scatter avg_pool2d max_pool2d interpolate
        pixel_shuffle""",
}
FAMILIES = {name: family for family, names in NAMES.items() for name in names.split()}
# Random, or made from CUDA source, or with results of no type that a kernel has.
LEFT_OUT = ("jiterator", "nn.functional.rrelu", "cfloat", "cdouble", "chalf", "complex", "polar")
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4, torch.float64: 1e-7}
LARGEST_SAMPLE = 100_000


def family_of(info):
    by_class = (family for cls, family in CLASSES.items() if isinstance(info, cls))
    return None if info.name.startswith(LEFT_OUT) else next(by_class, FAMILIES.get(info.name.split("functional.")[-1]))


def full_name(info):
    return ".".join(filter(None, [info.name, info.variant_test_name]))


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def samples_of(info, dtype, count):
    """Spread evenly over the list, which goes from the plainest to the oddest."""
    with_gradients = dtype.is_floating_point and dtype in info.supported_backward_dtypes("cpu")
    samples = [(x.input, x.args, x.kwargs) for x in info.sample_inputs("cpu", dtype, requires_grad=with_gradients)]
    samples = [x for x in samples if all(tensor.numel() <= LARGEST_SAMPLE for tensor in tensors_in(x))]
    return samples if len(samples) <= count else [samples[k * (len(samples) - 1) // (count - 1)] for k in range(count)]


def with_gradients(function, samples):
    samples = tree_map_only(torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), samples)
    results = tensors_in(function(samples))
    outputs, inputs = ([x for x in tensors_in(tree) if x.requires_grad] for tree in (results, samples))
    torch.manual_seed(0)
    weights = [torch.rand(x.shape).to(x.dtype) for x in outputs]
    return results, torch.autograd.grad(outputs, inputs, weights, materialize_grads=True) if outputs else ()


def compare(info, dtype=torch.float32, count=4, *, dynamic=False):
    """Raises if anything differs. Gives the operators left to ATen."""
    operator, samples = info.op, samples_of(info, dtype, count)

    def function(samples):
        return [operator(first, *args, **keywords) for first, args, keywords in samples]

    expected = with_gradients(function, samples)
    torch._dynamo.reset()
    with ti.pytorch.fallbacks() as found:
        compiled = torch.compile(function, backend=ti.pytorch.backend, fullgraph=True, dynamic=dynamic)
        results = with_gradients(compiled, samples)
    tolerance = TOLERANCES.get(dtype, TOLERANCES[torch.float32])
    torch.testing.assert_close(results, expected, rtol=tolerance, atol=tolerance / 10, equal_nan=True)
    return sorted(found)


def operators(dtype=torch.float32):
    return [info for info in op_db if family_of(info) and dtype in info.supported_dtypes("cpu")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="operators, as OpInfo names them")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=4, help="for each operator; at least 2")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one operator in N")
    parser.add_argument("--dynamic", action="store_true", help="compile for any size")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    dtype, matched, others = getattr(torch, options.dtype), collections.Counter(), collections.Counter()
    for info in [x for x in operators(dtype) if not options.names or full_name(x) in options.names][:: options.every]:
        try:
            found = compare(info, dtype, options.samples, dynamic=options.dynamic)
        except Exception as error:
            others["differ"] += 1
            print(
                f"DIFFERS {full_name(info)}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True
            )
            continue
        if found:
            others["match through ATen"] += 1
            print(f"through ATen {full_name(info)}: {', '.join(found)}", flush=True)
        else:
            matched[family_of(info)] += 1
    families = ", ".join(f"{count} {family}" for family, count in matched.most_common())
    print(
        f"torch {torch.__version__}, {options.dtype}: {matched.total()} operators match with no fallback ({families});"
    )
    print(f"{others['match through ATen']} match through ATen; {others['differ']} differ")
    return bool(others["differ"])


if __name__ == "__main__":
    sys.exit(main())
