import math

import numpy as np
import pytest

import planner
from estimators.errors import InputError, NoAnswerError
from planner.analysis.compare import call as comparison
from planner.analysis.compare import outcomes
from planner.analysis.planning import budgets
from planner.analysis.planning.portfolio import score
from planner.analysis.sweeps import timing
from planner.cli.shared.workers import workers
from planner.solvers.model.build import build_problem
from scenarios import Family, Question, Scenario, Study, Variant
from tests.support.clusters import local_cluster
from tests.support.enumeration import random_scenario

# A unit of precision costs 100 through trials, and (√(8·0.5) + √(2·0.5))² = 9 through the family.
WORLD = Scenario(
    name="base",
    budget=600,
    bias_correlation=0,
    families={"claims": Family(bias_sd=0.5, bias_sd_known=True)},
    studies=[
        Study(name="trial", kind="experiment", cost=25, se=2, max_count=math.inf),
        Study(name="cohort", kind="observational", cost=8, se=0.5, max_count=math.inf),
        Study(name="control", kind="calibration", cost=2, se=0.5, max_count=math.inf),
    ],
)


def timeless(payload):
    for entry in payload.get("scenarios") or payload["points"]:
        if entry["plan"]:
            del entry["plan"]["seconds"]
    return payload


def test_results_do_not_depend_on_the_executor():
    def results(jobs=None, address=None):
        vary = {"budget": [1, 60, 300], "mismatch_sd": [0, 0.5, 1], "cost_factor.trial": [0.5, 1]}
        with workers(jobs, address) as executor:
            compared = planner.compare(WORLD, vary=vary, power=True, executor=executor)
            curve = planner.frontier(WORLD, start=0, steps=25, executor=executor)
        return timeless(compared.to_dict()), timeless(curve.to_dict())

    in_series = results()
    assert results(jobs=2) == in_series
    with local_cluster() as cluster:
        assert results(address=cluster.scheduler_address) == in_series


def test_each_cell_is_the_plan_of_its_own_scenario():
    result = planner.compare(WORLD, vary={"budget": [100, 300], "study.trial.cost": [1, 25]})
    for outcome in result.scenarios:
        trial = WORLD.studies[0].replace(cost=outcome.values["study.trial.cost"])
        alone = planner.plan(
            WORLD.replace(studies=[trial, *WORLD.studies[1:]]), budget=outcome.values["budget"]
        )
        assert (outcome.plan.selected, outcome.plan.se) == (alone.selected, alone.se)
        assert outcome.plan.scenario.studies[0] == trial
    assert [outcome.mix.kind for outcome in result.scenarios] == [
        "experiments",
        "observational",
    ] * 2
    assert result.always_funded == []
    assert len({id(problem.objective) for problem in result.problems}) == 1


def test_a_scenario_without_a_plan_is_reported_and_the_rest_finish():
    result = planner.compare(WORLD, vary={"budget": [1, 300], "study.trial.min_count": [0, 20]})
    assert [bool(outcome.plan) for outcome in result.scenarios] == [False, False, True, False]
    assert "buys no information" in str(result.scenarios[0].error)
    assert [score.feasible for score in result.cross[2]] == [False, False, True, False]
    assert "every scenario that has a plan" in result.report().blocks[0].text
    with pytest.raises(NoAnswerError, match="budget=2"):
        planner.compare(WORLD, vary={"budget": [1, 2]})


def test_rules_that_clash_across_scenarios_are_named():
    forced = Variant(name="forced", set={"study.trial.min_count": 1})
    late = Variant(name="banned", set={"limits.experiment": 0})
    result = planner.compare(WORLD.replace(variants=[forced, late]))
    assert result.robust is None and result.to_dict()["robust"] is None
    assert "in 'forced'" in result.obstacle and "in 'banned'" in result.obstacle


def test_ctrl_c_keeps_what_is_done():
    def progress(done, total):
        if done == 2:
            raise KeyboardInterrupt

    result = planner.compare(WORLD, vary={"budget": [100, 200, 300]}, progress=progress)
    assert result.interrupted and result.robust is None
    assert [outcome.plan.budget for outcome in result.scenarios] == [100, 200]
    assert "Interrupted" in result.report().blocks[1].text


