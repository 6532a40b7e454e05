"""A fast, safe compiler and runtime for the Taichi language: `import tiercel as ti`."""

import importlib as _importlib
import typing as _typing

from tiercel import types
from tiercel.config import GPUS as gpu
from tiercel.config import HOST as cpu
from tiercel.config import Arch as _Arch
from tiercel.config import Extension as extension
from tiercel.errors import (
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiIndexError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from tiercel.frontend.builtins import static
from tiercel.lang.arguments import ArgPack
from tiercel.lang.creation import field, ndarray
from tiercel.lang.field import Field, MatrixField, ScalarField
from tiercel.lang.func import experimental, func, pyfunc, real_func
from tiercel.lang.kernel import data_oriented, kernel, pure
from tiercel.lang.loops import (
    assume_in_range,
    grouped,
    loop_config,
    loop_unique,
    ndrange,
    static_assert,
    static_print,
    stop_grad,
)
from tiercel.lang.loops import cache_hint as block_local
from tiercel.lang.loops import cache_hint as cache_read_only
from tiercel.lang.loops import cache_hint as mesh_local
from tiercel.lang.matrix import Layout, Matrix, Vector
from tiercel.lang.ndarray import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray
from tiercel.lang.ops import (
    abs,
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    cast,
    ceil,
    cos,
    exp,
    floor,
    frexp,
    log,
    max,
    min,
    one,
    pow,
    random,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    tan,
    tanh,
    zero,
)  # fmt: skip
from tiercel.lang.packing import BitpackedFields
from tiercel.lang.snode import FieldsBuilder, SNode, axes, deactivate_all_snodes, get_addr, rescale_index, root
from tiercel.lang.sparsity import activate, append, deactivate, is_active, length, no_activate
from tiercel.lang.struct import Struct, dataclass
from tiercel.lang.struct_containers import StructField
from tiercel.runtime.log import CRITICAL, DEBUG, ERROR, INFO, TRACE, WARN, is_logging_effective, set_logging_level
from tiercel.runtime.program import get_random_state, init, reset, set_random_state, sync
from tiercel.types import (
    Template,
    argpack,
    f16,
    f32,
    f64,
    float16,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    ref,
    template,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)  # fmt: skip

__version__ = (1, 7, 4)
"""The version of the language, which programs test. `importlib.metadata` gives Tiercel's own."""

x64 = x86_64 = _Arch.x64
arm64, interpreter = _Arch.arm64, _Arch.interpreter
cuda, amdgpu, vulkan, metal = _Arch.cuda, _Arch.amdgpu, _Arch.vulkan, _Arch.metal
opengl, gles, dx11, dx12 = _Arch.opengl, _Arch.gles, _Arch.dx11, _Arch.dx12

i, j, k, l = axes(0), axes(1), axes(2), axes(3)  # noqa: E741
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl

# Imported at first use, so that a program pays only for what it needs. Each is "module" or "module:attribute".
_ON_DEMAND = {
    "GUI": "tiercel.ui.gui:GUI",
    "hex_to_rgb": "tiercel.ui.pixels:hex_to_rgb",
    "rgb_to_hex": "tiercel.ui.pixels:rgb_to_hex",
    "ui": "tiercel.ui",
    "_lib": "tiercel.dropin:_lib",
    "ad": "tiercel.ad",
    "Format": "tiercel.types.formats:Format",
    "aot": "tiercel.aot",
    "DeviceCapability": "tiercel.aot:DeviceCapability",
    "algorithms": "tiercel.algorithms",
    "distributed": "tiercel.distributed",
    "dropin": "tiercel.dropin",
    "graph": "tiercel.graph",
    "from_dlpack": "tiercel.lang.interop:from_dlpack",
    "lang": "tiercel.dropin:lang",
    "linalg": "tiercel.linalg",
    "sparse": "tiercel.sparse",
    "sparse_matrix_builder": "tiercel.types:sparse_matrix_builder",
    "math": "tiercel.math",
    "profiler": "tiercel.profiler",
    "meshes": "tiercel.meshes",
    **{name: f"tiercel.meshes:{name}" for name in ("Mesh", "MeshInstance", "mesh_patch_idx")},
    "Texture": "tiercel.textures:Texture",
    "pytorch": "tiercel.pytorch",
    "simt": "tiercel.simt",
    "global_thread_idx": "tiercel.simt.block:global_thread_idx",
    "tools": "tiercel.tools",
    "libdevice": "tiercel.libdevice",
    "randn": "tiercel.math.gaussian:randn",
    **{name: f"tiercel.math.decompositions:{name}" for name in ("eig", "polar_decompose", "solve", "svd", "sym_eig")},
}
del globals()["lang"]  # Programs expect Taichi's modules under `ti.lang`. Importing `tiercel.lang` is unaffected.


def __getattr__(name: str) -> _typing.Any:
    if name == "cfg":  # Each ti.init() makes a new one.
        return _importlib.import_module("tiercel.runtime.program").running_config()
    for fork in ("Quadrants", "GsTaichi"):  # Their names for the exceptions.
        if name.startswith(fork) and (ours := name.replace(fork, "Taichi")) in globals():
            return globals()[ours]
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'tiercel' has no attribute '{name}'")
    module, _, attribute = _ON_DEMAND[name].partition(":")
    found = _importlib.import_module(module)
    globals()[name] = getattr(found, attribute) if attribute else found
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_DEMAND})
