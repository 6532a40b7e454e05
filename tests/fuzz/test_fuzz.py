"""A quick share of what `fuzz.py` runs."""

import pytest
from fuzzer.running import SETTINGS, report

from tiercel.targets.cpu.vectors import Vectors

SHARE = [*range(200), 517, 791, 5122, 118466]  # The last few have found faults.


@pytest.mark.parametrize("seed", SHARE)
def test_a_random_program(seed):
    assert not (found := report(seed)), found


@pytest.mark.parametrize("setting", SETTINGS)
def test_one_program_in_every_setting(setting):
    assert not (found := report(len(SHARE), setting)), found


def test_a_planted_fault_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setattr(Vectors, "blend", lambda self, mask, type, x, y: x)
    found = next(filter(None, map(report, SHARE)))
    assert "AssertionError" in found and found.count("\n", 0, found.index("return total")) < 20
