import numpy as np
import pytest

from planner.solvers.decisions.objective import for_decisions
from planner.solvers.goal import Goal
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Purchase
from planner.solvers.solve import optimise
from tests.support.questions import QuestionsJudge, random_questions


def columns_of(problem, plan):
    studies = {study.name: study for study in problem.scenario.studies}
    bought = [(name, size) for name, size in plan.items() if size]
    return problem.counts(
        Purchase(name, size) if studies[name].se else Purchase(name, 1, size)
        for name, size in bought
    )


def enumerated(seed, objective):
    """A random problem, and the score of the best plan that its rules allow, if any."""
    scenario = random_questions(seed, stakes=objective == "value")
    problem, judge = for_decisions(build_problem(scenario), objective), QuestionsJudge(scenario)
    plans = [plan for plan, _ in judge.plans()]
    if not plans:
        return problem, None
    counts = np.array([columns_of(problem, plan) for plan in plans])
    scores = problem.objective.values(counts)
    for index in (scores.argmax(), len(plans) // 2):
        expected = judge.precisions(plans[index])
        assert problem.objective.precisions(counts[index]) == pytest.approx(expected, rel=1e-8)
        if np.isfinite(score := judge.score(plans[index], objective)):
            assert scores[index] == pytest.approx(score, rel=1e-7, abs=1e-9)
    return problem, scores.max()


@pytest.mark.parametrize("objective", ["variance", "value"])
@pytest.mark.parametrize("seed", range(16))
def test_plans_reach_the_enumerated_best_and_every_bound_holds(seed, objective):
    problem, best = enumerated(seed, objective)
    for solver in ("exact", "milp", "local", "greedy"):
        found = optimise(problem, Goal(solver, scale=problem.objective.scale))
        if best is None:
            assert found is None
            continue
        slack = 1e-7 * max(abs(best), problem.objective.scale)
        assert problem.fits(found.counts)
        assert found.value - slack <= best <= found.bound + slack
        if solver in ("exact", "milp"):
            assert found.value >= best - slack
            assert found.gap < 1e-6
