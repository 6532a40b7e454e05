"""Each mistake raises an ordinary exception with the user's line, changes no other data, and spoils no later launch."""

import contextlib
import io

import numpy as np
import pytest

import tiercel as ti

Pair = ti.types.struct(a=int, v=ti.math.ivec2)


def placed(node):
    field = ti.field(int)
    node.place(field)
    return field


CONTAINERS = {
    "field": lambda: ti.field(int, 8),
    "vector field": lambda: ti.Vector.field(3, int, 8),
    "struct field": lambda: Pair.field(shape=8).v,
    "blocked": lambda: placed(ti.root.dense(ti.i, 2).dense(ti.i, 4)),
    "pointer": lambda: placed(ti.root.pointer(ti.i, 2).dense(ti.i, 4)),
    "bitmasked": lambda: placed(ti.root.bitmasked(ti.i, 8)),
    "hash": lambda: placed(ti.root.hash(ti.i, 8)),
    "dynamic": lambda: placed(ti.root.dynamic(ti.i, 8)),
    "ndarray": lambda: ti.ndarray(int, 8),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_bad_index_into_any_container(kind):
    @ti.kernel
    def touch(x: ti.template(), how: int, k: int):
        for i in range(40):
            at = k if i == 37 else 2
            if how == 0:
                x[2] = x[at]
            elif how == 1:
                x[at] = 0
            else:
                x[at] += 0

    x = CONTAINERS[kind]()
    for how, line in enumerate([r"x\[2\] = x\[at\]", r"x\[at\] = 0", r"x\[at\] \+= 0"]):
        for bad in (8, -1, 2**31 - 1):
            with pytest.raises(IndexError, match=rf"index {bad} (.|\n)*{line}"):
                touch(x, how, bad)
            with pytest.raises(IndexError):
                x[bad] = 1
        touch(x, how, 7)
    assert not x.to_numpy().any()


def test_a_write_to_a_read_only_array_names_its_line():
    @ti.kernel
    def shift(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[i] = a[i]
            a[i] += 1

    a, out = np.ones((2, 5), np.int32)
    for _ in range(250):
        shift(a, out)
    a.flags.writeable = False
    with pytest.raises(ti.TaichiRuntimeError, match=r"`a`.*read-only(.|\n)*a\[i\] \+= 1"):
        shift(a, out)
    assert (a == 251).all() and (out == 250).all()


@ti.real_func
def is_even(n: int) -> int:
    return 1 if n == 0 else is_odd(n - 1)


@ti.real_func
def is_odd(n: int) -> int:
    return 0 if n == 0 else is_even(n - 1)


@pytest.mark.parametrize("target", [ti.cpu, ti.interpreter])
def test_runaway_recursion_and_a_zero_divisor_name_their_lines(target):
    @ti.kernel
    def run(n: int) -> int:
        return is_even(12 // n)

    ti.init(arch=target)
    with pytest.raises(RecursionError, match=r"else is_odd\(n - 1\)"):
        run(-1)
    with pytest.raises(ZeroDivisionError, match="12 // n"):
        run(0)
    assert run(3) == 1


@pytest.mark.parametrize("ending", ["reset", "destroy"])
def test_a_hot_kernel_on_a_freed_field_names_its_line(ending):
    builder = ti.FieldsBuilder()
    x = placed(builder.dense(ti.i, 4))
    tree = builder.finalize()

    @ti.kernel
    def bump():
        x[0] += 1

    for _ in range(250):
        bump()
    ti.reset() if ending == "reset" else tree.destroy()
    with pytest.raises(ti.TaichiRuntimeError, match=r"was freed(.|\n)*x\[0\] \+= 1"):
        bump()


def test_fields_that_together_exceed_the_machine_are_refused(monkeypatch):
    @ti.kernel
    def mark(x: ti.template()):
        x[5] = 1

    monkeypatch.setattr("tiercel.targets.cpu.system.usable_memory", lambda: 10 << 20)
    held, late = [ti.ndarray(ti.u8, 4 << 20) for _ in range(2)], ti.field(ti.u8, 4 << 20)
    mark(placed(ti.root.pointer(ti.i, 2**12).dense(ti.i, 2**12)))
    with pytest.raises(MemoryError, match=r"take 8,388,608(.|\n)*x\[5\] = 1"):
        mark(late)
    held.append(held)
    del held
    mark(late)
    assert late[5] == 1


def test_a_print_that_fails_in_a_hot_kernel_raises():
    @ti.kernel
    def greet():
        print("hello")

    with contextlib.redirect_stdout(io.StringIO()) as output:
        for _ in range(250):
            greet()
        output.close()
        with pytest.raises(ValueError, match="closed file"):
            greet()


def test_names_and_strings_stay_text(arch, tmp_path, capfd):
    odd = 'a"; ret i32 0 }\n.entry %n %s {0} \\00 é'

    def copy(größe: ti.types.ndarray(), k: int):
        ti.loop_config(name=odd)
        for i in x:
            x[i] = größe[i]
        print(odd, f"{odd}{x[0]}", "%s|%d" % (odd, x[1]), "{}{}".format(odd, x[2]))  # noqa: UP031, UP032
        assert k, odd

    ti.init(arch=arch, debug=True, offline_cache_file_path=tmp_path)
    copy.__name__ = odd + "\0\udc80"
    x, kernel = ti.field(int, 3, name=copy.__name__), ti.kernel(copy)
    kernel(np.arange(3, dtype=np.int32), 1)
    assert capfd.readouterr().out == f"{odd} {odd}0 {odd}|1 {odd}2\n"
    with pytest.raises(AssertionError) as caught:
        kernel(np.arange(3, dtype=np.int32), 0)
    assert str(caught.value).startswith(odd)
