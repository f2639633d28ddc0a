"""Programmes on which a solver was once wrong or slow."""

from pathlib import Path

import pytest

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
