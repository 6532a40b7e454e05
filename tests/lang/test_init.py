import pytest

import tiercel as ti
from tiercel.runtime.program import program


def test_a_misspelt_option_gets_a_suggestion_and_ends_nothing():
    x = ti.field(int, 1)
    with pytest.raises(KeyError, match="Did you mean `fast_math`"):
        ti.init(fastmath=False)
    assert x[0] == 0


def test_arguments_win_over_the_environment_except_for_the_arch(monkeypatch):
    for name, value in {"DEBUG": "1", "RANDOM_SEED": "5", "DEFAULT_FP": "64", "ARCH": "interpreter"}.items():
        monkeypatch.setenv(f"TI_{name}", value)
    ti.init(arch=ti.cpu, random_seed=6, dynamic_index=False)
    config = program().config
    assert (config.debug, config.random_seed, config.arch, config.dynamic_index) == (True, 6, ti.interpreter, False)
    assert ti.field(float, 1).dtype is ti.math.vec3.dtype is ti.f64
    monkeypatch.setenv("TI_DEBUG", "maybe")
    with pytest.raises(ValueError, match="TI_DEBUG must be 0 or 1"):
        ti.init()


def test_a_missing_device_falls_back_to_the_cpu_and_says_so(monkeypatch, capsys):
    monkeypatch.setenv("TI_ENABLE_CUDA", "0")
    with pytest.raises(RuntimeError, match="no usable cuda"):
        ti.init(arch=ti.cuda, enable_fallback=False)
    ti.init(arch=ti.cuda)
    assert program().config.arch is ti.cpu and "run on the CPU" in capsys.readouterr().err
    ti.init(arch=ti.cuda, log_level=ti.ERROR)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "stage"), [("print_ir", "frontend"), ("print_kernel_llvm_ir", "llvm"), ("print_kernel_asm", "assembly")]
)
def test_stages_can_be_shown(option, stage, capsys):
    ti.init(**{option: True})

    @ti.kernel
    def one() -> int:
        return 1

    assert one() == 1 and f"--- {stage} ---" in capsys.readouterr().out


def test_cfg_shows_the_options_in_force():
    ti.init(debug=True)
    assert ti.cfg.debug and ti.cfg.arch == ti.cpu
    ti.init(default_fp=ti.f64)
    assert not ti.cfg.debug and ti.cfg.default_fp == ti.f64
