"""The reverse question: the cheapest plan whose value reaches a target.

Costs here are in the search's unit of money, and a search's score is minus the cost.
"""

import math

from planner.solvers import steps
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.goal import RESOLUTION, Goal
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.any_size import AnySize
from planner.solvers.model.problem import Problem

_NEWTON_STEPS = 12


def _with_money(search: Incumbent, cost: float) -> Problem:
    return search.problem.with_budget(search.problem.prices.money(max(cost, 0.0)))


def round_up_from_relaxation(search: Incumbent, target: float) -> None:
    """Find the least cost with fractions, by Newton's method, and try budgets just above it."""
    clock, cost_in_hand = search.clock, -search.best_score
    subproblem = _with_money(search, cost_in_hand).subproblem
    if subproblem is None or not math.isfinite(target):
        return
    fixed_cost = float(search.problem.prices.scaled @ subproblem.fixed)
    grace = Clock(GRACE_SECONDS)
    if (sizes := AnySize.of(subproblem, search.problem.layout)) and sizes.is_relaxable:
        subproblem = sizes.relaxed
    low, high = 0.0, subproblem.budget
    budget, grain, relaxed = high, 0.0, Relaxed(subproblem, clock)
    for _ in range(_NEWTON_STEPS):
        root = relaxed.root if budget == subproblem.budget else relaxed.at(budget)
        if root is None or root.bound < target:
            low = max(low, budget)
        else:
            high = budget
        step = (low + high) / 2
        if root and root.price > 0:
            low = step = min(max(low, budget - (root.bound - target) / root.price), high)
            # What a typical copy costs is the scale on which rounding matters.
            funded = root.counts > 0
            grain = float(subproblem.cost[funded].mean()) if funded.any() else 0.0
        if abs(step - budget) <= 0.03 * grain or (clock.expired and grace.expired):
            break
        budget = step
    least = fixed_cost + low
    search.limit(-least * (1 - RESOLUTION / 2))
    margin = max(search.gap / 2 * least, 0.1 * grain, 1e-9 * cost_in_hand)
    while least + margin < cost_in_hand and not (clock.expired and grace.expired):
        trial = Incumbent(_with_money(search, least + margin), Goal(), clock)
        if (open_part := trial.problem.subproblem) is not None:
            near = steps.relax(trial, steps.likely(trial.problem, open_part))
            steps.round_down(trial, near, near.root, swaps=True)
        if trial.best is not None and trial.value >= target:
            search.offer(trial.best)
            return
        margin *= 4


def prove(search: Incumbent, solver: str) -> None:
    """Search the plans that are cheaper than the one in hand, or else all of them."""
    most = -search.floor
    if search.best is None and (everything := search.problem.subproblem) is not None:
        most = min(most, float(search.problem.prices.scaled @ everything.expand(everything.upper)))
    subproblem = _with_money(search, most).subproblem
    if subproblem is None or most < 0:
        search.limit(search.below_floor)
    elif solver == "milp":
        steps.integer_program(search, subproblem)
    else:
        steps.prove(search, subproblem, search.near)
