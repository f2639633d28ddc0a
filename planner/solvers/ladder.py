"""The best plan of experiments at every budget at once, where precision is a plain sum."""

from collections.abc import Sequence

import numpy as np

from estimators.arrays import Floats
from planner.solvers.enumeration import states
from planner.solvers.model.problem import Problem

# Beyond this many undominated plans in all, solving each budget by itself is faster.
_MOST_STATES = 1_000_000


def ladder(problem: Problem, budgets: Sequence[float]) -> list[Floats | None] | None:
    """The exact optimum at each budget, or None there if no plan fits.

    The problem's own budget must be the largest. The whole result is None unless all that is
    open is a knapsack of experiments. It lists the plans that no other beats on both cost and
    precision (Nemhauser and Ullmann).
    """
    subproblem = problem.subproblem
    if subproblem is None or subproblem.slop or not subproblem.is_knapsack:
        return None
    if (subproblem.objective.group < subproblem.objective.groups - 1).any():
        return None
    weight = subproblem.objective.gains.sum(axis=0)
    cost, value, listed, history = np.zeros(1), np.zeros(1), 0, []
    for column in np.flatnonzero(weight > 0).tolist():
        # Lots of 1, 2, 4, ... copies can make up any count.
        left, lot = subproblem.upper[column], 1.0
        while (lot := min(lot, left)) > 0:
            before = len(cost)
            fits = np.searchsorted(
                cost, subproblem.budget - lot * subproblem.cost[column], side="right"
            )
            cost = np.append(cost, cost[:fits] + lot * subproblem.cost[column])
            value = np.append(value, value[:fits] + lot * weight[column])
            kept = states.undominated(cost, value)
            cost, value = cost[kept], value[kept]
            history.append((column, lot, before, kept))
            left, lot, listed = left - lot, 2 * lot, listed + len(kept)
            if listed > _MOST_STATES:
                return None

    money = [problem.prices.scale(budget)[0] for budget in budgets]
    last = np.searchsorted(cost + problem.prices.scaled @ subproblem.fixed, money, side="right") - 1
    state, counts = np.maximum(last, 0), np.zeros((len(budgets), len(subproblem)))
    for column, lot, before, kept in reversed(history):
        taken, state = np.divmod(kept[state], before)
        counts[:, column] += lot * taken
    return [subproblem.expand(row) if i >= 0 else None for i, row in zip(last, counts, strict=True)]
