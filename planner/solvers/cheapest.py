"""Superseded by `solve.optimise` with a target."""

from typing import NamedTuple

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.model.problem import Problem
from planner.solvers.solve import cheapest_of_equals, optimise  # noqa: F401


class Cheapest(NamedTuple):
    counts: Floats
    reached: bool
    cost_bound: float


def cheapest(
    problem: Problem,
    precision: float,
    solver: str = "exact",
    gap: float = 0.0,
    clock: Clock | None = None,
) -> Cheapest | None:
    found = optimise(problem, Goal(solver, gap, precision), clock)
    return found and Cheapest(found.counts, found.reached, found.bound)
