"""Designs against textbook formulas and published sizes, and their refusals."""

import math
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import InputError
from scenarios import Scenario, Variant
from scenarios.variation.changes import apply_variant

Z = NormalDist().inv_cdf
VILLAGES = {"measure": "mean", "sd": 1.0, "icc": 0.15, "cluster_cost": 1500, "unit_cost": 45}


def scenario(scale="difference", **keys):
    study = {"name": "trial", "kind": "experiment", "cost": 100} | keys
    return Scenario(scale=scale, studies=[study], setups=[{"name": "permit", "cost": 10}])


def copy(scale="difference", **keys):
    made = scenario(scale, **keys)
    return made.copy_of(made.studies[0])


@pytest.mark.parametrize(
    ("scale", "keys", "unit_variance"),
    [
        ("difference", {"measure": "mean", "sd": 3}, 9),
        ("ratio", {"measure": "mean", "sd": 3, "baseline": 6}, 0.25),
        ("difference", {"measure": "risk", "baseline": 0.2}, 0.16),
        ("ratio", {"measure": "risk", "baseline": 0.2}, 4),
        ("difference", {"measure": "rate", "baseline": 0.2, "follow_up": 2}, 0.1),
        ("ratio", {"measure": "rate", "baseline": 0.2, "follow_up": 2}, 2.5),
        ("ratio", {"measure": "hazard", "baseline": math.log(2), "follow_up": 2}, 4 / 3),
    ],
)
def test_each_measure_with_every_factor(scale, keys, unit_variance):
    assert copy(scale, units=1000, **keys).se ** 2 == pytest.approx(unit_variance / 250)
    factors = {"treated_share": 0.2, "r2": 0.4, "attrition": 0.25, "take_up": 0.5}
    clustered = copy(scale, units=1000, icc=0.1, cluster_size=11, **keys, **factors)
    assert clustered.se**2 == pytest.approx(unit_variance * 0.6 * 2 / 0.75 / 0.25 / 160)
    # Welch's formula, for 18 treated clusters and 73 untreated.
    welch = (1 / 18 + 1 / 73) ** 2 / (1 / 18**2 / 17 + 1 / 73**2 / 72)
    assert clustered.dof == pytest.approx(welch)


def test_a_hazard_ratio_of_1_3_takes_611_events():
    made = scenario("ratio", measure="hazard", baseline=0.03, follow_up=2.5, unit_cost=1)
    [sizing] = made.sizings(made.studies[0])
    patients = (sizing.step_sd * (Z(0.975) + Z(0.9)) / math.log(1.3)) ** 2
    assert math.ceil(sizing.events(patients)) == 611


def test_a_protective_effect_leaves_fewer_events():
    made = scenario("ratio", measure="risk", baseline=0.1, units=2000)
    design = made.design_of(made.studies[0])
    assert design.variance(math.log(2)) < design.variance(0) < design.variance(math.log(0.5))


def test_the_best_cluster_size_is_near_the_textbook_one():
    made = scenario(cluster_size=[5, 60], **VILLAGES)
    best = min(made.sizings(made.studies[0]), key=lambda s: s.step_sd**2 * s.step_cost)
    assert best.cluster_size == round(math.sqrt(1500 * 0.85 / (45 * 0.15)))


def test_a_fixed_size_pays_for_its_units_and_clusters():
    assert copy(units=100, cluster_size=15, **VILLAGES).cost == 100 + 100 * 45 + 7 * 1500


@given(st.floats(1e-4, 0.9), st.integers(1, 50), st.floats(0, 0.9))
def test_the_smallest_size_can_estimate_its_own_se(risk, size, attrition):
    keys = {"measure": "risk", "baseline": risk, "attrition": attrition, "unit_cost": 1}
    made = scenario(icc=0.05, cluster_size=size, **keys)
    [sizing] = made.sizings(made.studies[0])
    least = sizing.min_steps
    assert least >= 3 and sizing.events(least) > 3 - 1e-6
    assert sizing.dof(least - 1) <= 1 < sizing.dof(least) + 1e-6


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"measure": "mean", "units": 9}, "sd is missing"),
        ({"sd": 1, "units": 9}, "measure is missing"),
        ({"measure": "mean", "sd": 1}, "unit_cost is missing"),
        ({"measure": "mean", "sd": 1, "se": 1}, "both se and a design"),
        ({"unit_sd": 1, "unit_cost": 1, "icc": 0.1}, "both unit_sd and a design"),
        ({"measure": "risk", "baseline": 0.1, "sd": 1, "units": 99}, "sd does not go with a risk"),
        ({"measure": "risk", "baseline": 3, "units": 99}, "write 0.03"),
        ({"measure": "rate", "baseline": 3, "units": 99}, "follow_up is missing"),
        ({"measure": "hazard", "baseline": 3, "follow_up": 1, "units": 9}, 'scale = "ratio"'),
        ({"measure": "mean", "sd": 1, "units": 9, "attrition": 10}, "Write 0.1"),
        ({"measure": "mean", "sd": 1, "units": 9, "treated_share": 1}, "below 1"),
        ({"measure": "mean", "sd": 1, "units": 9, "icc": 0.1}, "cluster_size is missing"),
        ({"measure": "mean", "sd": 1, "units": 9, "max_units": 9}, "both units and max_units"),
        (VILLAGES | {"cluster_size": [60, 5]}, "out of order"),
        (VILLAGES | {"cluster_size": [1, 10**6]}, "10,000 sizes"),
        (VILLAGES | {"cluster_size": 50, "units": 100}, "at least 200"),
        ({"measure": "risk", "baseline": 0.001, "units": 500}, "at least 3,000"),
        ({"measure": "odds", "units": 9}, "'mean', 'risk', 'rate' or 'hazard'"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message) as refusal:
        scenario(**keys)
    assert len(refusal.value.faults) == 1


def test_design_keys_and_every_cost_can_vary():
    changes = {"icc": 0.3, "r2": 0.5, "study.trial.cluster_size": [8, 9]}
    variant = Variant(name="what if", set=changes, cost_factor={"all": 2})
    varied = apply_variant(scenario(cluster_size=10, **VILLAGES), variant)
    [study] = varied.studies
    assert (study.icc, study.r2, study.cluster_size) == (0.3, 0.5, (8, 9))
    assert (study.cost, study.unit_cost, study.cluster_cost) == (200, 90, 3000)
    assert varied.setups[0].cost == 20
