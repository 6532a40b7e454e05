"""What a module may take for granted about the machines that will load it."""

from __future__ import annotations

from collections.abc import Iterable

from tiercel.config import suggestion

_SPIRV = """int8 int16 int64 float16 float64 atomic_int64 atomic_float16 atomic_float16_add atomic_float16_minmax
atomic_float atomic_float_add atomic_float_minmax atomic_float64 atomic_float64_add atomic_float64_minmax variable_ptr
physical_storage_buffer subgroup_basic subgroup_vote subgroup_arithmetic subgroup_ballot non_semantic_info
no_integer_wrap_decoration"""
_LEVELS = {f"x86-64-v{level}": level for level in (2, 3, 4)}

DeviceCapability = type(
    "DeviceCapability",
    (),
    {
        "__doc__": "Values for `caps`. Taichi's, which describe SPIR-V, have no effect.",
        **{name.replace("-", "_"): name for name in _LEVELS},
        **{f"spirv_version_1_{minor}": f"spirv_version={0x10000 | minor << 8}" for minor in (3, 4, 5)},
        **{f"spirv_has_{name}": f"spirv_has_{name}" for name in _SPIRV.split()},
    },
)


def lowest_level(caps: Iterable[str]) -> int:
    """Of x86-64."""
    own = [cap for cap in caps if not str(cap).startswith("spirv_")]
    for cap in own:
        if cap not in _LEVELS:
            raise ValueError(f"there is no capability {cap!r}.{suggestion(str(cap), _LEVELS)}")
    return max((_LEVELS[cap] for cap in own), default=min(_LEVELS.values()))
