"""A quick share of what `fuzz.py` runs."""

import pytest
from fuzzer.running import FAMILIES, report
from fuzzer.settings import BY_TURNS

import tiercel as ti
from tiercel.passes.dependence import Dependence
from tiercel.passes.ranges import Ranges
from tiercel.targets.cpu.vectors import Vectors

SHARES = {"language": range(200), "nests": range(150), "mistakes": range(80)}
PAST_FAULTS = {517: "3 threads", 791: "1 lanes", 5122: "4 lanes", 118466: "2 threads"}


@pytest.mark.parametrize(("family", "seed"), [(family, seed) for family in SHARES for seed in SHARES[family]])
def test_a_random_program(family, seed):
    assert not (found := report(family, seed)), found


@pytest.mark.parametrize(("seed", "setting"), PAST_FAULTS.items())
def test_a_program_that_has_found_a_fault(seed, setting):
    assert not (found := report("language", seed, setting)), found


@pytest.mark.parametrize("setting", BY_TURNS)
@pytest.mark.parametrize("family", FAMILIES)
def test_one_program_in_every_setting(family, setting):
    assert not (found := report(family, 204, setting)), found


@pytest.mark.parametrize("family", FAMILIES)
def test_a_few_programs_on_webgpu(family, available):
    with available(ti.vulkan):
        assert not (found := next(filter(None, (report(family, seed, "vulkan") for seed in range(12))), None)), found


def first_report(family):
    return next(filter(None, (report(family, seed) for seed in SHARES[family])))


def test_a_fault_planted_in_the_vectorizer_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setattr(Vectors, "blend", lambda self, mask, type, x, y: x)
    found = first_report("language")
    assert "AssertionError" in found and found.count("\n", 0, found.index("return total")) < 20


def test_a_dependence_that_is_overlooked_is_caught(monkeypatch):
    monkeypatch.setattr(Dependence, "_never_equal", lambda self, x, y: (x - y).constant != 0)
    assert "Arrays are not equal" in first_report("nests")


def test_a_range_that_is_off_by_one_is_caught(monkeypatch):
    not_negative = Ranges.not_negative
    monkeypatch.setattr(Ranges, "less", lambda self, x, y: not_negative(self, y - x) or None)
    assert "AssertionError" in first_report("nests")
