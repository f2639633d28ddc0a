"""The solvers: a problem and a goal in, the best plan found and its proof out."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from estimators.arrays import Floats
from planner.solvers import steps, target
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.clock import Clock
from planner.solvers.goal import TIE, Goal, Solution
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

# Listing a subproblem of so few columns to its very optimum takes no longer than to within a gap.
_SMALL = 40
# A goal with a gap this wide wants a quick answer, however small its problem.
_LOOSE_GAP = 1e-3
# Unlimited copies are bought until four times the money adds less than this share of value.
_LEVELLED = 1e-5
# A search for a target that was cut short with a wider gap than this still rounds a relaxation.
_FAR = 0.05
_AS_GOOD_AS_UNLIMITED = 1e6


@runtime_checkable
class SearchesItself(Protocol):
    """An objective with a search of its own, such as a decomposition by question."""

    def search(self, incumbent: Incumbent, subproblem: Subproblem) -> bool:
        """Improve the plan and the bound. Return False to leave the rest to the goal's solver."""


def optimise(
    problem: Problem,
    goal: Goal,
    clock: Clock | None = None,
    start: Solution | Floats | None = None,
) -> Solution | None:
    """Return the best plan that the solver finds; None if there is none, or time ran out first.

    `start` is a plan to beat, or the solution of a like problem with the same columns.
    """
    clock = clock or Clock()
    if goal.target is not None:
        return _cheapest(problem, goal, goal.target, clock, start)
    search = Incumbent(problem, goal, clock)
    if (subproblem := problem.subproblem) is None:
        return None
    _begin(search, start)
    if not _searched_itself(search, subproblem):
        SOLVERS[goal.solver](search, subproblem)
    says_nothing = search.value <= 0 < search.bound and isinstance(problem.objective, Precision)
    if says_nothing or (search.best is None and not search.proven):
        # Rounding found no plan that says anything, but that does not show that none exists.
        search.offer(subproblem.fixed)
        if clock.expired:
            _greedy(search, subproblem)
        elif goal.solver in ("greedy", "local"):
            steps.integer_program(search, subproblem)
    return search.solution()


def cheapest_of_equals(problem: Problem, counts: Floats, clock: Clock) -> Floats:
    """Return the cheapest of the plans whose value is as great as this one's."""
    least = _less_a_tie(problem.objective.value(counts))
    search = Incumbent(problem, Goal(target=least), clock)
    _begin(search, counts)
    if not search.proven:
        target.prove(search, "exact")
    return counts if search.best is None else search.best


def _greedy(search: Incumbent, subproblem: Subproblem) -> Relaxed:
    relaxed = steps.relax(search, steps.likely(search.problem, subproblem))
    steps.round_down(search, relaxed, relaxed.root)
    if relaxed.subproblem is subproblem:
        search.limit(relaxed.root.bound if relaxed.root else -math.inf)
    else:
        search.limit(steps.root_bound(search, subproblem))
    return relaxed


def _local(search: Incumbent, subproblem: Subproblem) -> None:
    relaxed = _greedy(search, subproblem)
    if relaxed.root and not search.finished:
        steps.swap(search, subproblem, relaxed.root.price)
        steps.flip(search, relaxed)


def _exact(search: Incumbent, subproblem: Subproblem) -> None:
    """Round a knapsack and list it. Anything else goes to the tree, whose dives find its plans."""
    if len(subproblem) <= _SMALL and search.goal.gap < _LOOSE_GAP:
        search.gap = 0.0
    if not subproblem.is_knapsack:
        steps.prove(search, subproblem, search.near)
    elif (root := _greedy(search, subproblem).root) and not search.finished:
        steps.prove(search, subproblem, root=root)
    search.gap = search.goal.gap


SOLVERS: dict[str, Callable[[Incumbent, Subproblem], object]] = {
    "exact": _exact,
    "greedy": _greedy,
    "local": _local,
    "milp": steps.integer_program,
}


def _less_a_tie(value: float) -> float:
    return value - TIE * abs(value)


def _begin(search: Incumbent, start: Solution | Floats | None) -> None:
    if start is not None:
        search.near = [start.counts if isinstance(start, Solution) else start]
        search.offer(search.near[0])


def _searched_itself(search: Incumbent, subproblem: Subproblem) -> bool:
    objective = subproblem.objective
    return isinstance(objective, SearchesItself) and objective.search(search, subproblem)


def _cheapest(
    problem: Problem, goal: Goal, value: float, clock: Clock, start: Solution | Floats | None
) -> Solution | None:
    """Return the cheapest plan that reaches a value, or else the best that any budget buys."""
    least = _less_a_tie(value)
    search = Incumbent(problem.with_budget(math.inf), replace(goal, target=least), clock)
    if (subproblem := search.problem.subproblem) is None:
        return None
    _begin(search, start)
    if _searched_itself(search, subproblem):
        return search.solution()
    # A tree needs no first plan, unless that is all that limits the copies of some study.
    is_bounded = subproblem.upper.max(initial=0.0) < _AS_GOOD_AS_UNLIMITED
    by_tree = goal.solver == "exact" and not subproblem.is_knapsack
    if tree_first := by_tree and is_bounded:
        target.prove(search, goal.solver)
    if search.best is None:
        found = _reaching(problem, least, Goal(goal.solver, goal.gap), clock)
        if found is None:
            return None
        if not search.offer(found.counts):
            return replace(found, bound=math.inf, reached=False)
        # Only a tolerance could have hidden this plan from the tree, so its bound is void.
        search.bound = 0.0 if search.bound < search.best_score else search.bound
    if goal.solver != "milp" and not (search.proven or (tree_first and search.gap_so_far < _FAR)):
        target.round_up_from_relaxation(search, least)
    if goal.solver in ("exact", "milp") and not search.finished:
        target.prove(search, goal.solver)
    return search.solution()


def _reaching(problem: Problem, least: float, goal: Goal, clock: Clock) -> Solution | None:
    """Return any plan that reaches a value, or else the best that unlimited money buys."""
    if (subproblem := problem.with_budget(math.inf).subproblem) is None:
        return None
    unlimited = np.isinf(problem.upper[subproblem.columns]) & (subproblem.cost > 0)
    once = np.where(unlimited, np.minimum(subproblem.upper, 1.0), subproblem.upper)
    budget = 2 * problem.cost(subproblem.expand(once))
    ample = 2 * problem.cost(subproblem.expand(subproblem.upper))
    before = -math.inf
    while True:
        attempt = problem.with_budget(budget)
        solution = optimise(attempt, replace(goal, solver="greedy"), clock)
        if solution and solution.value >= least:
            return solution
        levelled = solution is not None and solution.bound <= before * (1 + _LEVELLED)
        if levelled or budget >= ample or clock.expired:
            return _reach_or_best(attempt, least, goal, clock, solution)
        before = solution.bound if solution else before
        short = least / solution.value if solution and solution.value else 1.0
        budget = min(budget * min(max(4.0, 1.5 * short), 100.0), ample)


def _reach_or_best(
    problem: Problem, least: float, goal: Goal, clock: Clock, start: Solution | None
) -> Solution | None:
    """Return the first plan found that reaches a value, or else the best that there is."""
    if goal.solver in ("exact", "milp") and math.isfinite(least):
        first = replace(goal, gap=0.0, to_beat=_less_a_tie(least))
        start = optimise(problem, first, clock, start) or start
    if start is not None and (start.value >= least or clock.expired):
        return start
    return optimise(problem, goal, clock, start)
