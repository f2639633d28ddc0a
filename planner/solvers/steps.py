"""The steps that solvers are made of. Each improves a search's plan, or its bound."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Relaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.enumeration.leaves import enumerate_leaf
from planner.solvers.heuristics import local_search
from planner.solvers.heuristics.rounding import filled, pruned
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.subproblem import Subproblem

if TYPE_CHECKING:
    from planner.solvers.milp.program import Program


def relax_and_round(search: Incumbent, subproblem: Subproblem, *, swap: bool = False) -> Relaxed:
    """Offer the rounded relaxation of a subproblem, unless its bound shows that to be pointless."""
    relaxed = Relaxed(subproblem, search.clock, max(search.gap / 10, 1e-6))
    root = relaxed.root
    if root and root.bound >= search.floor and (counts := relaxed.rounded()) is not None:
        _offer_filled(search, subproblem, counts, root.price if swap else None)
    return relaxed


def _offer_filled(
    search: Incumbent, subproblem: Subproblem, counts: Floats, price: float | None
) -> None:
    counts = filled(subproblem, pruned(subproblem, counts), search.clock)
    search.offer(
        subproblem.expand(counts)
        if price is None
        else local_search.swapped(subproblem, counts, price, search.clock)
    )


def swap(search: Incumbent, subproblem: Subproblem, price: float) -> None:
    if search.best is not None:
        search.offer(
            local_search.swapped(subproblem, subproblem.restrict(search.best), price, search.clock)
        )


def flip(search: Incumbent, subproblem: Subproblem) -> None:
    """Open or close each family and dear prerequisite in turn, while any of that helps."""
    before = None
    while search.best is not None and search.best is not before:
        before = search.best
        for flipped in local_search.flips(subproblem, subproblem.restrict(before)):
            if search.finished:
                return
            if flipped is not None:
                relax_and_round(search, flipped, swap=True)


def prove(
    search: Incumbent,
    subproblem: Subproblem,
    near: Sequence[Floats] = (),
    root: Relaxation | None = None,
) -> None:
    """Close the gap on a subproblem that holds every plan above the search's floor.

    `near` are counts of the whole problem around which the best plan is likely to be.
    """
    outside = -math.inf if search.goal.target is None else search.below_floor
    rest: Subproblem | None = subproblem
    if subproblem.is_knapsack:
        root = root or rank(subproblem)
        assert isinstance(root.proof, DualBound)
        search.limit(max(enumerate_leaf(search, root.proof), outside))
        search.gap = search.goal.gap
        if search.finished:
            return
        rest, outside = root.proof.within(_least_value(search)), search.below_floor
        near = [subproblem.expand(root.counts)]
    if rest is not None and len(rest):
        _branch_and_cut(search, rest, outside, near)
        return
    if rest is not None:
        search.offer(rest.fixed)
    search.limit(outside)


def integer_program(search: Incumbent, subproblem: Subproblem, near: Sequence[Floats] = ()) -> None:
    """Give HiGHS a subproblem that holds every plan above the search's floor."""
    # Imported here, since it loads HiGHS.
    from planner.solvers.milp.integer import solve_integer

    outside = search.below_floor
    if len(subproblem):
        solve_integer(search, _program(search, subproblem, near), outside, heuristics=False)
    else:
        search.offer(subproblem.fixed)
        search.limit(outside)


def _least_value(search: Incumbent) -> float:
    return search.floor if search.goal.target is None else search.goal.target


def _program(search: Incumbent, subproblem: Subproblem, near: Sequence[Floats]) -> "Program":
    from planner.solvers.milp.curves import NARROW_FAN
    from planner.solvers.milp.program import Program

    fixed_cost = float(search.problem.prices.scaled @ subproblem.fixed)
    scale = search.bound if 0 < search.bound < math.inf else None
    program = Program(subproblem, search.goal.target, fixed_cost, scale)
    for counts in near:
        program.cuts.touch(subproblem.restrict(counts), NARROW_FAN)
    return program


def _branch_and_cut(
    search: Incumbent, subproblem: Subproblem, outside: float, near: Sequence[Floats]
) -> None:
    from planner.solvers.bounds.linear_program import LinearRelaxation
    from planner.solvers.enumeration.branch_and_bound import Tree
    from planner.solvers.milp.integer import solve_integer

    program = _program(search, subproblem, near)
    tree = Tree(search, LinearRelaxation(program, search.clock), outside)
    tree.run(20_000)
    global NODES
    NODES = tree.nodes
    search.gap = search.goal.gap
    if not search.finished:
        solve_integer(search, program, max(outside, search.below_floor), heuristics=True)
