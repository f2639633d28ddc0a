import math

import numpy as np
import pytest

from benchmarks.decisions import programme
from estimators import InputError
from planner.solvers.clock import Clock
from planner.solvers.decisions import refine
from planner.solvers.decisions.branch_and_price import options
from planner.solvers.decisions.branch_and_price.floors import search_floors
from planner.solvers.decisions.objective import for_decisions, with_floors
from planner.solvers.decisions.outlook import outlook, real_values
from planner.solvers.goal import Goal
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Purchase
from planner.solvers.solve import optimise
from scenarios import Scenario
from tests.support.questions import enumerated, sized_questions

SOLVERS = ("exact", "milp", "local", "greedy")


def solved(problem, solver="exact", gap=0.0, **goal):
    return optimise(problem, Goal(solver, gap, scale=problem.objective.scale, **goal))


def every_plan(problem):
    subproblem = problem.subproblem
    return np.array([subproblem.expand(plan) for plan in all_plans(subproblem, 400_000)])


def check(problem, best, solvers):
    slack = 1e-7 * max(abs(best), problem.objective.scale)
    for solver in solvers:
        found = solved(problem, solver)
        assert problem.fits(found.counts)
        assert found.value - slack <= best <= found.bound + slack
        if solver in ("exact", "milp"):
            assert found.value >= best - slack
            assert found.gap < 1e-6


def study(name, kind, se, cost, question=None, **more):
    return {"name": name, "kind": kind, "se": se, "cost": cost, "question": question, **more}


def decision(mean=0.0, stake=1000.0):
    return {"belief": [mean - 1.96, mean + 1.96], "stake": stake}


def funded(problem, solution):
    return {purchase.name: purchase.copies for purchase in problem.purchases(solution.counts)}


@pytest.mark.parametrize("objective", ["variance", "value"])
@pytest.mark.parametrize("seed", range(8))
def test_plans_reach_the_enumerated_best_and_every_bound_holds(seed, objective):
    problem, best = enumerated(seed, objective, size=150)
    if best is None:
        assert all(solved(problem, solver) is None for solver in SOLVERS)
    else:
        check(problem, best, SOLVERS)


@pytest.mark.parametrize("objective", ["variance", "value"])
@pytest.mark.parametrize("seed", range(2))
def test_ranges_of_sizes_and_of_copies_reach_the_best_too(seed, objective):
    problem = for_decisions(build_problem(sized_questions(seed)), objective)
    check(problem, problem.objective.values(every_plan(problem)).max(), ["exact"])


def test_a_question_with_too_many_choices_to_list_is_still_solved(monkeypatch):
    monkeypatch.setattr(options, "_MOST_BOXES", 20)
    problem = for_decisions(build_problem(sized_questions(0)), "value")
    check(problem, problem.objective.values(every_plan(problem)).max(), ["exact"])


@pytest.mark.parametrize("solver", ["exact", "milp"])
def test_a_large_study_pays_where_a_small_one_does_not(solver):
    def copies(budget):
        trial = study("trial", "experiment", 6.0, 1, max_count=math.inf)
        scenario = Scenario(budget=budget, questions={"q": decision(1.0, 5000)}, studies=[trial])
        problem = for_decisions(build_problem(scenario), "value")
        return funded(problem, solved(problem, solver)).get("trial", 0)

    assert copies(4) == 0
    assert copies(30) == 30
    assert 30 < copies(10_000) == copies(1_000) < 200


def test_an_experiment_is_bought_as_a_benchmark_for_another_question():
    scenario = Scenario(
        budget=100,
        families={"claims": {"bias_sd": 0.1, "bias_sd_known": True}},
        questions={"dear": decision(), "idle": decision(stake=0)},
        studies=[
            study("cohort", "observational", 0.1, 1, "dear"),
            study("idle cohort", "observational", 0.1, 1, "idle"),
            study("idle trial", "experiment", 0.1, 20, "idle"),
        ],
    )
    problem = for_decisions(build_problem(scenario), "value")
    for solver in SOLVERS:
        assert len(funded(problem, solved(problem, solver))) == 3


def test_every_question_without_a_belief_gets_an_answer_before_any_gets_two():
    trials = [study("a", "experiment", 0.1, 1, "a", max_count=9)]
    trials += [study("b", "experiment", 3.0, 5, "b"), study("c", "experiment", 1.0, 99, "c")]
    scenario = Scenario(budget=9, questions={"a": {}, "b": {}, "c": {}}, studies=trials)
    problem = for_decisions(build_problem(scenario), "variance")
    assert funded(problem, solved(problem, gap=1e-4)) == {"a": 4, "b": 1}


