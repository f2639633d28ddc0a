"""Every solver beside a list of all plans, scored by dense least squares."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planner
from estimators import NoAnswerError
from planner.solvers.goal import Goal
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Purchase
from planner.solvers.solve import optimise
from tests.support.enumeration import Judge, as_plan, exact, random_scenario

MONEY = [1, 0.01, 1e12, 1e7, 1 / 3]
EFFECTS = [1, 1e-6, 1e6]
EXACT = {"objective": "variance", "gap": 0}


def drawn(seed, **options):
    return random_scenario(seed, money=MONEY[seed % 5], effect=EFFECTS[seed % 3], **options)


def checked(judge, plan, budget):
    """The plan's true precision and cost, once it is shown to meet the rules."""
    chosen = as_plan(plan.selected)
    assert judge.allowed(chosen)
    assert budget is None or judge.cost(chosen) <= exact(budget)
    assert set(plan.setups) == judge.needed_setups(chosen)
    assert plan.cost == float(judge.cost(chosen))
    assert plan.precision == pytest.approx(judge.precision(chosen), rel=1e-9)
    return plan.precision, judge.cost(chosen)


@pytest.mark.parametrize("rules", [False, True], ids=["budget alone", "all rules"])
@pytest.mark.parametrize("batch", range(10))
def test_plans_equal_enumeration(batch, rules):
    for seed in range(30 * batch, 30 * batch + 30):
        scenario = drawn(seed, rules=rules)
        judge = Judge(scenario)
        best = judge.best()
        for solver in ("exact", ("milp", "greedy", "local", "plug-in")[seed % 4]):
            if best is None or best[0] == 0:
                with pytest.raises(NoAnswerError):
                    planner.plan(scenario, solver=solver, **EXACT)
                continue
            try:
                plan = planner.plan(scenario, solver=solver, **EXACT)
            except NoAnswerError as refusal:
                assert solver == "plug-in" and "plug-in" in str(refusal), seed
                continue
            precision, cost = checked(judge, plan, scenario.budget)
            assert plan.bound >= best[0] * (1 - 1e-9), seed
            assert plan.status == "feasible" or precision >= best[0] * (1 - 1e-9), seed
            if solver in ("exact", "milp"):
                assert (plan.status, plan.gap) == ("optimal", 0), seed
                assert cost <= best[1] * (1 + exact(1e-12)), seed


@pytest.mark.parametrize("batch", range(10))
def test_cheapest_plans_for_a_target_equal_enumeration(batch):
    for seed in range(1000 + 30 * batch, 1030 + 30 * batch):
        scenario = drawn(seed, rules=seed % 4 > 0, unlimited=False)
        judge, rng = Judge(scenario), np.random.default_rng(seed)
        listed = list(judge.plans(math.inf))
        plans = [plan for plan, _ in listed]
        # Half the targets are exactly what some plan gives.
        target = plans and seed % 2 and judge.precision(plans[rng.integers(len(plans))])
        target = target or (plans and judge.greatest(plans) * rng.uniform(0.05, 1.1)) or 1.0
        least = judge.least_cost(listed, target * (1 - 1e-12))
        options = EXACT | {"target_se": target**-0.5, "solver": "exact" if seed % 5 else "milp"}
        if least is None:
            with pytest.raises(NoAnswerError):
                planner.plan(scenario, **options)
            continue
        plan = planner.plan(scenario, **options)
        precision, cost = checked(judge, plan, None)
        assert precision >= target * (1 - 1e-9), seed
        assert cost <= least * (1 + exact(1e-12)), seed
        assert plan.status == "optimal", seed


@pytest.mark.parametrize("batch", range(4))
def test_answers_under_a_target_equal_enumeration(batch):
    for seed in range(2000 + 10 * batch, 2010 + 10 * batch):
        scenario = drawn(seed, rules=True, unlimited=False)
        judge = Judge(scenario)
        listed = list(judge.plans(math.inf))
        if not (target := listed and 0.6 * judge.greatest([plan for plan, _ in listed])):
            continue
        names = [study.name for study in scenario.studies]
        result = planner.plan(scenario, target_se=target**-0.5, why=names, **EXACT)
        for answer in result.answers:
            others = [entry for entry in listed if bool(entry[0][answer.name]) != answer.funded]
            least = judge.least_cost(others, target)
            expected = None if least is None else pytest.approx(float(least))
            assert (answer.other and answer.other.cost) == expected, (seed, answer.name)
        assert result.report().blocks


@given(
    st.integers(0, 10**6), st.booleans(), st.sampled_from(MONEY[:4]), st.floats(-6, 6), st.randoms()
)
def test_a_plan_depends_on_no_unit_and_no_order(seed, rules, money, exponent, random):
    scenario = random_scenario(seed, rules=rules)
    other = random_scenario(seed, rules=rules, money=money, effect=10**exponent)
    other = other.replace(studies=random.sample(other.studies, len(other.studies)))
    first, second = (optimise(build_problem(each), Goal()) for each in (scenario, other))
    assert (first is None) == (second is None)
    if first:
        assert first.counts.tolist() == second.counts.tolist()


@pytest.mark.parametrize("seed", range(16))
def test_listing_agrees_with_the_integer_program_beyond_enumeration(seed):
    scenario = random_scenario(seed, rules=seed % 4 > 0, size=10.0 ** (8 + seed % 8))
    studies = [study.replace(min_count=0) for study in scenario.studies]
    problem = build_problem(scenario.replace(studies=studies, limits={}))
    listed, integer = (optimise(problem, Goal(solver)) for solver in ("exact", "milp"))
    assert listed.value == pytest.approx(integer.value, rel=1e-9)
    found = [
        optimise(problem, Goal(solver, target=0.8 * listed.value)) for solver in ("exact", "milp")
    ]
    assert problem.cost(found[0].counts) == problem.cost(found[1].counts) == found[0].bound


def test_ses_thirty_orders_apart_still_give_the_best_plan():
    for seed in range(60):
        scenario, rng = random_scenario(seed, rules=True, size=40), np.random.default_rng(seed)
        scenario = scenario.replace(
            studies=[
                study.replace(se=study.se and study.se * 10.0 ** rng.choice([-15, 0, 0, 15]))
                for study in scenario.studies
            ],
            families={name: f.replace(bias_sd=0) for name, f in scenario.families.items()},
        )
        problem, judge = build_problem(scenario), Judge(scenario)
        # Dense algebra fails on such numbers, so only the list of plans is independent here.
        precisions = [
            problem.objective.value(
                problem.counts(
                    Purchase(name, k, plan[name]) for name, k in judge.copies(plan).items()
                )
            )
            for plan, _ in judge.plans()
        ]
        found = optimise(problem, Goal())
        assert (found is None) == (not precisions), seed
        assert not found or found.value == pytest.approx(max(precisions), rel=1e-8), seed
