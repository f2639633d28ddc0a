"""Hold the best plan at the assumed spreads to the intervals that the real estimator will give."""

from dataclasses import replace
from functools import partial

import numpy as np

from planner.solvers.clock import Clock
from planner.solvers.decisions.objective import Decisions
from planner.solvers.decisions.outlook import real_values
from planner.solvers.goal import Solution, relative_gap
from planner.solvers.heuristics.real_search import best_real
from planner.solvers.model.problem import Problem


def held_to_intervals(
    problem: Problem, solution: Solution, clock: Clock, gap: float = 1e-4
) -> Solution:
    """Return the best plan found by real intervals, with its real value and a bound on all others.

    No real value is above the nominal one, so the solution's bound still holds. A plan within
    `gap` of it stands.
    """
    objective = problem.objective
    assert isinstance(objective, Decisions)
    real = partial(real_values, problem)
    counts, bound = solution.counts, solution.bound
    value = float(real(counts[None])[0])
    if relative_gap(value, solution.value, objective.scale) > gap:
        nothing = np.zeros(len(counts))
        starts = [counts, nothing] if problem.fits(nothing) else [counts]
        counts, value, exhaustive = best_real(problem, real, starts, clock, objective.scale)
        bound = value if exhaustive else bound
    proven = relative_gap(value, bound, objective.scale)
    status = (
        "optimal"
        if proven <= max(gap, solution.gap * (solution.status == "optimal"))
        else "feasible"
    )
    return replace(solution, counts=counts, value=value, bound=bound, gap=proven, status=status)
