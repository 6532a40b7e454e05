"""Quantised fields, against exact arithmetic."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import tiercel as ti

quant = ti.types.quant


def nearest(x):
    return int(math.copysign(1, x)) * math.floor(abs(Fraction(x)) + Fraction(1, 2))


def on_grid(x, step):
    return nearest(Fraction(x) / step) * step


def power_below(x):
    return math.frexp(x)[1] - 1


def as_int(bits, signed):
    low = -(signed << bits - 1)
    return lambda x: (x - low) % (1 << bits) + low


def as_fixed(bits, signed, step):
    low = -(signed << bits - 1)
    return lambda x: min(max(nearest(x / step), low), low + (1 << bits) - 1) * step


def as_float(exp, frac, signed):
    digits, bias = frac - signed, (1 << exp - 1) - 1

    def rounded(x):
        y = on_grid(x, Fraction(2) ** (power_below(x) - digits)) if x > 0 or signed else 0
        largest = (2 - Fraction(1, 1 << digits)) * Fraction(2) ** (bias + 1)
        return float(max(min(y, largest), -largest)) if abs(y) >= Fraction(2) ** (1 - bias) else 0.0

    return rounded


def packed(bits, *types, shape=64, **options):
    fields, pack = [ti.field(type) for type in types], ti.BitpackedFields(bits)
    pack.place(*fields, **options)
    ti.root.dense(ti.i, shape).place(pack)
    return fields


def reals(rng, count=64):
    spread = [rng.uniform(-1, 1) * 2.0 ** rng.randint(-20, 20) for _ in range(count - 8)]
    return np.array([0, 1, -1, 1.625, -0.375, 2.5, 3e30, -3e30, *spread], np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_kernels_and_python_round_as_exact_arithmetic_does(arch, seed):
    rng = random.Random(seed)
    signed, compute = seed % 2, [ti.f32, ti.f64][seed // 2]
    bits, exp, frac = rng.randint(1, 20), rng.randint(2, 8), rng.randint(2, 14)
    types = quant.int(bits, signed, ti.i32), quant.fixed(bits, signed, compute=compute, scale=0.25)
    fields = packed(64, *types, quant.float(exp, frac, signed, compute))
    models = as_int(bits, signed), as_fixed(bits, signed, 0.25), as_float(exp, frac, signed)
    inputs = np.array([rng.randint(-(2**21), 2**21) for _ in range(64)], np.int32), reals(rng), reals(rng)

    @ti.kernel
    def copy(target: ti.template(), source: ti.types.ndarray(), back: ti.types.ndarray()):
        for i in target:
            target[i] = source[i]
        for i in target:
            back[i] = target[i]

    expected = [[model(x) for x in values.tolist()] for model, values in zip(models, inputs, strict=True)]
    for field, values, wanted in zip(fields, inputs, expected, strict=True):
        copy(field, values, back := np.zeros(64))
        assert back.tolist() == wanted == field.to_numpy().tolist()
        field.fill(0)
        field[9] = values[9].item()
        assert [field[8], field[9]] == [0, wanted[9]]
        field.from_numpy(values)
    assert [field.to_numpy().tolist() for field in fields] == expected


@pytest.mark.parametrize(
    ("type", "given", "kept"),
    [
        (lambda: quant.fixed(32, max_value=2), [5, -5, math.nan, 0.5], [2 - 2**-23, -2, 0, 0.5]),
        (lambda: quant.fixed(32, False, scale=1), [1e20, -1, 3e9, 7.5], [2**32 - 256, 0, 3e9, 8]),
        (lambda: quant.fixed(50, scale=1, compute=ti.f64), [1e20, -1e20, 2**40 + 1], [2**49 - 1, -(2**49), 2**40 + 1]),
        (lambda: quant.float(8, 8), [math.inf, -math.inf, math.nan], [math.inf, -math.inf, math.nan]),
        (lambda: quant.float(5, 3), [math.inf, 1e-9], [1.75 * 2**16, 0]),
        (lambda: quant.float(11, 53, compute=ti.f64), [math.pi, -1e300], [math.pi, -1e300]),
        (lambda: quant.int(40), [-(2**39), 2**39, 2**33], [-(2**39), -(2**39), 2**33]),
        (lambda: quant.int(64, False), [2**63 + 2**20], [2**63 + 2**20]),
    ],
)
def test_the_ends_of_each_range(type, given, kept):
    ti.init(ti.cpu, offline_cache=False, verify_ir=True)
    x, y = ti.field(type(), len(given)), ti.field(type(), len(given))

    @ti.kernel
    def copy(source: ti.types.ndarray()):
        for i in x:
            x[i] = source[i]

    copy(np.array(given, x.dtype.numpy))
    y.from_numpy(np.array(given, x.dtype.numpy))
    np.testing.assert_array_equal([x.to_numpy(), y.to_numpy()], [kept, kept])


@pytest.mark.parametrize("checked", [True, False])
def test_floats_that_share_an_exponent_are_rounded_together(checked):
    ti.init(ti.cpu, offline_cache=False, verify_ir=True, check_out_of_bound=checked)
    rng = random.Random(1)
    v, pack = ti.Vector.field(3, quant.float(7, 8)), ti.BitpackedFields(32)
    pack.place(v, shared_exponent=True)
    ti.root.pointer(ti.i, 8).dense(ti.i, 8).place(pack)
    values = np.array([[rng.uniform(-1, 1) * 2.0 ** (k % 40 - 20) for _ in range(3)] for k in range(64)], np.float32)
    values[0] = 1.999, 0.5, 0  # Rounding raises the exponent.

    def rounded(row):
        largest = max(abs(on_grid(x, Fraction(2) ** (power_below(x) - 6))) for x in row)
        return [float(on_grid(x, Fraction(2) ** (power_below(largest) - 6))) for x in row]

    @ti.kernel
    def copy(source: ti.types.ndarray(ti.math.vec3)):
        for i in source:
            v[i] = source[i]

    def one_by_one(source):
        for i, row in enumerate(source):
            v[i] = row

    for write in (copy, v.from_numpy, one_by_one):
        v.fill(1e15)  # Beside this, one component by itself would round to zero.
        write(values)
        assert v.to_numpy().tolist() == [rounded(row) for row in values.tolist()]


def test_fused_stores_keep_their_meaning(arch):
    x, y, z = packed(32, quant.int(8), quant.int(8), quant.int(8), shape=4)

    @ti.kernel
    def run(one: int, other: int) -> int:
        x[0] = 1
        y[0] = x[0] + 1
        x[one] = 3
        x[other] = 4
        y[one] = 5
        z[2] = 6
        if one == 0:
            y[2] = 7
        x[2] = 8
        x[2] = 9
        return z[2]

    assert run(1, 1) == 6
    assert [f.to_numpy().tolist() for f in (x, y, z)] == [[1, 4, 9, 0], [2, 5, 0, 0], [0, 0, 6, 0]]


def test_a_store_does_not_move_past_a_deactivation(arch):
    x, y, pack = ti.field(quant.int(8)), ti.field(quant.int(8)), ti.BitpackedFields(16)
    pack.place(x, y)
    node = ti.root.pointer(ti.i, 4)
    node.place(pack)

    @ti.kernel
    def run():
        x[1] = 5
        ti.deactivate(node, 1)
        y[1] = 6

    run()
    assert (x[1], y[1]) == (0, 6)


def test_threads_that_share_words_lose_nothing(arch):
    n = 400_000 if arch is ti.cpu else 400
    count, total, top, real = packed(64, quant.int(9), quant.fixed(24, scale=0.5), quant.int(20), quant.float(5, 6))
    bins, marks = ti.field(quant.int(4, False)), ti.field(quant.int(1, False))
    ti.root.quant_array(ti.i, 8, 32).place(bins)
    ti.root.dense(ti.i, n // 8).quant_array(ti.i, 8, 8).place(marks)

    @ti.kernel
    def run():
        for i in range(n):
            count[0] -= 1
            total[0] += 1.5
            ti.atomic_max(top[0], i)
            real[0] = 3
            bins[i % 7] += 1
            marks[i % 8 * (n // 8) + i // 8] = 1

    run()
    assert (count[0], total[0], top[0], real[0]) == (as_int(9, True)(-n), 1.5 * n, n - 1, 3)
    assert bins.to_numpy().tolist() == (np.bincount(np.arange(n) % 7, minlength=8) % 16).tolist()
    assert marks.to_numpy().all()


@pytest.mark.parametrize("kind", ["dense", "pointer", "bitmasked"])
def test_an_array_of_several_axes(arch, kind):
    x = ti.field(quant.int(5))
    node = getattr(ti.root, kind)(ti.j, 5).quant_array(ti.ij, (2, 3), 32)
    node.place(x, offset=(-1, 4))

    @ti.kernel
    def run() -> int:
        for j in range(4, 13):
            x[0, j] = -j
        for i, j in x:
            x[i, j] += 2 * i + 1
        cells = 0
        for _i, _j in node:
            cells += 1
        return cells

    columns = 15 if kind == "dense" else 9
    expected = np.zeros((2, 15), int)
    expected[1, :9] = -np.arange(4, 13)
    expected[:, :columns] += [[-1], [1]]
    assert run() == 2 * columns
    assert (x.to_numpy() == expected).all() and x[0, 5] == -4 and ti.sparse.usage(x) == columns / 15
    x.from_numpy(expected[::-1])
    assert (x.to_numpy() == expected[::-1]).all()
    x.fill(-7)
    assert (x.to_numpy() == -7 * (np.arange(15) < columns)).all()


def test_lists_of_packed_structs(arch):
    entry = ti.types.struct(kind=quant.int(3, False), where=ti.types.vector(2, quant.fixed(12, scale=0.5)))
    entries, pack = entry.field(), ti.BitpackedFields(32)
    pack.place(entries)
    node = ti.root.dense(ti.i, 2).dynamic(ti.j, 16)
    node.place(pack)

    @ti.kernel
    def run() -> int:
        entries[1].append(entry(5, [1.5, -2]))
        ti.append(node, 1, entry(6, [3, 4]))
        return entries[1].length()

    assert run() == 2 and node._cell_size_bytes == 4
    assert [(entries[1, k].kind, list(entries[1, k].where)) for k in range(2)] == [(5, [1.5, -2]), (6, [3, 4])]


def test_a_quantised_field_is_a_constant_to_gradients(arch):
    (weight,) = packed(32, quant.fixed(10, scale=0.25), shape=4)
    x, loss = ti.field(ti.f32, 4), ti.field(ti.f32, ())
    ti.root.lazy_grad()

    @ti.kernel
    def run():
        for i in x:
            weight[i] += i
        for i in x:
            loss[None] += weight[i] * x[i]

    weight.fill(0.5)
    with ti.ad.Tape(loss):
        run()
    assert weight.grad is None
    assert x.grad.to_numpy().tolist() == weight.to_numpy().tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: quant.int(0), "from 1 to 64"),
        (lambda: quant.int(20, compute=ti.i16), "at least 20 bits"),
        (lambda: quant.fixed(8, max_value=0), "positive"),
        (lambda: quant.float(5, 1), "from 2 to"),
        (lambda: quant.float(5, 5, compute=ti.i32), "float type"),
        (lambda: ti.BitpackedFields(24), "8, 16, 32 or 64"),
        (lambda: packed(32, quant.int(20), quant.int(13)), "take 33 bits"),
        (lambda: packed(32, ti.i32), "only fields of the types"),
        (lambda: packed(32, quant.float(5, 5), quant.float(6, 5), shared_exponent=True), "same `exp`"),
        (lambda: ti.root.quant_array(ti.i, 9, 32).place(ti.field(quant.int(4))), "take 36 bits"),
        (lambda: ti.root.quant_array(ti.i, 1, 32).place(ti.field(ti.i32)), "one scalar field"),
        (lambda: ti.root.quant_array(ti.i, 2, 32).place(ti.Vector.field(2, quant.int(4))), "one scalar field"),
        (lambda: ti.root.quant_array(ti.i, 2, 32).dense(ti.i, 2), "holds only a field"),
        (lambda: ti.field(quant.fixed(8), 4, needs_grad=True), "has no grad"),
        (lambda: ti.ndarray(quant.int(8), 4), "use a field"),
        (lambda: ti.Vector.field(2, [quant.int(8), quant.fixed(8)]), "same compute type"),
    ],
)
def test_mistakes_are_named(mistake, words):
    ti.init(ti.cpu)
    with pytest.raises((ti.TaichiCompilationError, ti.TaichiRuntimeError), match=words):
        mistake()
