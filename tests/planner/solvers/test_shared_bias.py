"""The parts of the solvers that shared bias adds, each beside an independent answer."""

import itertools

import numpy as np
import pytest

from planner.solvers.bounds.linear_program import LinearRelaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.clock import Clock
from planner.solvers.enumeration import dynamic_program
from planner.solvers.goal import Goal
from planner.solvers.milp.program import Program
from planner.solvers.model.build import build_problem
from planner.solvers.solve import optimise
from scenarios import Scenario
from tests.support.enumeration import random_scenario
from tests.support.oracle import dense_precision


def catalogue(seed):
    scenario = random_scenario(seed, size=1e12)
    studies = [study.replace(min_count=0) for study in scenario.studies]
    families = {name: f.replace(bias_correlation=None) for name, f in scenario.families.items()}
    correlation = [0.02, 0.5, 0.9, 1.0][seed % 4]
    changes = {"studies": studies, "families": families, "results": []}
    return build_problem(scenario.replace(bias_correlation=correlation, **changes))


@pytest.mark.parametrize("seed", range(12))
def test_ranking_solves_the_same_relaxation_as_the_linear_program(seed):
    subproblem = catalogue(seed).subproblem
    ranked = rank(subproblem)
    linear = LinearRelaxation(Program(subproblem), Clock())
    assert ranked.bound == pytest.approx(linear.of_part(subproblem, subproblem.budget, 1e-9).bound)
    assert subproblem.objective.value(ranked.counts) == pytest.approx(ranked.bound)
    assert subproblem.spare(ranked.counts) >= -1e-6


@pytest.mark.parametrize("seed", range(6))
def test_a_listing_too_long_to_pool_still_ends_at_the_best_plan(seed, monkeypatch):
    problem = catalogue(seed)
    pooled = optimise(problem, Goal())
    monkeypatch.setattr(dynamic_program, "_MAX_POOLED", 0)
    apart = optimise(problem, Goal())
    assert (apart.value, apart.gap) == (pytest.approx(pooled.value, rel=1e-9), 0)


def after_benchmarks(seed):
    """Candidates in two families whose mean biases past questions have measured together."""
    rng = np.random.default_rng(seed)
    families = {
        name: {"bias_sd": rng.uniform(0.05, 0.2), "bias_sd_known": True, "mismatch_sd": 0.04}
        for name in ("claims", "registry")
    }
    results = []
    for question in ("last year", "the year before"):
        rows = [("experiment", None), *(("observational", name) for name in families)]
        if seed % 2:
            rows = [("calibration", name) for name in families]
        results += [
            {"name": f"{question}, {family or kind}", "kind": kind, "family": family}
            | {"question": question, "estimate": 0.0, "se": rng.uniform(0.03, 0.1)}
            for kind, family in rows
        ]
    kinds = ["experiment", *["observational", "observational", "calibration"] * 2]
    studies = [
        {"name": f"study {index}", "kind": kind, "cost": int(rng.integers(3, 20))}
        | {"se": rng.uniform(0.04, 0.2) + 0.2 * (index == 0)}
        | {"family": None if index == 0 else list(families)[index > 3]}
        for index, kind in enumerate(kinds)
    ]
    if seed % 3 == 0:
        studies[3]["pairs_with"] = "study 1"
    return Scenario(
        budget=int(rng.integers(20, 45)),
        bias_correlation=[0.9, 0.0, 0.5][seed % 3] if seed % 2 == 0 else 0.9,
        questions={"this year": {}},
        families=families,
        studies=studies,
        results=results,
    )


@pytest.mark.parametrize("seed", range(8))
def test_plans_after_benchmarks_and_repeated_controls_equal_enumeration(seed):
    problem = build_problem(after_benchmarks(seed))
    assert problem.precision.kernel.coupling is not None
    plans = filter(problem.fits, map(np.array, itertools.product([0.0, 1.0], repeat=7)))
    scored = [(dense_precision(problem.design(plan)), problem.cost(plan)) for plan in plans]
    best = max(scored)[0]
    for solver in ("exact", "milp"):
        found = optimise(problem, Goal(solver))
        assert (found.value, found.gap) == (pytest.approx(best, rel=1e-8), 0)
    greedy = optimise(problem, Goal("greedy"))
    assert greedy.value <= best * (1 + 1e-8) <= greedy.bound * (1 + 2e-8)
    cheapest = optimise(problem, Goal(target=0.8 * best))
    assert problem.cost(cheapest.counts) == min(
        cost for value, cost in scored if value >= 0.8 * best
    )


def test_money_that_is_left_buys_no_family_that_would_get_no_weight():
    families = {
        "clean": {"bias_sd": 0.05, "bias_mean_se": 0.0},
        "biased": {"bias_sd": 0.5, "bias_mean_se": 0.0},
    }
    studies = [
        {"name": "cohort", "kind": "observational", "family": "clean", "se": 0.01, "cost": 5},
        {"name": "survey", "kind": "observational", "family": "biased", "cost": 5}
        | {"unit_sd": 1.0, "unit_cost": 1, "min_units": 10, "requires": ["licence"]},
    ]
    setups = [{"name": "licence", "cost": 5}]
    problem = build_problem(Scenario(budget=500, families=families, studies=studies, setups=setups))
    wasteful = problem.counts([("cohort", 1), ("survey", 1, 100)])
    for solver in ("exact", "greedy"):
        assert problem.cost(optimise(problem, Goal(solver, 1e-4), start=wasteful).counts) == 5