def test_refusals_come_before_any_solving(monkeypatch):
    monkeypatch.setattr(outcomes, "sweep_until", lambda *_, **__: pytest.fail("it began to solve"))
    monkeypatch.setattr(comparison, "MAX_CELLS", 30)
    for options, message in (
        ({"vary": {"bias": [1]}}, "not a key"),
        ({"vary": {"budget": range(11)}}, "the limit is 10"),
        ({"vary": {"budget": [1]}, "budget": 2}, "not both"),
        ({"budget": math.nan}, "finite"),
    ):
        with pytest.raises(InputError, match=message):
            planner.compare(WORLD, **options)
    with pytest.raises(InputError, match="budget is missing"):
        planner.compare([WORLD, WORLD.replace(budget=None)])


def test_the_robust_plan_is_held_to_its_real_interval():
    """One cohort and one control are the most precise, but cannot reveal the spread."""
    scenario = Scenario(
        budget=100,
        families={"claims": Family(bias_sd=0.02)},
        studies=[
            Study(name="trial", kind="experiment", cost=100, se=0.15),
            Study(name="cohort", kind="observational", cost=50, se=0.02),
            Study(name="control", kind="calibration", cost=50, se=0.02),
        ],
    )
    vary = {"bias_sd": [0.02, 0.04]}
    precise = planner.compare(scenario, vary=vary, objective="variance").robust
    assert [purchase.name for purchase in precise.selected] == ["cohort", "control"]
    robust = planner.compare(scenario, vary=vary).robust
    assert [purchase.name for purchase in robust.selected] == ["trial"]
    assert robust.status == "feasible" and robust.given_up > robust.worst_efficiency == 1


@pytest.mark.parametrize("seed", [4, 10, 11])
def test_the_interval_check_keeps_the_plan_feasible_and_never_widens_it(seed):
    scenario = random_scenario(seed, rules=True, known=False)
    vary = {"bias_sd": [0.05, 0.3], "budget": [scenario.budget + 30, scenario.budget + 50]}
    result = planner.compare(scenario, vary=vary)
    precise = planner.compare(scenario, vary=vary, objective="variance").robust

    def worst_ratio(selected):
        plans = [outcome.plan for outcome in result.scenarios]
        return max(score(p.problem, p.problem.counts(selected)).width / p.width for p in plans)

    assert all(score.feasible for score in result.robust.scores)
    assert worst_ratio(result.robust.selected) <= worst_ratio(precise.selected) * (1 + 1e-9)


def test_sensitivity_agrees_with_the_closed_form():
    result = planner.sensitivity(WORLD)
    swings = {swing.key: swing for swing in result.assumptions}
    assert result.plan.se == pytest.approx(math.sqrt(9 / 600))
    spread = swings["family.claims.bias_sd"]
    assert (spread.low.value, spread.high.value) == (0.25, 1.0)
    assert spread.high.se == pytest.approx(math.sqrt(18 * (0.25 + 1) / 600))
    assert swings["cost_factor.observational"].high.kept_cost == 1000
    # Trials win once a unit of their precision costs less than 9, or the family's more than 100.
    assert swings["cost_factor.experiment"].flip_below.value == pytest.approx(0.09, rel=0.04)
    assert spread.flip_above.value == pytest.approx(math.sqrt(100 / 18 - 0.25), rel=0.06)
    assert spread.flip_above.mix.experiments and spread.flip_below is None
    sizes = [swing.size for swing in result.assumptions]
    assert sizes == sorted(sizes, reverse=True) and result.assumptions[1] is spread
    # Were the bias wholly shared, the family could never give more than a precision of 4.
    shared = result.assumptions[0]
    assert (shared.key, shared.high.value, shared.high.mix.kind) == ("bias_correlation", 1, "mixed")
    assert shared.high.kept_se == pytest.approx(math.sqrt(0.25 + 0.25 / 50 + 0.5 / 100))


