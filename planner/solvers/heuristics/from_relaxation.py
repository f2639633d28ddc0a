"""Offer a search the plans that lie near a solution of its relaxation."""

from dataclasses import replace

from estimators.arrays import Floats
from planner.solvers.heuristics.local_search import improved
from planner.solvers.heuristics.rounding import filled, floored, repaired
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.subproblem import Subproblem

# The shares of a relaxation's cost that rounding may add, in turn, to keep a target.
_MARGINS = (0.001, 0.005, 0.03, 0.1, 0.3, 1.0)


def offer_rounded(search: Incumbent, part: Subproblem, relaxed: Floats, price: float) -> None:
    """Round down a solution whose prerequisites are whole, improve it, and offer it."""
    counts = floored(part, relaxed)
    if (part.rows.slack(counts) < 0).any():
        return
    if search.goal.target is None:
        search.offer(improved(part, counts, price, search.clock))
    else:
        _top_up(search, part, counts, float(part.cost @ relaxed), search.goal.target)


def offer_repaired(search: Incumbent, part: Subproblem, relaxed: Floats) -> None:
    """Offer a plan near any solution, without solving anything more."""
    if (counts := repaired(part, relaxed)) is None:
        return
    if search.goal.target is None:
        search.offer(part.expand(filled(part, counts, search.clock)))
    else:
        _top_up(search, part, counts, float(part.cost @ counts), search.goal.target)


def _top_up(
    search: Incumbent, part: Subproblem, counts: Floats, cost: float, target: float
) -> None:
    """Spend ever more above a cost, until the plan reaches the target."""
    whole_cost = cost + float(search.problem.prices.scaled @ part.fixed)
    for margin in _MARGINS:
        budget = min(cost + margin * whole_cost, part.budget)
        counts = filled(replace(part, budget=budget), counts, search.clock)
        if part.objective.value(counts) >= target or budget == part.budget:
            search.offer(part.expand(counts))
            return
