"""Settle one part of a search by dynamic programming."""

import math
from contextlib import suppress
from dataclasses import replace

from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.enumeration.dynamic_program import TooManyStatesError, listings
from planner.solvers.goal import TIE
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.subproblem import Subproblem


def enumerate_leaf(search: Incumbent, proof: DualBound) -> float:
    """Offer the best plan of a proof's subproblem, and return a bound on the score of the others.

    The bound stays above the search's ceiling if the plans are too many to list.
    """
    if search.goal.target is None:
        return _most_precise(search, proof)
    return _cheapest(search, proof, search.goal.target)


def _most_precise(search: Incumbent, proof: DualBound) -> float:
    bound = proof.bound
    if bound < search.floor:
        return bound
    with suppress(TooManyStatesError):
        for listing in listings(proof, lambda: max(search.floor, 0.0), search.clock):
            best, depth = listing.most_precise(), listing.depth
            if (found := listing.cheapest(best - abs(best) * TIE)) is not None:
                search.offer(found)
            bound = max(best, depth) if depth > 0 else best
            if best >= depth or depth <= max(search.floor, 0.0):
                break
    return bound


def could_win(search: Incumbent, proof: DualBound) -> Subproblem | None:
    """Return the part of a proof's subproblem that may hold a plan above the search's floor."""
    if search.goal.target is None:
        return proof.within(search.floor)
    cheaper = _cheaper(search, proof)
    return None if cheaper is None else cheaper.within(search.goal.target)


def _cheaper(search: Incumbent, proof: DualBound) -> DualBound | None:
    """Return the proof for the money that a plan must save on, under a target."""
    subproblem = proof.subproblem
    left = -search.floor - float(search.problem.prices.scaled @ subproblem.fixed)
    if left >= subproblem.budget:
        return proof
    return DualBound(replace(subproblem, budget=left), proof.multipliers) if left >= 0 else None


def _cheapest(search: Incumbent, whole: DualBound, target: float) -> float:
    prices, most = search.problem.prices.scaled, -search.floor
    if (proof := _cheaper(search, whole)) is None:
        return -math.inf
    if not math.isfinite(target):
        return math.inf

    def floor() -> float:
        # Money left unspent is a loss too, so a cheaper plan in hand leaves less to list.
        saved = most + search.floor if math.isfinite(most) else 0.0
        return target + proof.price * max(saved, 0.0)

    with suppress(TooManyStatesError):
        for listing in listings(proof, floor, search.clock):
            if (counts := listing.cheapest(target)) is not None:
                search.offer(counts)
            if listing.depth <= floor():
                listed = -math.inf if counts is None else -float(prices @ counts)
                return max(listed, search.below_floor)
    return math.inf
