from pathlib import Path

import numpy as np
import pytest

import planner
from benchmarks.catalogues import catalogue
from estimators import NoAnswerError
from planner.solvers.heuristics import interval, real_search
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.model.build import build_problem
from scenarios import Family, Scenario, Study, load
from tests.support.enumeration import Judge, as_plan, noisy_scenario, random_scenario

CASES = Path(__file__).parents[2] / "cases" / "solvers"


@pytest.fixture(params=["listing", "local search"])
def is_listed(request, monkeypatch):
    if request.param != "listing":
        monkeypatch.setattr(real_search, "MOST_LISTED", 0)
    return request.param == "listing"


@pytest.mark.parametrize("seed", range(15))
def test_the_list_holds_every_plan_that_the_judge_allows(seed):
    scenario = random_scenario(seed, rules=True)
    problem = build_problem(scenario)
    listed = []
    if (subproblem := problem.subproblem) is not None:
        listed = [subproblem.expand(plan) for plan in all_plans(subproblem, 100_000)]
    assert all(problem.fits(plan) for plan in listed)
    found = {frozenset(as_plan(problem.purchases(plan)).items()) for plan in listed}
    plans = (plan for plan, _ in Judge(scenario).plans())
    assert found == {frozenset(item for item in plan.items() if item[1]) for plan in plans}


@pytest.mark.parametrize("correlation", [0.0, None])
def test_a_wide_plan_gives_way_to_the_narrowest(correlation, is_listed):
    searched = 0
    for seed in range(10):
        scenario = noisy_scenario(seed, correlation)
        problem = build_problem(scenario)
        subproblem = problem.subproblem
        plans = np.array([subproblem.expand(plan) for plan in all_plans(subproblem, 100_000)])
        widths = interval.widths(problem, plans)
        others = [study.kind != "experiment" for study in problem.layout.studies]
        plan = planner.plan(scenario)
        assert plan.width <= 1.1 * widths.min(), seed
        assert plan.width <= widths[~plans[:, others].any(axis=1)].min() * (1 + 1e-6), seed
        if (plan.most_precise or plan).is_wide:
            searched += 1
            assert plan.is_narrowest == is_listed
            assert plan.width <= widths.min() * (1.0001 if is_listed else 1.05), seed
    assert searched >= 3


@pytest.mark.parametrize("correlation", [0.0, None])
def test_the_only_plan_with_an_interval_is_found(correlation, is_listed):
    scenario = load(CASES / "false_no_answer.toml").replace(bias_correlation=correlation)
    assert as_plan(planner.plan(scenario).selected) == {"cohort A": 7, "control": 1, "control A": 1}
    with pytest.raises(NoAnswerError, match="no plan within the budget has enough studies"):
        planner.plan(scenario, budget=58)


def test_the_proof_that_no_plan_has_an_interval_needs_no_other_search(monkeypatch):
    monkeypatch.setattr(real_search, "MOST_LISTED", 0)
    monkeypatch.setattr(real_search, "_ROUNDS", 0)
    monkeypatch.setattr(real_search._Search, "descend", lambda *_: None)
    monkeypatch.setattr(interval, "_WEAKER_CONTROLS", ())
    assert planner.plan(CASES / "false_no_answer.toml").width < np.inf


@pytest.mark.parametrize("correlation", [0.0, None])
def test_a_narrower_plan_several_swaps_away_is_found(correlation):
    scenario = load(CASES / "interval_miss.toml").replace(bias_correlation=correlation)
    plan = planner.plan(scenario, against=CASES / "interval_miss_own.csv")
    assert plan.width <= plan.own.width * (1 + 1e-6)


def test_descent_narrows_what_the_restarts_find(monkeypatch):
    scenario = catalogue(60, 4, 1)
    families = {name: f.replace(bias_sd_known=False) for name, f in scenario.families.items()}
    scenario = scenario.replace(families=families, bias_correlation=0, budget=scenario.budget * 0.3)
    descended = planner.plan(scenario).width
    monkeypatch.setattr(real_search._Search, "descend", lambda *_: None)
    assert descended < planner.plan(scenario).width * 0.999


@pytest.mark.parametrize("seed", range(16))
def test_the_search_for_a_narrower_interval_keeps_every_rule(seed):
    scenario = random_scenario(seed, rules=True, known=False)
    try:
        most_precise = planner.plan(scenario, objective="variance")
        plan = planner.plan(scenario)
    except NoAnswerError:
        judge, problem = Judge(scenario), build_problem(scenario)
        for chosen, _ in judge.plans():
            sized = {name: not judge.studies[name].se for name in chosen}
            purchases = [(n, min(k, 1) if sized[n] else k, k) for n, k in chosen.items()]
            assert interval.width(problem, problem.counts(purchases)) == np.inf
        return
    judge, chosen = Judge(scenario), as_plan(plan.selected)
    assert judge.allowed(chosen) and judge.cost(chosen) <= scenario.budget
    assert plan.width <= most_precise.width * (1 + 1e-4)


TEMPTING_SE = (0.02**2 + 0.02**2 + (0.2**2 + 0.02**2) / 50) ** 0.5


def tempting(known):
    return Scenario(
        budget=100,
        families={"claims": Family(bias_sd=0.02, bias_sd_known=known)},
        studies=[
            Study(name="trial", kind="experiment", se=0.06, cost=100),
            Study(name="cohort", kind="observational", se=0.02, cost=50),
            Study(name="control", kind="calibration", se=0.2, cost=1, max_count=50),
        ],
    )


def test_a_trade_is_stated_and_is_not_called_optimal(capsys):
    plan = planner.plan(tempting(known=False))
    assert as_plan(plan.selected) == {"trial": 1}
    assert as_plan(plan.most_precise.selected) == {"cohort": 1, "control": 50}
    assert plan.status == "feasible"
    assert plan.gap == pytest.approx((0.06 / TEMPTING_SE) ** 2 - 1)
    plan.show(details=True)
    screen = " ".join(capsys.readouterr().out.split())
    assert "Buy no observational studies." in screen
    assert "A plan with an SE of 0.0401 also fits" in screen


def test_a_known_spread_needs_no_trade():
    plan = planner.plan(tempting(known=True))
    assert (plan.most_precise, plan.status) == (None, "optimal")
    assert plan.width == pytest.approx(2 * 1.959964 * TEMPTING_SE, rel=1e-4)


def test_a_plan_that_could_give_no_interval_is_no_answer():
    scenario = tempting(known=False)
    with pytest.raises(NoAnswerError, match="learn the spread of bias in family 'claims'"):
        planner.plan(scenario, budget=51)
    assert planner.plan(scenario, budget=51, objective="variance").width == np.inf
