"""The suite's verdicts and charts, from made-up times."""

import importlib.util
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest


def load(name):
    spec = importlib.util.spec_from_file_location(name, Path(__file__).parents[2] / "benchmarks" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


harness, chart = load("harness"), load("chart")
SECONDS = {"ported": {"tiercel": 1, "taichi": 20, "numba": 8}, "a<b": {"tiercel": 2, "taichi": 1}}


def table(names, *options):
    def race(name):
        if name not in SECONDS:
            raise RuntimeError("crashed")
        return {impl: {"seconds": seconds, "kind": "test"} for impl, seconds in SECONDS[name].items()}

    args = harness.parser_for("").parse_args(["--against", "taichi", "numba", *options])
    return harness.tabulate("title", names, race, args)


def test_ratios_are_against_the_fastest_peer_that_ran():
    result = table(list(SECONDS))
    assert [row["ratio"] for row in result["rows"].values()] == [8, 0.5]
    assert result["mean"] == pytest.approx(2)
    assert result["passed"]


def test_a_low_ratio_or_a_failure_does_not_pass():
    assert not table(list(SECONDS), "--at-least", "2.1")["passed"]
    assert not table(list(SECONDS), "--each-at-least", "0.6")["passed"]
    assert not table(["ported", "broken"])["passed"]
    assert not table([])["passed"]


@pytest.mark.parametrize("got", [[1, 1.01], [1, np.nan], [[1, 1]], [0, 0]])
def test_wrong_answers_are_caught(got):
    harness.check_answer("tiercel", (3, [1, 1.001]), (3, np.ones(2)), 1e-3)
    with pytest.raises(RuntimeError, match="tiercel's answer 1 is off"):
        harness.check_answer("tiercel", (3, got), (3, np.ones(2)), 1e-3)


def test_bars_leave_the_line_of_equal_speed_on_a_log_scale():
    svg = ElementTree.fromstring(chart.draw([table([*SECONDS, "broken"]) | {"machine": "a CPU"}]))
    _, ahead, behind = svg.iterfind("{*}rect")
    assert float(behind.get("x")) + float(behind.get("width")) == pytest.approx(float(ahead.get("x")), abs=0.2)
    assert float(ahead.get("width")) == pytest.approx(3 * float(behind.get("width")), abs=0.3)
    assert {"a<b", "broken", "failed or wrong"} <= set(svg.itertext())
