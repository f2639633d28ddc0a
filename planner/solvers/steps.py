"""The steps that solvers are made of. Each improves a search's plan, or its bound."""

import math
from contextlib import suppress

import numpy as np

from estimators.model import Floats
from planner.solvers import local
from planner.solvers.branching import Tree
from planner.solvers.core import Core
from planner.solvers.duality import Relaxation
from planner.solvers.listing import TooManyStatesError, listings
from planner.solvers.relaxation import Relaxed, filled, floored, pruned
from planner.solvers.search import TIE, Search


def relax_and_round(search: Search, core: Core, *, swap: bool = False) -> Relaxed:
    """Offer the rounded relaxation of a core, unless its bound shows that to be pointless."""
    relaxed = Relaxed(core, search.clock, max(search.gap / 10, 1e-6))
    root = relaxed.root
    if root and root.bound >= search.floor and (counts := relaxed.rounded()) is not None:
        _offer_filled(search, core, counts, root.price if swap else None)
    return relaxed


def _offer_filled(search: Search, core: Core, counts: Floats, price: float | None) -> None:
    counts = filled(core, pruned(core, counts), search.clock)
    search.offer(
        core.expand(counts) if price is None else local.swapped(core, counts, price, search.clock)
    )


def swap(search: Search, core: Core, price: float) -> None:
    if search.best is not None:
        search.offer(local.swapped(core, core.restrict(search.best), price, search.clock))


def flip(search: Search, core: Core) -> None:
    """Open or close each family and dear prerequisite in turn, while any of that helps."""
    before = None
    while search.best is not None and search.best is not before:
        before = search.best
        for flipped in local.flips(core, core.restrict(before)):
            if search.finished:
                return
            if flipped is not None:
                relax_and_round(search, flipped, swap=True)


def list_leaves(search: Search, relaxed: Relaxed) -> None:
    """Split on the prerequisites and list each part, until one proves too large for that."""
    tree, settled = Tree(relaxed, lambda: search.floor), -math.inf
    for leaf in tree.leaves():
        bound = _leaf_bound(search, leaf, is_root=leaf is relaxed.root)
        settled = max(settled, bound)
        if bound > search.ceiling:
            break
    search.limit(max(settled, tree.bound))


def fix_and_solve(search: Search, root: Relaxation) -> None:
    """Fix every column whose reduced cost exceeds the gap, and give HiGHS the rest."""
    core = root.proof.core
    rest = core if search.best is None else root.proof.within(search.floor)
    if rest is None:
        search.limit(search.floor)
    else:
        integer_program(search, rest, core.expand(root.counts))


def _leaf_bound(search: Search, leaf: Relaxation, *, is_root: bool) -> float:
    """Solve a leaf by listing. Its bound stays above the floor if that takes too long."""
    core, bound = leaf.proof.core, leaf.bound
    if not is_root and (core.rows.slack(counts := floored(core, leaf.counts)) >= 0).all():
        _offer_filled(search, core, counts, leaf.price)
    if bound < search.floor:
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


def integer_program(search: Search, core: Core, relaxed: Floats | None = None) -> None:
    """Solve a core outside of which no plan is above the search's floor."""
    from planner.solvers.cuts import NARROW_FAN, PrecisionCuts, crude_bound
    from planner.solvers.integer import cutting_rounds
    from planner.solvers.linear import LinearModel

    outside = search.floor
    scale = min(search.bound, crude_bound(core))
    search.limit(max(scale, outside))
    if not len(core):
        search.offer(core.fixed)
        search.limit(outside)
        return
    model = LinearModel.of(core)
    cuts = PrecisionCuts(model, core, scale or 1.0)
    if relaxed is not None:
        cuts.touch(core.restrict(relaxed))
    if search.best is not None:
        cuts.touch(core.restrict(search.best), NARROW_FAN)
    goal = (np.arange(len(model.upper)) == cuts.total) * 1.0
    parts = [(search.problem, core, cuts)]
    rounds = cutting_rounds(
        model, goal, parts, lambda: search.floor / cuts.unit, search.gap / 2, search.clock
    )
    for counts, bound in rounds:
        if counts is not None:
            search.offer(core.expand(counts))
        search.limit(max(bound * cuts.unit, outside))
        if search.finished:
            break