def test_the_frontier_finds_where_the_mix_changes():
    trial = Study(name="trial", kind="experiment", cost=333, se=0.01)
    scenario = WORLD.replace(studies=[trial, *WORLD.studies[1:]])
    changes = planner.frontier(scenario, start=0, stop=1000, steps=5).changes
    found = [(change.budget, change.after.kind) for change in changes]
    assert found == [(10, "observational"), (333, "experiments"), (343, "mixed")]


def test_scenarios_may_be_given_one_by_one():
    other = WORLD.replace(name="poor", budget=100)
    result = planner.compare(WORLD, other)
    assert [row["scenario"] for row in result.rows()] == ["base", "poor", "(robust plan)"]
    assert result.robust.selected == planner.compare([WORLD, other]).robust.selected


def test_a_bug_in_a_job_is_not_taken_for_a_scenario_without_a_plan(monkeypatch):
    monkeypatch.setattr(outcomes, "find_optimum", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        planner.compare(WORLD, vary={"budget": [100, 200]})


VILLAGES = Study(
    name="villages",
    kind="experiment",
    cost=50,
    measure="risk",
    baseline=0.3,
    attrition=0.2,
    icc=0.1,
    cluster_size=[4, 6],
    cluster_cost=10,
    unit_cost=1,
)


def test_cells_that_share_parts_have_the_numbers_of_their_own_scenarios():
    scenario = WORLD.replace(studies=[*WORLD.studies[1:], VILLAGES])
    vary = {
        "budget": [300, 400],
        "icc": [0.02, 0.4],
        "cost_factor.all": [1, 1.5],
        "bias_sd": [0.1, 1],
    }
    result = planner.compare(scenario, vary=vary, objective="variance")
    selected = result.robust.selected
    for each, found in zip(result.scenarios, result.score(selected), strict=True):
        problem = build_problem(each.plan.scenario)
        alone = score(problem, problem.counts(selected))
        assert (found.se, found.cost) == pytest.approx((alone.se, alone.cost))
        assert found.feasible


def test_the_robust_plan_buys_the_same_clusters_whatever_their_size():
    scenario = Scenario(budget=450, studies=[VILLAGES.replace(cluster_size=5)])
    robust = planner.compare(scenario, vary={"cluster_size": [5, 10]}).robust
    assert robust.selected[0].clusters == 20
    assert [score.cost for score in robust.scores] == [350, 450]


def test_sensitivity_moves_each_number_of_a_design():
    study = VILLAGES.replace(cluster_size=5, units=200)
    swings = planner.sensitivity(Scenario(budget=2000, studies=[study])).assumptions
    swings = {swing.key.removeprefix("study.villages."): swing for swing in swings}
    assert {"baseline", "attrition", "icc", "cluster_size", "units"} <= set(swings)

    def se(baseline=0.3, attrition=0.2, icc=0.1):
        return math.sqrt(baseline * (1 - baseline) * (1 + 4 * icc) / (1 - attrition) / 50)

    # Shares move by their odds.
    assert swings["attrition"].high.se == pytest.approx(se(attrition=1 / 3))
    assert swings["icc"].low.se == pytest.approx(se(icc=1 / 19))
    assert swings["baseline"].high.se == pytest.approx(se(baseline=6 / 13))


def decision(stake, **changes):
    """One trial of SE 1 on a belief of SD 1 at the threshold is worth stake / √(4π)."""
    question = Question(belief=[-1.959964, 1.959964], stake=stake)
    trial = Study(name="trial", kind="experiment", cost=100, se=1, max_count=3, uses={"sites": 1})
    return Scenario(budget=500, studies=[trial], questions={"lift": question}, **changes)


def test_sensitivity_moves_stakes_and_beliefs():
    result = planner.sensitivity(decision(500))
    swings = {swing.key.removeprefix("question.lift."): swing for swing in result.assumptions}
    assert result.plan.net_value == pytest.approx(500 / math.sqrt(4 * math.pi) - 100)
    stake = swings["stake"]
    assert stake.flip_below.value == pytest.approx(100 * math.sqrt(4 * math.pi), rel=0.02)
    assert (stake.low.net_value, stake.low.mix.kind) == (0, "nothing")
    assert stake.low.kept_net_value == pytest.approx(250 / math.sqrt(4 * math.pi) - 100)
    wider = 500 * 4 / math.sqrt(5) / math.sqrt(2 * math.pi) - 100
    assert swings["belief.width"].high.net_value == pytest.approx(wider)
    centre = swings["belief.centre"]
    assert centre.flip_above.mix.kind == "nothing"
    assert centre.low.net_value == centre.high.net_value == 0
    assert centre.size == pytest.approx(result.plan.net_value)


def test_a_frontier_names_the_limit_behind_its_plateau():
    limited = planner.frontier(decision(10_000, limits={"sites": 2}), steps=10)
    assert (limited.plateau.plan.cost, limited.plateau.limits) == (200, ["sites"])
    assert "the limit on 'sites', not money" in limited.report().blocks[0].text
    free = planner.frontier(decision(500, limits={"sites": 2}), steps=10)
    assert (free.plateau.plan.cost, free.plateau.limits) == (100, [])
    assert "No further study on offer is worth its cost" in free.report().blocks[0].text
    beyond = planner.frontier(decision(10_000), stop=100, steps=2)
    assert beyond.to_dict()["plateau"]["budget"] == 300


def test_a_step_is_not_called_a_plateau():
    dear = Study(name="dear", kind="experiment", cost=900, se=0.1)
    scenario = Scenario(studies=[WORLD.studies[0].replace(max_count=1), dear])
    result = planner.frontier(scenario, stop=400, steps=4)
    assert result.plateau is None
    lead, table = result.report().blocks[:2]
    assert "Within this range" in lead.text
    assert [row[:2] for row in table.rows] == [["100 to 400", "25"]]


def test_a_larger_budget_never_has_a_worse_plan(monkeypatch):
    """As when the search at one budget is cut short."""
    find = budgets.find_optimum

    def poor_at_300(problem, *more):
        return find(problem.with_budget(50) if problem.budget == 300 else problem, *more)

    monkeypatch.setattr(budgets, "find_optimum", poor_at_300)
    monkeypatch.setattr(budgets, "_stands", lambda *_: False)
    errors = [point.plan.se for point in planner.frontier(WORLD, stop=400, steps=4).points]
    assert errors[2] == errors[1] and (np.diff(errors) <= 0).all()


def test_what_the_time_limit_left_is_said_and_no_robust_plan_is_claimed(monkeypatch):
    monkeypatch.setattr(timing, "GRACE_SECONDS", 0.0)
    monkeypatch.setattr("planner.analysis.frontier.points.GRACE_SECONDS", 0.0)
    compared = planner.compare(WORLD, vary={"budget": range(100, 400)}, time_limit=0)
    assert compared.unreached == 300 - len(compared.scenarios) > 0
    assert compared.robust is None and "time ran out" in compared.obstacle

    curve = planner.frontier(WORLD, steps=300, time_limit=0)
    assert len(curve.unreached) == 300 - len(curve.points) > 0
    assert any("time ran out" in getattr(block, "text", "") for block in curve.report().blocks)

    moved = planner.sensitivity(WORLD, time_limit=0)
    assert moved.failures and not any(swing.finished for swing in moved.assumptions)
    assert "stays" not in " ".join(getattr(block, "text", "") for block in moved.report().blocks)


def test_ctrl_c_keeps_the_budgets_that_are_done():
    def progress(done, total):
        if done == 3:
            raise KeyboardInterrupt

    result = planner.frontier(WORLD, stop=500, steps=5, progress=progress)
    assert result.interrupted and result.unreached == [100, 200]
    assert [point.budget for point in result.points] == [300, 400, 500]


def test_scenarios_that_no_one_measure_compares_are_refused():
    with pytest.raises(InputError, match="has stakes"):
        planner.compare(decision(500), WORLD)
