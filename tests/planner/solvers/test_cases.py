"""Programmes on which a solver was once wrong or slow."""

from pathlib import Path

import pytest

from planner.solvers.clock import Clock
from planner.solvers.enumeration import branch_and_bound
from planner.solvers.goal import Goal
from planner.solvers.model.build import build_problem
from planner.solvers.solve import optimise
from scenarios import load

CASES = Path(__file__).parents[2] / "cases" / "solvers"


def independent(name, budget=None):
    return build_problem(load(CASES / f"{name}.toml").replace(bias_correlation=0.0), budget)


@pytest.mark.parametrize("solver", ["exact", "milp"])
def test_a_billion_tiny_studies_count_in_the_bound(solver):
    restricted = optimise(independent("tiny3_forced"), Goal(solver, 1e-4))
    whole = optimise(independent("tiny3"), Goal(solver, 1e-4))
    assert restricted.value == pytest.approx(144.620, rel=1e-4)
    assert whole.bound >= restricted.value
    assert whole.status == "optimal"


def test_a_limit_goes_through_pulp():
    assert optimise(independent("limit30"), Goal("milp")).value ** -0.5 == pytest.approx(
        0.0832, 1e-3
    )


@pytest.mark.parametrize(
    ("name", "correlation", "by_scip"),
    [
        ("programme40", 0.0, 453.374),
        ("programme40", 0.9, 424.325),
        ("programme100", 0.0, 1084.918),
        ("programme100", 0.9, 448.728),
    ],
)
def test_programmes_are_proven_by_the_tree_alone(name, correlation, by_scip, monkeypatch):
    monkeypatch.delattr(branch_and_bound, "solve_integer")
    scenario = load(CASES / f"{name}.toml").replace(bias_correlation=correlation)
    found = optimise(build_problem(scenario), Goal(gap=1e-4))
    assert (found.status, found.value) == ("optimal", pytest.approx(by_scip, rel=1.5e-4))


@pytest.mark.parametrize("seconds", [0, 600])
def test_a_target_under_binding_limits_has_a_plan_at_any_time_limit(seconds):
    # The precision of 80% power at an effect of 0.09.
    problem, target = independent("programme100"), 969.0
    found = optimise(problem, Goal(gap=1e-3, target=target), Clock(seconds))
    assert found.reached and found.value >= target
    assert found.bound <= 2_209_600
    assert problem.cost(found.counts) <= (2_212_000 if seconds else 3_500_000)


def test_twenty_families_of_a_large_catalogue_are_proven_by_listing(monkeypatch):
    monkeypatch.delattr(branch_and_bound, "Tree")
    found = optimise(independent("cat10000", 6_309_484), Goal(gap=1e-4))
    assert (found.status, found.value) == ("optimal", pytest.approx(5146.14, rel=1e-4))
