"""The solvers: one problem in, the most precise plan found and its proof out."""

import math
from collections.abc import Callable

from estimators.model import Floats
from planner.solvers import steps
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.problem import Problem
from planner.solvers.relaxation import Relaxed
from planner.solvers.search import Search, Solution

# Listing a core of so few columns to its very optimum takes no longer than to within a gap.
_SMALL = 40


def _greedy(search: Search, core: Core) -> Relaxed:
    relaxed = steps.relax_and_round(search, core)
    search.limit(relaxed.root.bound if relaxed.root else -math.inf)
    return relaxed


def _local(search: Search, core: Core) -> None:
    if (root := _greedy(search, core).root) and not search.finished:
        steps.swap(search, core, root.price)
        steps.flip(search, core)


def _exact(search: Search, core: Core) -> None:
    gap = search.gap
    if len(core) <= _SMALL:
        search.gap = 0.0
    relaxed = _greedy(search, core)
    if relaxed.root and not search.finished:
        steps.swap(search, core, relaxed.root.price)
    if not search.finished:
        steps.list_leaves(search, relaxed)
    search.gap = gap
    if relaxed.root and not search.finished:
        steps.fix_and_solve(search, relaxed.root)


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
