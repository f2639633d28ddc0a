"""The steps that solvers are made of. Each improves a search's plan, or its bound."""

import math
from contextlib import suppress

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Relaxation
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.enumeration.branch_and_bound import Tree
from planner.solvers.enumeration.dynamic_program import TooManyStatesError, listings
from planner.solvers.goal import TIE
from planner.solvers.heuristics import local_search
from planner.solvers.heuristics.rounding import filled, floored, pruned
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.subproblem import Subproblem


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


def list_leaves(search: Incumbent, relaxed: Relaxed) -> None:
    """Split on the prerequisites and list each part, until one proves too large for that."""
    tree, settled = Tree(relaxed, lambda: search.floor), -math.inf
    for leaf in tree.leaves():
        bound = _leaf_bound(search, leaf, is_root=leaf is relaxed.root)
        settled = max(settled, bound)
        if bound > search.ceiling:
            break
    search.limit(max(settled, tree.bound))


def fix_and_solve(search: Incumbent, root: Relaxation) -> None:
    """Fix every column whose reduced cost exceeds the gap, and give HiGHS the rest."""
    subproblem = root.proof.subproblem
    rest = subproblem if search.best is None else root.proof.within(search.floor)
    if rest is None:
        search.limit(search.floor)
    else:
        integer_program(search, rest, subproblem.expand(root.counts))


def _leaf_bound(search: Incumbent, leaf: Relaxation, *, is_root: bool) -> float:
    """Solve a leaf by listing. Its bound stays above the floor if that takes too long."""
    subproblem, bound = leaf.proof.subproblem, leaf.bound
    if (
        not is_root
        and (subproblem.rows.slack(counts := floored(subproblem, leaf.counts)) >= 0).all()
    ):
        _offer_filled(search, subproblem, counts, leaf.price)
    if bound < search.floor or not isinstance(leaf.proof, DualBound):
        return bound
    with suppress(TooManyStatesError):
        for listing, depth in listings(leaf.proof, lambda: max(search.floor, 0.0), search.clock):
            best = listing.most_precise()
            if (found := listing.cheapest(best - abs(best) * TIE)) is not None:
                search.offer(found)
            bound = max(best, depth) if depth > 0 else best
            if best >= depth or depth <= max(search.floor, 0.0):
                break
    return bound


def integer_program(search: Incumbent, subproblem: Subproblem, near: Floats | None = None) -> None:
    """Solve a subproblem outside of which no plan is above the search's floor."""
    # Imported here, since it loads HiGHS.
    from planner.solvers.milp.integer import solve_integer

    solve_integer(search, subproblem, near)
