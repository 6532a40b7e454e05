"""A careless statement is refused with its line, or else does on every target what it does on the interpreter."""

import textwrap
import warnings
from unittest import mock

import numpy as np

import tiercel as ti
from fuzzer.mistakes import SCALAR_TYPES
from fuzzer.settings import running
from fuzzer.trees import defined
from tiercel.frontend.values import scalars_of
from tiercel.ir import scalars

_ITERATIONS, _MOST_KEPT = 19, 24
_PROGRAM = """
Pair = ti.types.struct(a=ti.i16, v=ti.math.vec2)

@ti.func
def twice(x):
    return x + x

@ti.real_func
def halved(x: ti.f32) -> ti.f32:
    return x / 2

@ti.real_func
def by_reference(x: ti.ref(ti.i32)):
    x += 1

@ti.kernel
def run(which: int, n: int, array: ti.types.ndarray()):
    for i in range(kept.shape[0]):
        SCALARS
        my_vec, my_ivec = ti.Vector([my_f32, 2.0]), ti.Vector([i, -3, n])
        my_mat, my_imat = ti.Matrix([[my_f32, 1], [0.5, 3]]), ti.Matrix([[i, 1], [2, n]])
        my_long, my_bools, my_pair = ti.Vector([0.25] * 20), my_vec > 1, Pair(i, my_vec)
        keep = lambda value: store(i, value)
        STATEMENTS
"""
_SCALARS = "; ".join(f"my_{type} = ti.cast(numbers[i], ti.{type})" for type in SCALAR_TYPES)


class _World:
    """The fields that a statement may name."""

    def __init__(self):
        n, self.unsettled = _ITERATIONS, set()
        self.kept, self.numbers = ti.field(ti.f64, (n, _MOST_KEPT)), ti.field(ti.f32, n)
        self.floats, self.vectors = ti.field(ti.f32, n), ti.Vector.field(2, ti.i32, n)
        self.pairs = ti.Struct.field({"a": ti.i16, "v": ti.math.vec2}, shape=n)
        self.sparse, self.lists, self.packed = ti.field(ti.i32), ti.field(ti.f32), ti.field(ti.types.quant.int(7))
        self.node = ti.root.pointer(ti.i, n)
        self.node.place(self.sparse)
        ti.root.dense(ti.i, n).dynamic(ti.j, 8).place(self.lists)
        pack = ti.BitpackedFields(32)
        pack.place(self.packed)
        ti.root.dense(ti.i, n).place(pack)
        self.numbers.from_numpy(np.array([0, 1, 2, 3, 0.5, 2.5, 7, 8, 31, 32, 33, 64, 100, 127, 5, 1.5, 4, 6, 9], "f4"))

    def store(self, i, value):
        for k, scalar in zip(range(_MOST_KEPT), scalars_of(value), strict=False):
            self.kept[i, k] = ti.cast(scalar, ti.f64)

    def watching(self, statement):
        """Notes a float that its integer type cannot hold. Targets differ in what that gives."""

        def convert(source, target, x, plain=scalars.convert):
            if source.is_float and target.is_integer and not target.low - 1 < x < target.high + 1:
                self.unsettled.add(statement)
            return plain(source, target, x)

        return mock.patch.object(scalars, "convert", convert)

    def kernel(self, statements):
        cases = "\n".join(f"if which == {k}:\n{textwrap.indent(x, '    ')}" for k, x in enumerate(statements))
        source = _PROGRAM.replace("SCALARS", _SCALARS).replace("STATEMENTS", textwrap.indent(cases, " " * 8).strip())
        return defined(source, vars(self) | {"ti": ti, "store": self.store, "TABLE": np.arange(3)})

    def is_accepted(self, statement):
        try:
            self.kernel([statement]).launcher.translate([0, 3, np.zeros(_ITERATIONS, "i4")])
        except (ti.TaichiCompilationError, ti.TaichiRuntimeError) as error:
            assert 'File "<fuzzed>"' in str(error), f"no line is named: {error}"
            return False
        return True

    def outcomes(self, statements):
        kernel, fields = self.kernel(statements), (self.kept, self.floats, self.vectors, self.sparse, self.packed)
        for which in range(len(statements)):
            array = np.arange(_ITERATIONS, dtype="i4") - 9
            for field in fields:
                field.fill(0)
            self.floats.from_numpy(array / -4)
            try:
                with self.watching(statements[which]):
                    kernel(which, 3, array)
                    ti.sync()
            except ti.TaichiRuntimeError:
                yield None  # Which error comes first depends on the order of the iterations.
            else:
                yield [array, *(field.to_numpy() for field in fields)]


def check_mistakes(mistakes, setting):
    statements = [x.text(in_python=False) for x in mistakes.body.children]
    options = {"is_ordered": False, "fast_math": False, "verify_ir": True}
    with warnings.catch_warnings(action="ignore"):
        with running("interpreter", **options):
            world = _World()
            statements = list(filter(world.is_accepted, statements))
            expected = list(world.outcomes(statements))
            unsettled = world.unsettled
        with running(setting, **options):
            found = list(_World().outcomes(statements))
    for statement, ours, theirs in zip(statements, found, expected, strict=True):
        if statement in unsettled:
            continue
        assert (ours is None) == (theirs is None), f"only one target raises for {statement}"
        for x, y in zip(ours or (), theirs or (), strict=True):
            due = np.isfinite(y) | (setting != "vulkan")  # WebGPU need not keep NaN and infinity.
            np.testing.assert_allclose(x[due], y[due], rtol=2e-3, atol=1e-6, err_msg=statement)
