"""The solvers: one problem in, the most precise plan found and its proof out."""

import math
from collections.abc import Callable

from estimators.arrays import Floats
from planner.solvers import steps
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.clock import Clock
from planner.solvers.incumbent import Incumbent, Solution
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

# Listing a subproblem of so few columns to its very optimum takes no longer than to within a gap.
_SMALL = 40


def _greedy(search: Incumbent, subproblem: Subproblem) -> Relaxed:
    relaxed = steps.relax_and_round(search, subproblem)
    search.limit(relaxed.root.bound if relaxed.root else -math.inf)
    return relaxed


def _local(search: Incumbent, subproblem: Subproblem) -> None:
    if (root := _greedy(search, subproblem).root) and not search.finished:
        steps.swap(search, subproblem, root.price)
        steps.flip(search, subproblem)


def _exact(search: Incumbent, subproblem: Subproblem) -> None:
    gap = search.gap
    if len(subproblem) <= _SMALL:
        search.gap = 0.0
    relaxed = _greedy(search, subproblem)
    if relaxed.root and not search.finished:
        steps.swap(search, subproblem, relaxed.root.price)
    if not search.finished:
        steps.list_leaves(search, relaxed)
    search.gap = gap
    if relaxed.root and not search.finished:
        steps.fix_and_solve(search, relaxed.root)


SOLVERS: dict[str, Callable[[Incumbent, Subproblem], object]] = {
    "exact": _exact,
    "greedy": _greedy,
    "local": _local,
    "milp": steps.integer_program,
}


def solve(
    problem: Problem,
    solver: str = "exact",
    gap: float = 0.0,
    clock: Clock | None = None,
    start: Floats | None = None,
) -> Solution | None:
    """The most precise plan that the solver finds; None if there is none, or time ran out first.

    `start` is a plan to beat. It is ignored unless it meets the problem's rules.
    """
    search = Incumbent(problem, gap, clock or Clock())
    if (subproblem := problem.subproblem) is None:
        return None
    if start is not None:
        search.offer(start)
    SOLVERS[solver](search, subproblem)
    if search.precision <= 0 < search.bound:
        # Rounding found no plan that says anything, but that does not show that none exists.
        search.offer(subproblem.fixed)
        if search.clock.expired:
            steps.relax_and_round(search, subproblem)
        elif solver in ("greedy", "local"):
            steps.integer_program(search, subproblem)
    return search.solution()
