"""Plans in two stages, against exact dynamic programming and the real estimator."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, stats

import planner
import scenarios
from estimators import InputError
from estimators.spread_range import spread_quantiles
from planner.analysis.stages.decision_list import fit_decision_list
from tests.support.two_stages import exact_net_values, staged_scenario

PILOT = """
deadline_months = 12
{results}
[limits]
analysts = 25

[family.claims]
bias_sd = [0.02, 0.3]

[[setup]]
name = "licence"
cost = 40
months = 1

[[study]]
name = "trial"
kind = "experiment"
se = 0.085
cost = 1000
months = 8

[[study]]
name = "cohort"
kind = "observational"
se = 0.03
cost = 50
months = 6
requires = ["licence"]

[[study]]
name = "control"
kind = "calibration"
se = 0.04
cost = 3
max_count = 20
months = 2
requires = ["licence"]
uses = {{ analysts = 1 }}
"""


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    path = tmp_path_factory.mktemp("stages") / "pilot.toml"
    path.write_text(PILOT.format(results=""))
    return planner.plan(path, stages=2, target_se=0.09)


@pytest.mark.parametrize(("seed", "questions"), [(100, 1), (101, 1), (102, 1), (103, 2), (104, 2)])
def test_the_net_value_is_that_of_exact_dynamic_programming(seed, questions):
    scenario = staged_scenario(seed, questions)
    at_once, staged = exact_net_values(scenario)
    plan = planner.plan(scenario, stages=2)
    assert plan.single_expected.net_value == pytest.approx(at_once, rel=1e-3)
    assert plan.expected.net_value == pytest.approx(staged, rel=0.02)
    assert plan.expected.net_value >= plan.single_expected.net_value
    assert len(plan.branches) <= 5
    assert sum(branch.probability for branch in plan.branches) == pytest.approx(1)
    for branch in plan.branches:
        assert plan.cost + branch.cost == branch.whole.cost <= scenario.budget
        assert branch.months <= scenario.deadline_months
        assert not set(plan.setups) & set(branch.setups)


def test_the_stated_value_comes_true_through_the_real_estimator():
    plan = planner.plan(staged_scenario(100), stages=2)
    fields = planner.simulate(plan, reps=20_000).to_dict()
    assert plan.is_staged
    assert fields["net_value"] == pytest.approx(plan.expected.net_value, rel=0.05)
    assert fields["cost"] == pytest.approx(plan.expected.cost, rel=0.05)
    assert fields["coverage"] > 0.935


def test_an_unknown_spread_is_measured_first(pilot):
    assert [purchase.name for purchase in pilot.selected] == ["control"]
    low, high = pilot.branches[0], pilot.branches[-1]
    assert "spread is below" in low.when and [line.name for line in low.funded] == ["cohort"]
    assert "trial" in [line.name for line in high.funded]
    assert pilot.single_expected.reaches >= pilot.expected.reaches > 0.9
    assert pilot.expected.cost < 0.75 * pilot.single_stage.cost


def test_the_stated_cost_and_coverage_hold_over_the_range(pilot):
    simulation = planner.simulate(pilot, reps=4_000)
    [answers] = simulation.questions.values()
    assert simulation.cost.value == pytest.approx(pilot.expected.cost, rel=0.05)
    assert answers.coverage.value > 0.935 and answers.false_positives.value < 0.065


def test_the_second_stage_must_fit_the_deadline_too(pilot):
    hurried = planner.plan(pilot.scenario.replace(deadline_months=10), stages=2, target_se=0.09)
    assert all(branch.months <= 10 for branch in hurried.branches)
    assert all("trial" not in [line.name for line in b.funded] for b in hurried.branches)


def test_a_study_that_must_be_funded_may_wait_and_a_sized_one_is_not_topped_up():
    base = staged_scenario(100)
    forced = base.studies[0].replace(min_count=1)
    sized = base.studies[1].replace(se=None, max_count=None, unit_sd=3, unit_cost=1, cost=5)
    plan = planner.plan(base.replace(studies=[forced, sized, *base.studies[2:]]), stages=2)
    for branch in plan.branches:
        assert forced.name in [purchase.name for purchase in branch.whole.selected]
        names = [line.name for line in (*plan.funded, *branch.funded)]
        assert names.count(sized.name) <= 1


@pytest.mark.parametrize(("spread", "last"), [(0.01, False), (0.4, True)])
def test_the_first_results_lead_to_their_branch(pilot, run, tmp_path, spread, last):
    pilot.save(tmp_path / "staged.json")
    [(_, copies, *_)] = pilot.selected
    rows = [f"control#{n + 1},{spread * (-1) ** n},0.04" for n in range(copies)]
    (tmp_path / "first.csv").write_text("\n".join(["name,estimate,se", *rows]))
    (tmp_path / "s.toml").write_text(PILOT.format(results='results = "first.csv"'))
    fields = run("plan", tmp_path / "s.toml", "--after", tmp_path / "staged.json", "--json").json
    assert fields["after"]["branch"] == (len(pilot.branches) if last else 1)
    assert [entry["name"] for entry in fields["selected"]] == ["trial" if last else "cohort"]
    assert fields["setups"] == []
    assert fields["after"]["agrees"] or "differs" in fields["after"]["text"]


def test_without_anything_to_learn_the_plan_is_the_single_stage_one(run, tmp_path):
    scenarios.write_example(tmp_path / "s.toml", "paper")
    fields = run("plan", tmp_path / "s.toml", "--stages", 2, "--json").json
    assert fields["selected"] == run("plan", tmp_path / "s.toml", "--json").json["selected"]
    assert fields["stages"]["expected_cost"] == fields["stages"]["single_stage"]["expected_cost"]
    assert "Staging gains nothing" in run("plan", tmp_path / "s.toml", "--stages", 2).stdout


def test_the_plan_depends_on_the_seed_and_not_on_the_executor():
    def stages(**options):
        return json.dumps(
            planner.plan(staged_scenario(101), stages=2, **options).to_dict()["stages"]
        )

    with ThreadPoolExecutor(2) as executor:
        assert stages(rng=3) == stages(rng=3, executor=executor) != stages(rng=4)


def test_at_the_time_limit_there_is_still_a_plan():
    plan = planner.plan(staged_scenario(101), stages=2, time_limit=0)
    assert plan.stopped == "time limit" and plan.selected
    assert plan.expected.net_value >= plan.single_expected.net_value


def test_refusals(tmp_path):
    with pytest.raises(InputError, match="Give 1 or 2"):
        planner.plan(staged_scenario(0), stages=3)
    (tmp_path / "a.json").write_text('{"selected": []}')
    with pytest.raises(InputError, match="no plan in two stages"):
        planner.plan(staged_scenario(0), after=tmp_path / "a.json")


def test_a_decision_list_finds_a_box_of_two_signals():
    signals = np.random.default_rng(0).uniform(-2, 2, (4000, 3))
    inside = (np.abs(signals[:, 0]) < 1) & (signals[:, 2] > 0.5)
    utility = np.column_stack([np.zeros(4000), np.where(inside, 1.0, -1.0)])
    rules, worth = fit_decision_list(utility, signals, [0], 1e-3)
    assert worth == inside.mean() and (rules.choices(signals) == inside).all()


def test_the_posterior_of_a_range_equals_direct_integration():
    y, se = np.array([0.3, 0.1, 0.25, -0.05]), np.array([0.05, 0.1, 0.08, 0.06])
    prior = stats.norm(np.log(0.02 * 0.3) / 2, np.log(15) / 2 / stats.norm.ppf(0.975))
    logs, means = np.linspace(-9, 3, 2401), np.linspace(-12, 12, 2401)
    sd = np.hypot(se, np.exp(logs)[:, None])
    likelihood = [stats.norm.pdf(y, means[:, None], each).prod(axis=1).sum() for each in sd[::4]]
    below = integrate.cumulative_trapezoid(prior.pdf(logs[::4]) * likelihood, initial=0)
    expected = np.exp(np.interp([0.1, 0.5, 0.9], below / below[-1], logs[::4]))
    assert spread_quantiles((0.02, 0.3), y, se, [0.1, 0.5, 0.9]) == pytest.approx(
        expected, rel=3e-3
    )
    assert spread_quantiles((0.02, 0.3), y[:1], se[:1], 0.975) == pytest.approx(0.3, rel=3e-3)


def test_the_page_gives_the_range_of_the_spread_and_claims_no_budget_under_a_target(pilot, capsys):
    low, high = pilot.scenario.all_families["claims"].bias_sd_range
    facts, families, _ = pilot.report().assumptions
    assert dict(facts.items)["Budget"] == "whatever the target needs"
    assert families.rows[0][1].endswith(f"({low} to {high})")
    pilot.show()
    assert "Every branch keeps the rules." in capsys.readouterr().out
