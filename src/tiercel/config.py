"""The options of `ti.init`, and the `TI_*` environment variables that stand in for them."""

from __future__ import annotations

import dataclasses
import enum
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Arch(enum.Enum):
    """Where kernels run."""

    x64 = 0
    arm64 = 1
    cuda = 3
    metal = 4
    opengl = 5
    dx11 = 6
    dx12 = 7
    amdgpu = 9
    vulkan = 10
    gles = 11
    interpreter = 12


HOST = Arch.arm64 if platform.machine().lower() in ("arm64", "aarch64") else Arch.x64
GPUS = [Arch.cuda, Arch.metal, Arch.vulkan, Arch.opengl, Arch.dx11, Arch.dx12, Arch.gles, Arch.amdgpu]

Extension = enum.Enum("Extension", "sparse quant mesh quant_basic data64 adstack bls assertion extfunc")

# They steer parts of Taichi that have no counterpart here. Each is accepted, and reads back as it was given.
WITHOUT_EFFECT: dict[str, Any] = {
    **dict.fromkeys(
        """advanced_optimization allow_nv_shader_extension cache_loop_invariant_global_vars cfg_optimization
        constant_folding cpu_block_dim_adaptive demote_dense_struct_fors demote_no_access_mesh_fors detect_read_only
        dynamic_index lower_access make_block_local make_cpu_multithreading_loop make_mesh_block_local
        make_thread_local mesh_localize_to_end_mapping optimize_mesh_reordered_mapping packed print_ir_dbg_info
        quant_opt_atomic_demotion quant_opt_store_fusion real_matrix real_matrix_scalarize short_circuit_operators
        simplify_after_lower_access simplify_before_lower_access src_ll_cache use_llvm verbose""".split(),  # noqa: SIM905
        True,
    ),
    **dict.fromkeys(
        """_test_mode ad_stack_experimental_enabled raise_on_templated_floats
        async_mode excepthook experimental_auto_mesh_local experimental_real_function flatten_if
        force_scalarize_matrix gdb_trigger half2_vectorization mesh_localize_all_attr_mappings
        mesh_localize_from_end_mapping move_loop_invariant_outside_if ndarray_use_cached_allocator ndarray_use_torch
        print_accessor_ir print_benchmark_stat print_evaluator_ir print_kernel_amdgcn print_non_pure
        print_preprocessed print_struct_llvm_ir timeline use_gles use_unified_memory
        verbose_kernel_launches""".split(),  # noqa: SIM905
        False,
    ),
    "ad_stack_size": 0,
    "ad_stack_sparse_threshold_bytes": 0,
    "debug_dump_path": "",
    "default_up": "",
    "auto_mesh_local_default_occupacy": 4,
    "default_ad_stack_size": 32,
    "default_cpu_block_dim": 32,
    "device_memory_fraction": 0.0,
    "external_optimization_level": 3,
    "gpu_max_reg": 0,
    "max_block_dim": 1024,
    "num_compile_threads": 4,
    "offline_cache_cleaning_factor": 0.25,
    "offline_cache_cleaning_policy": "lru",
    "opt_level": 1,
    "require_version": "",
    "saturating_grid_dim": 0,
    "unrolling_limit": 32,
    "vk_api_version": "",
}


def default_cache_folder() -> Path:
    if base := os.environ.get("XDG_CACHE_HOME") or (
        os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    ):
        return Path(base, "tiercel")
    return Path(os.path.expanduser("~"), "Library/Caches" if sys.platform == "darwin" else ".cache", "tiercel")


@dataclass
class Config:
    """The options in force. Those in `WITHOUT_EFFECT` are attributes too."""

    arch: Any = HOST
    enable_fallback: bool = True
    default_fp: Any = "f32"
    default_ip: Any = "i32"
    debug: bool = False
    check_out_of_bound: bool = True
    fast_math: bool = True
    random_seed: int = 0
    cpu_max_num_threads: int = 0
    cpu_vector_width: int = 0
    device_index: int = 0
    default_gpu_block_dim: int = 128
    cuda_stack_limit: int = 0
    synchronous: bool = False
    device_memory_GB: float = 1.0
    sparse_memory_GB: float = 0.0
    kernel_profiler: bool = False
    log_level: str = "info"
    offline_cache: bool = True
    offline_cache_file_path: str = ""
    offline_cache_max_size_of_files: int = 256 << 20
    print_ir: bool = False
    print_preprocessed_ir: bool = False
    print_kernel_llvm_ir: bool = False
    print_kernel_llvm_ir_optimized: bool = False
    print_kernel_asm: bool = False
    print_kernel_nvptx: bool = False
    print_explanation: bool = False
    print_full_traceback: bool = False
    verify_ir: bool = False

    def __getattr__(self, name: str) -> Any:
        if name in WITHOUT_EFFECT:
            return WITHOUT_EFFECT[name]
        raise AttributeError(f"there is no option `{name}`")

    @property
    def cache_folder(self) -> Path:
        return Path(os.path.expanduser(self.offline_cache_file_path) or default_cache_folder())


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Config)} | WITHOUT_EFFECT


class UnknownOptionError(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence naming the known word that is closest to a misspelt one, or nothing."""
    import difflib

    return "".join(f" Did you mean `{match}`?" for match in difflib.get_close_matches(word, list(known), n=1))


def arch_from_name(name: str) -> Any:
    archs = {**Arch.__members__, "cpu": HOST, "x86_64": Arch.x64, "gpu": GPUS}
    if name not in archs:
        raise ValueError(f"there is no arch `{name}`.{suggestion(name, archs)}")
    return archs[name]


def read_options(given: Mapping[str, Any]) -> Config:
    """An argument wins over its environment variable, except that `TI_ARCH` wins over `arch`."""
    config = Config()
    for name, default in _DEFAULTS.items():
        if text := os.environ.get(f"TI_{name.upper()}"):
            setattr(config, name, parse_option(name, text, default))
    for name, value in given.items():
        if name not in _DEFAULTS:
            raise UnknownOptionError(f"ti.init() has no option `{name}`.{suggestion(name, _DEFAULTS)}")
        if value is not None and not (name == "arch" and os.environ.get("TI_ARCH")):
            setattr(config, name, value)
    return config


_TRUTH = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False}


def parse_option(name: str, text: str, default: Any) -> Any:
    if name == "arch":
        return arch_from_name(text)
    if name in ("default_fp", "default_ip"):
        return default[0] + text.lstrip(default[0])
    try:
        return _TRUTH[text.lower()] if isinstance(default, bool) else type(default)(text)
    except (KeyError, ValueError):
        wanted = "0 or 1" if isinstance(default, bool) else "a number"
        raise ValueError(f"TI_{name.upper()} must be {wanted}, not `{text}`") from None
