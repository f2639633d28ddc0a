"""How a plan stands beside experiments alone, and beside the published procedure."""

import math

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from planner.analysis.plan.explain.variations import Alternative, Variations
from planner.analysis.plan.result import MatchByExperiments
from planner.analysis.planning.optimum import only_experiments
from planner.analysis.planning.portfolio import Claim, Portfolio, fields_of, score, standard_error
from planner.solvers.goal import Goal
from planner.solvers.heuristics.interval import NOMINAL_SES
from planner.solvers.model.problem import Problem
from planner.solvers.published import published_plan
from planner.solvers.solve import optimise


def experiments_only(variations: Variations) -> Alternative:
    """Find the best plan of experiments, beside what is completed or forced."""
    problem, plan = variations.problem, variations.plan
    if (known := variations.optimum.experiments_only) is not None:
        return Alternative(score(problem, known), not plan.stopped)
    if not plan.buys_observational and plan.settings.solver != "plug-in":
        return Alternative(Portfolio(**fields_of(plan)), True)
    return variations.most_precise(only_experiments(problem))


def published(variations: Variations) -> Claim | None:
    """Return the plan of the published procedure; None if it finds none within the rules."""
    found = published_plan(variations.problem, variations.turn())
    if found is None:
        return None
    portfolio = score(variations.problem, found.counts)
    return Claim(**fields_of(portfolio), claimed_se=standard_error(found.claimed))


def match_by_experiments(variations: Variations) -> MatchByExperiments | None:
    """Price the plan's precision in experiments.

    A plan whose real interval is wide gets credit only for the precision of that interval.
    """
    problem, plan, clock = variations.problem, variations.plan, variations.turn()
    gap = max(plan.settings.gap, 1e-3)
    precision = (NOMINAL_SES / plan.width) ** 2 if plan.is_wide else plan.precision
    found = optimise(only_experiments(problem), Goal(gap=gap, target=precision), clock)
    if found is None:
        return None
    return MatchByExperiments(score(problem, found.counts), found.reached, not clock.expired)


def break_even_mismatch(problem: Problem, plan: Portfolio, rival: Portfolio) -> float | None:
    """The mismatch in every family at which the plan is no more precise than its rival.

    Infinite if it stays ahead at any mismatch, and None if it is behind even at none.
    """
    objective = problem.objective
    sums = np.stack([objective.information(p.counts) for p in (plan, rival)], axis=1)
    doubted = np.arange(objective.groups) < objective.groups - 1

    def ahead(mismatch: Floats) -> np.ndarray:
        variance = mismatch[:, None, None] ** 2 * doubted
        precision = kernel.family_precision(kernel.Information(*sums), variance).sum(axis=-1)
        return precision[:, 0] >= precision[:, 1] * (1 - 1e-12)

    low, high = 1e-6 * plan.se, 1e6 * plan.se
    at_ends = ahead(np.array([low, high]))
    if not at_ends[0] or at_ends[1]:
        return math.inf if at_ends[0] else None
    for _ in range(6):
        grid = np.geomspace(low, high, 65)
        first_behind = int(np.argmin(ahead(grid)))
        low, high = grid[first_behind - 1], grid[first_behind]
    return float(high)
