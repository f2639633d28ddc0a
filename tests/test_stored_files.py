"""Scenarios and plans that version 0.1.0 wrote, in format 1, still open whole."""

import json
from pathlib import Path

import pytest

import planner
import scenarios

STORED = Path(__file__).parent / "cases/format1"
each_scenario = pytest.mark.parametrize(
    "name", ["starter", "drug-safety", "advertising", "field-programme"]
)


def independent(name):
    """The scenario under the model that it was planned with."""
    return scenarios.load(STORED / f"{name}.toml").replace(bias_correlation=0)


def saved(name):
    return json.loads((STORED / f"{name}-plan.json").read_text())


@each_scenario
def test_a_correlation_of_0_gives_the_stored_plan(name):
    stored = saved(name)
    fields = planner.plan(independent(name), objective="variance").to_dict()
    assert fields["se"] == pytest.approx(stored["se"], rel=1e-4)
    assert set(stored) <= set(fields)
    assert set(stored["selected"][0]) <= set(fields["selected"][0])


@each_scenario
@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_stored_plan_opens_whole(name, suffix):
    stored = saved(name)
    own = planner.plan(independent(name), against=STORED / f"{name}-plan.{suffix}").own
    assert (own.cost, own.se) == pytest.approx((stored["cost"], stored["se"]))
