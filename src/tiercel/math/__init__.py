"""GLSL-style types and functions, complex numbers, transforms, and the everyday functions of `ti.libdevice`."""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import Any

from tiercel.lang.ops import acos, asin, atan2, ceil, cos, exp, floor, log, max, min, pow, round, sin, sqrt, tan, tanh
from tiercel.math.complex_numbers import cconj, cdiv, cexp, cinv, clog, cmul, cpow, csqrt
from tiercel.math.geometry import cross, determinant, distance, dot, inverse, length, normalize, reflect, refract, vdir
from tiercel.math.scalars import (
    EVERYDAY,
    clamp,
    clz,
    degrees,
    everyday,
    fract,
    isinf,
    isnan,
    log2,
    mix,
    mod,
    popcnt,
    radians,
    sign,
    smoothstep,
    step,
)
from tiercel.math.transforms import eye, rot_by_axis, rot_yaw_pitch_roll, rotation2d, rotation3d, scale, translate
from tiercel.math.types import ivec2, ivec3, ivec4, mat2, mat3, mat4, uvec2, uvec3, uvec4, vec2, vec3, vec4

# Taichi's names and no others, so that `from taichi.math import *` hides nothing of a program's own.
__all__ = [
    "acos", "asin", "atan2", "cconj", "cdiv", "ceil", "cexp", "cinv", "clamp", "clog", "clz", "cmul", "cos", "cpow",
    "cross", "csqrt", "degrees", "determinant", "distance", "dot", "e", "exp", "eye", "floor", "fract", "inf",
    "inverse", "isinf", "isnan", "ivec2", "ivec3", "ivec4", "length", "log", "log2", "mat2", "mat3", "mat4", "max",
    "min", "mix", "mod", "nan", "normalize", "pi", "popcnt", "pow", "radians", "reflect", "refract", "rot_by_axis",
    "rot_yaw_pitch_roll", "rotation2d", "rotation3d", "round", "scale", "sign", "sin", "smoothstep", "sqrt", "step",
    "tan", "tanh", "translate", "uvec2", "uvec3", "uvec4", "vdir", "vec2", "vec3", "vec4",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in EVERYDAY:
        raise AttributeError(f"module 'tiercel.math' has no attribute '{name}'")
    return globals().setdefault(name, everyday(name))


def __dir__() -> list[str]:
    return [*__all__, *EVERYDAY]
