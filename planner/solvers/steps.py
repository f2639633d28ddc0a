"""The steps that solvers are made of. Each improves a search's plan, or its bound."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from planner.solvers import local
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.ranking import Relaxation, rank
from planner.solvers.relaxation import Relaxed, filled, pruned
from planner.solvers.search import Search
from planner.solvers.states import TIE, Listing, TooManyStatesError

# The pairs of partial plans worth listing before the integer program is likely to be faster.
_EFFORT, _EFFORT_A_COLUMN = 400_000, 20_000
_FIRST_COLUMNS = 32


def relax_and_round(search: Search, core: Core, *, swap: bool = False) -> Relaxation | None:
    """Offer the rounded relaxation of a core, unless its bound shows that to be pointless."""
    relaxed = Relaxed(core, search.clock, max(search.gap / 10, 1e-7))
    root = relaxed.root
    if root and root.bound >= search.floor and (counts := relaxed.rounded()) is not None:
        counts = filled(core, pruned(core, counts))
        whole = (
            local.swapped(core, counts, root.price, search.clock) if swap else core.expand(counts)
        )
        search.offer(whole)
    return root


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


def listings(
    core: Core, root: Relaxation, enough: Callable[[], float], clock: Clock
) -> Iterator[tuple[Listing, float]]:
    """List a knapsack core with ever greater allowances, up to the one that is enough."""
    effort = float(_EFFORT + _EFFORT_A_COLUMN * len(core))
    allowance, losses = math.inf, np.abs(root.reduced)
    if len(core) > _FIRST_COLUMNS:
        allowance = max(np.partition(losses, _FIRST_COLUMNS)[_FIRST_COLUMNS], 1e-7 * root.bound)
    while True:
        # Nearly enough is not worth a round of its own.
        allowance = enough() if allowance > enough() / 2 else allowance
        listing = Listing(core, root, allowance, effort, clock)
        yield listing, allowance
        allowance, effort = 3 * allowance, listing.effort_left


def list_states(search: Search, core: Core, root: Relaxation) -> bool:
    """Prove a knapsack core by listing. False if that takes too long."""

    def enough() -> float:
        return root.bound - max(search.floor, 0.0)

    with suppress(TooManyStatesError):
        for listing, allowance in listings(core, root, enough, search.clock):
            best = listing.most_precise()
            if (counts := listing.cheapest(best - abs(best) * TIE)) is not None:
                search.offer(core.expand(counts))
            if best >= root.bound - allowance or allowance >= enough():
                search.limit(max(best, root.bound - allowance))
                break
    return search.proven


def close_gap(search: Search, core: Core, root: Relaxation) -> None:
    """Fix every column whose reduced cost exceeds the gap, and solve what is left exactly."""
    if core.is_knapsack and list_states(search, core, root):
        return
    floor = search.floor
    rest = core.narrowed(*root.box(core, floor)) if search.best is not None else core
    if rest is None:
        search.limit(floor)
    elif not (rest.is_knapsack and not core.is_knapsack and list_states(search, rest, rank(rest))):
        integer_program(search, rest, core.expand(root.counts))


def integer_program(search: Search, core: Core, relaxed: np.ndarray | None = None) -> None:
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
