import numpy as np
import pytest

import planner
from estimators import NoAnswerError
from planner.solvers.heuristics import interval
from planner.solvers.model.build import build_problem
from scenarios import Family, Scenario, Study
from tests.support.enumeration import Judge, as_plan, noisy_scenario, random_scenario


@pytest.mark.parametrize("batch", range(4))
def test_the_default_plan_is_nearly_the_narrowest_and_never_wider_than_experiments(batch):
    traded = 0
    for seed in range(30 * batch, 30 * batch + 30):
        scenario = noisy_scenario(seed)
        problem = build_problem(scenario)
        plans = np.indices((problem.upper + 1).astype(int)).reshape(len(problem.upper), -1).T * 1.0
        plans = plans[plans @ problem.prices.written <= scenario.budget]
        plans = plans[[problem.fits(plan) for plan in plans]]
        widths = interval.widths(problem, plans)
        others = [study.kind != "experiment" for study in problem.layout.studies]
        plan = planner.plan(scenario)
        assert plan.width <= 1.1 * widths.min(), seed
        assert plan.width <= widths[~plans[:, others].any(axis=1)].min() * (1 + 1e-9), seed
        traded += plan.most_precise is not None
    assert traded >= 5


@pytest.mark.parametrize("seed", range(40))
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
    plan.show()
    screen = " ".join(capsys.readouterr().out.split())
    assert "Buy no observational studies." in screen
    assert "A plan with an SE of 0.0401 also fits" in screen


def test_a_known_spread_needs_no_trade():
    plan = planner.plan(tempting(known=True))
    assert (plan.most_precise, plan.status) == (None, "optimal")
    assert plan.width == pytest.approx(2 * 1.959964 * TEMPTING_SE, rel=1e-4)


def test_a_plan_that_could_give_no_interval_is_no_answer():
    scenario = tempting(known=False)
    with pytest.raises(NoAnswerError, match="learn the spread of bias in 'claims'"):
        planner.plan(scenario, budget=51)
    assert planner.plan(scenario, budget=51, objective="variance").width == np.inf
