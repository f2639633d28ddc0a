"""What more budget would return."""

from typing import NamedTuple

from planner.solvers.clock import Clock
from planner.solvers.decisions.objective import Decisions
from planner.solvers.decisions.refine import held_to_intervals
from planner.solvers.goal import Goal, Solution
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

# Studies come whole, so one more unit buys nothing. These are the raises that are tried in turn.
_RAISES = (0.1, 0.3, 1.0)
_GAP = 1e-3


class Margin(NamedTuple):
    """The next purchase that a larger budget would make. Both are 0 if none would pay.

    Attributes
    ----------
    money
        What the better plan costs beyond this one.
    value
        What it adds to the value before cost, or takes off the weighted variance.
    """

    money: float
    value: float


def marginal_return(problem: Problem, solution: Solution, clock: Clock) -> Margin | None:
    """Return what the least tried raise of the budget adds; None if time ran out first.

    `solution` must have been held to the real intervals. If twice the budget buys nothing better,
    a budget without limit is tried last.
    """
    objective = problem.objective
    assert isinstance(objective, Decisions)
    goal = Goal(gap=_GAP, scale=objective.scale)
    whole = problem.whole_subproblem()
    everything = problem.prices.money(float(whole.cost @ problem.upper.clip(0, 1e6)))
    budgets = [problem.budget * (1.0 + share) for share in _RAISES]
    for budget in [*(b for b in budgets if problem.budget < b < everything), everything]:
        wider = problem.with_budget(max(budget, problem.budget))
        found = optimise(wider, goal, clock, solution)
        if found is not None and not problem.fits(found.counts):
            found = held_to_intervals(wider, found, clock)
            gain = found.value - solution.value
            if gain > 0 and not problem.fits(found.counts):
                money = problem.cost(found.counts) - problem.cost(solution.counts)
                return Margin(money, gain + money * bool(objective.price.any()))
        if clock.expired:
            return None
    return Margin(0.0, 0.0)
