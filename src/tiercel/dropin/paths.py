"""Taichi's inner modules, each with the modules of Tiercel that hold its names.

A path that is not listed, such as `taichi.math`, is the module of Tiercel with that path.
"""

_INTERNALS = "dropin.internals"

INNER_MODULES: dict[str, tuple[str, ...]] = {
    "_funcs": (),
    "_lib": (),
    "_lib.core": (_INTERNALS, "config", "runtime.backends"),
    "_lib.utils": (_INTERNALS,),
    "_logging": (_INTERNALS, "runtime.log"),
    "_snode": (),
    "_snode.fields_builder": ("lang.snode",),
    "_snode.snode_tree": ("lang.snode",),
    "examples.patterns": ("examples._patterns",),
    "lang": (),
    "lang._ndarray": ("lang.ndarray",),
    "lang._ndrange": ("lang.loops",),
    "lang._texture": ("textures",),
    "lang.any_array": (_INTERNALS,),
    "lang.argpack": ("lang.arguments",),
    "lang.enums": (
        "ad.kinds",
        "lang.matrix",
    ),
    "lang.exception": ("errors",),
    "lang.expr": ("frontend.expr",),
    "lang.field": ("lang.field",),
    "lang.impl": (_INTERNALS,),
    "lang.kernel_impl": ("lang.kernel", "lang.func"),
    "lang.matrix": ("lang.matrix", "lang.matrix_types"),
    "lang.mesh": ("meshes", "meshes.mesh"),
    "lang.misc": (_INTERNALS, "runtime.backends"),
    "lang.ops": ("lang.ops", _INTERNALS),
    "lang.runtime_ops": (),
    "lang.simt": ("simt",),
    "lang.simt.block": ("simt.block",),
    "lang.simt.grid": ("simt.grid",),
    "lang.simt.subgroup": ("simt.subgroup",),
    "lang.simt.warp": ("simt.warp",),
    "lang.snode": ("lang.snode", "lang.sparsity"),
    "lang.struct": ("lang.struct",),
    "lang.util": (_INTERNALS,),
    "types.annotations": ("types",),
    "types.compound_types": ("types", "frontend.annotations"),
    "types.ndarray_type": ("types",),
    "types.primitive_types": ("types",),
    "types.texture_type": ("textures", "types"),
    "types.utils": ("types",),
}
