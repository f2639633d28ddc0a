"""The solvers: one problem in, the most precise plan found and its proof out."""

import math
from collections.abc import Callable

from estimators.model import Floats
from planner.solvers import steps
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.problem import Problem
from planner.solvers.ranking import Relaxation
from planner.solvers.search import Search, Solution


def _greedy(search: Search, core: Core) -> Relaxation | None:
    root = steps.relax_and_round(search, core)
    search.limit(root.bound if root else -math.inf)
    return root


def _local(search: Search, core: Core) -> None:
    if (root := _greedy(search, core)) and not search.finished:
        steps.swap(search, core, root.price)
        steps.flip(search, core)


def _exact(search: Search, core: Core) -> None:
    root = _greedy(search, core)
    if root and not search.finished:
        steps.swap(search, core, root.price)
    if root and not search.finished:
        steps.close_gap(search, core, root)


SOLVERS: dict[str, Callable[[Search, Core], object]] = {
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
    search = Search(problem, gap, clock or Clock())
    if (core := problem.core) is None:
        return None
    if start is not None:
        search.offer(start)
    SOLVERS[solver](search, core)
    if search.precision <= 0 < search.bound:
        # Rounding found no plan that says anything, but that does not show that none exists.
        search.offer(core.fixed)
        if search.clock.expired:
            steps.relax_and_round(search, core)
        elif solver in ("greedy", "local"):
            steps.integer_program(search, core)
    return search.solution()
