"""The steps that solvers are made of. Each improves a search's plan, or its bound.

HiGHS is imported only by the steps that need it, since a knapsack is usually solved without.
"""

import math
from collections.abc import Sequence

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Relaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.enumeration.leaves import enumerate_leaf
from planner.solvers.heuristics import local_search
from planner.solvers.heuristics.rounding import filled, pruned
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.any_size import AnySize
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem


def relax(search: Incumbent, subproblem: Subproblem) -> Relaxed:
    """Return a subproblem's relaxation, solved as closely as the search's gap needs."""
    return Relaxed(subproblem, search.clock, max(search.gap / 10, 1e-6))


def likely(problem: Problem, subproblem: Subproblem) -> Subproblem:
    """Return the subproblem with only the cluster sizes that a heuristic should look at."""
    sizes = AnySize.of(subproblem, problem.layout)
    part = sizes.likely() if sizes else None
    return subproblem if part is None else part


def root_bound(search: Incumbent, subproblem: Subproblem) -> float:
    """Return the bound of a subproblem's relaxation, with every cluster size allowed for."""
    sizes = AnySize.of(subproblem, search.problem.layout)
    root = relax(search, sizes.relaxed if sizes and sizes.is_relaxable else subproblem).root
    return root.bound if root else -math.inf


def round_down(
    search: Incumbent, relaxed: Relaxed, node: Relaxation | None, *, swaps: bool = False
) -> None:
    """Offer a rounded relaxation with the rest of its money spent, unless its bound is too low."""
    if node is None or node.bound < search.floor or (counts := relaxed.rounded(node)) is None:
        return
    part = node.proof.subproblem
    if swaps:
        search.offer(local_search.improved(part, counts, node.price, search.clock))
    else:
        search.offer(part.expand(filled(part, pruned(part, counts), search.clock)))


def swap(search: Incumbent, subproblem: Subproblem, price: float) -> None:
    """Add, drop and swap studies of the best plan while that helps."""
    if search.best is not None:
        counts = subproblem.restrict(search.best)
        search.offer(local_search.swapped(subproblem, counts, price, search.clock))


def flip(search: Incumbent, relaxed: Relaxed) -> None:
    """Open or close each family and dear prerequisite in turn, while any of that helps."""
    subproblem, before = relaxed.subproblem, None
    while search.best is not None and search.best is not before:
        before = search.best
        for flipped in local_search.flips(subproblem, subproblem.restrict(before)):
            if search.finished:
                return
            round_down(search, relaxed, relaxed.of_part(flipped), swaps=True)


def prove(
    search: Incumbent,
    subproblem: Subproblem,
    near: Sequence[Floats] = (),
    root: Relaxation | None = None,
) -> None:
    """Close the gap on a subproblem that holds every plan above the search's floor.

    `near` are counts of the whole problem around which the best plan is likely to be. `root` is
    the relaxation of a knapsack, if it is at hand.
    """
    target = search.goal.target
    outside = -math.inf if target is None else search.below_floor
    rest: Subproblem | None = subproblem
    if subproblem.is_knapsack:
        root = root or rank(subproblem)
        assert isinstance(root.proof, DualBound)
        search.limit(max(enumerate_leaf(search, root.proof), outside))
        search.gap = search.goal.gap
        if search.finished:
            return
        rest = root.proof.within(search.floor if target is None else target)
        outside, near = search.below_floor, [subproblem.expand(root.counts)]
    elif (sizes := AnySize.of(subproblem, search.problem.layout)) and sizes.is_relaxable:
        from planner.solvers.enumeration.cluster_sizes import branch_on_any_size

        branch_on_any_size(search, sizes, outside, near)
        return
    if _is_open(search, rest, outside):
        from planner.solvers.enumeration.branch_and_bound import branch_and_cut

        assert rest is not None
        branch_and_cut(search, rest, outside, near)


def integer_program(search: Incumbent, subproblem: Subproblem, near: Sequence[Floats] = ()) -> None:
    """Give HiGHS a subproblem that holds every plan above the search's floor."""
    if _is_open(search, subproblem, outside := search.below_floor):
        from planner.solvers.milp.integer import solve_integer
        from planner.solvers.milp.program import Program

        solve_integer(search, Program.of(search, subproblem, near), outside, heuristics=False)


def _is_open(search: Incumbent, subproblem: Subproblem | None, outside: float) -> bool:
    """Return whether a subproblem leaves anything to choose. If not, the search is over."""
    if subproblem is not None and len(subproblem):
        return True
    if subproblem is not None:
        search.offer(subproblem.fixed)
    search.limit(outside)
    return False