def test_a_vague_belief_on_the_threshold_is_no_obstacle():
    vague = {"belief": [-300, 300], "stake": 0.5}
    scenario = sized_questions(0).replace(questions={"a": vague, "b": vague})
    problem = for_decisions(build_problem(scenario), "value")
    check(problem, problem.objective.values(every_plan(problem)).max(), ["exact"])


def test_floors_are_met_at_the_least_cost():
    scenario = sized_questions(1)
    problem = with_floors(build_problem(scenario), [8.0, 12.0])
    plans = every_plan(problem)
    enough = plans[(problem.objective.precisions(plans) >= [8.0, 12.0]).all(axis=1)]
    found = solved(problem, target=1.0)
    assert problem.cost(found.counts) == (enough @ problem.prices.written).min()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mean_is_known", [False, True])
def test_choosing_among_options_brackets_the_least_cost_of_floors(seed, mean_is_known):
    scenario = sized_questions(seed).replace(budget=90)
    if mean_is_known:
        scenario = scenario.replace(families={"f": scenario.families["f"].replace(bias_mean_se=0)})
    problem = with_floors(build_problem(scenario), [9.0, 11.0])
    plans = every_plan(problem)
    least = (plans[problem.objective.values(plans) >= 1] @ problem.prices.written).min()
    search = Incumbent(problem.with_budget(math.inf), Goal(target=1.0), Clock())
    search_floors(search, search.problem.subproblem)
    found = search.solution()
    assert found.bound <= least <= problem.cost(found.counts) <= 1.3 * least
    assert found.gap == 0 or not mean_is_known


def test_more_controls_are_paid_for_within_a_tight_budget_that_rules_out_a_licence():
    scenario = programme(8, 100, shared=True, known=False).replace(budget=170_000)
    problem = for_decisions(build_problem(scenario), "value")
    nominal = solved(problem, gap=1e-4)
    held = refine.held_to_intervals(problem, nominal, Clock())
    assert problem.fits(held.counts)
    assert held.value > 1.005 * real_values(problem, nominal.counts[None])[0]


def test_value_needs_a_stake():
    scenario = Scenario(budget=1, studies=[study("trial", "experiment", 1.0, 1)])
    with pytest.raises(InputError, match="stake"):
        for_decisions(build_problem(scenario), "value")


def test_completed_results_move_the_belief_and_only_new_precision_has_value():
    done = {"name": "pilot", "kind": "experiment", "estimate": 1.0, "se": 1.0}
    trial = study("trial", "experiment", 0.5, 1)
    scenario = Scenario(budget=9, questions={"q": decision()}, studies=[trial], results=[done])
    problem = for_decisions(build_problem(scenario), "value")
    figures = outlook(problem, problem.counts([Purchase("trial", 1)]))
    assert (figures.belief_mean[0], figures.belief_sd[0]) == pytest.approx((0.5, 0.5**0.5), 1e-3)
    assert figures.sd_after[0] == pytest.approx(6**-0.5, 1e-3)
    assert figures.value[0] == pytest.approx(61.73, 2e-3)
    assert outlook(problem, np.zeros(1)).net_value == 0


@pytest.mark.parametrize("shared", [False, True])
def test_spreads_that_must_be_learnt_buy_more_controls(shared, monkeypatch):
    families = ["a", "a" if shared else "b"]
    studies = [
        study(f"{name} control", "calibration", 0.2, 3, family=name, max_count=10)
        for name in set(families)
    ]
    for name, family in zip("ab", families, strict=True):
        studies.append(study(f"{name} cohort", "observational", 0.1, 9, name, family=family))
        studies.append(study(f"{name} trial", "experiment", 0.8, 40, name))
    scenario = Scenario(
        budget=200,
        families={name: {"bias_sd": 0.3} for name in families},
        questions={"a": decision(0.3), "b": decision(0.5, 2000)},
        studies=studies,
    )
    problem = for_decisions(build_problem(scenario), "value")
    plans = every_plan(problem)
    real = real_values(problem, plans)
    assert (real <= problem.objective.values(plans)).all()

    # Without a listing of all plans, only the search by question is left.
    monkeypatch.setattr(refine, "MOST_LISTED", 1)
    monkeypatch.setattr(refine, "_FEW_QUESTIONS", 0)
    nominal = solved(problem)
    held = refine.held_to_intervals(problem, nominal, Clock())
    assert held.counts.sum() > nominal.counts.sum()
    assert held.value == pytest.approx(real.max(), rel=5e-3 if shared else 1e-6)
    assert held.bound >= real.max() * (1 - 1e-6)
    assert held.status == ("feasible" if shared else "optimal")
