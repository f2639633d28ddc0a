import pytest

from estimators.errors import InputError
from scenarios import Family, Scenario, Setup, Study, Variant
from scenarios.variation.changes import apply_variant
from scenarios.variation.grid import MAX_SCENARIOS, Grid

BASE = Scenario(
    name="base",
    budget=500,
    families={"claims": Family(bias_sd=0.1), "ehr": Family(bias_sd=0.2)},
    setups=[Setup(name="ehr", cost=30)],
    studies=[
        Study(name="trial v1.2", kind="experiment", cost=100, unit_cost=2, unit_sd=1),
        Study(name="cohort", kind="observational", family="claims", cost=10, se=1, uses={"a": 1}),
        Study(name="control", kind="calibration", family="claims", cost=4, se=1),
        Study(name="charts", kind="observational", family="ehr", cost=20, se=1),
    ],
)


def variant(**keys):
    return apply_variant(BASE, Variant(name="v", **keys))


@pytest.mark.parametrize(
    ("factors", "costs"),
    [
        ({"experiment": 1.1}, [110, 10, 4, 20, 30]),
        ({"RCT": 2}, [200, 10, 4, 20, 30]),
        ({"claims": 2, "observational": 3}, [100, 60, 8, 60, 30]),
        ({"trial v1.2": 0.5, "setup.ehr": 2}, [50, 10, 4, 20, 60]),
    ],
)
def test_cost_factors_multiply(factors, costs):
    varied = variant(cost_factor=factors)
    assert [part.cost for part in (*varied.studies, *varied.setups)] == costs
    assert varied.studies[0].unit_cost == costs[0] / 50


def test_values_are_set_before_costs_are_scaled():
    keys = {"study.trial v1.2.cost": 7, "budget": 9, "limits.a": 3, "study.cohort.uses.a": 2}
    varied = variant(
        set=keys | {"family": {"ehr": {"bias_sd": 0.5}}}, cost_factor={"experiment": 2}
    )
    assert (varied.name, varied.budget, varied.studies[0].cost) == ("v", 9, 14)
    assert (varied.limits["a"].max, varied.studies[1].uses) == (3, {"a": 2})
    assert [family.bias_sd for family in varied.all_families.values()] == [0.1, 0.5]
    assert (BASE.budget, BASE.limits, BASE.studies[1].uses) == (500, {}, {"a": 1})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("budgte", 1, "Did you mean 'budget'"),
        ("cohort.se", 1, "Did you mean 'study.cohort.se'"),
        ("family.claim.bias_sd", 1, "Did you mean 'claims'"),
        ("family.claims.bias", 1, "Did you mean 'bias_sd'"),
        ("study.cohort", 1, "add the field"),
        ("limits.b", 1, "no limit 'b'"),
        ("cost_factor.cohrt", 1, "Did you mean 'cohort'"),
        ("cost_factor.ehr", 1, "'family.ehr' or 'setup.ehr'"),
        ("cost_factor.cohort", -1, "at least 0"),
        ("bias_sd", -1, "at least 0"),
        ("study.cohort.max_count", 1.5, "whole number"),
    ],
)
def test_bad_keys_and_values_are_refused(key, value, message):
    with pytest.raises(InputError, match=f"variant 'v'.*{message}"):
        variant(set={key: value})
    with pytest.raises(InputError, match=message):
        Grid.of([BASE], {key: [0, value, 2]}, variants=True)


def test_a_grid_crosses_variants_with_values():
    base = BASE.replace(variants=[Variant(name="dear", cost_factor={"cohort": 2}, weight=0.25)])
    grid = Grid.of([base], {"bias_sd": [0.3], "cost_factor.cohort": [1, 3]}, variants=True)
    cells = grid.cells()
    assert [grid.scenario(cell).studies[1].cost for cell in cells] == [10, 30, 20, 60]
    assert [cell.weight for cell in cells] == [0.375, 0.375, 0.125, 0.125]
    assert cells[3].name == "dear, bias_sd=0.3, cost_factor.cohort=3"
    assert len(Grid.of([base], {}, variants=False).cells()) == 1


def test_scenarios_with_one_name_are_told_apart():
    scenarios = [BASE.replace(files=["a.toml"], weight=3), BASE]
    cells = Grid.of(scenarios, {}, variants=True).cells()
    assert [(cell.name, cell.weight) for cell in cells] == [("a.toml", 0.75), ("base (2)", 0.25)]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"budget": range(MAX_SCENARIOS), "bias_sd": range(1000)}, "the limit is"),
        ({"budget": [1, 1]}, "twice"),
        ({"budget": "12"}, "list of numbers"),
        ({"bias_sd": [1], "family.ehr.bias_sd": [2]}, "set the same value"),
    ],
)
def test_bad_grids_are_refused(vary, message):
    with pytest.raises(InputError, match=message):
        Grid.of([BASE], vary, variants=True)
