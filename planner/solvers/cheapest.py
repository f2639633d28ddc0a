"""The reverse question: the cheapest plan that reaches a precision."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats
from planner.solvers import steps
from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.clock import Clock
from planner.solvers.enumeration.branch_and_bound import Tree
from planner.solvers.enumeration.dynamic_program import TooManyStatesError, listings
from planner.solvers.incumbent import RESOLUTION, TIE, Incumbent
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem
from planner.solvers.solve import solve

_NEWTON_STEPS = 12
# Unlimited copies are bought until four times the money adds less than this share of precision.
_LEVELLED = 1e-5


@dataclass(frozen=True)
class Cheapest:
    """A plan that reaches the target, and a cost below which none does.

    If `reached` is false, the plan is the most precise that any budget buys.
    """

    counts: Floats
    reached: bool
    cost_bound: float


class _Bargain:
    """The cheapest plan so far that reaches the target. Costs are in the search's unit."""

    def __init__(self, problem: Problem, target: float, counts: Floats, gap: float) -> None:
        self.problem, self.target, self.counts, self.gap = problem, target, counts, gap
        self.bound = 0.0

    @property
    def cost(self) -> float:
        return float(self.problem.prices.scaled @ self.counts)

    @property
    def ceiling(self) -> float:
        """The cost above which a plan is of no more interest."""
        ceiling = self.cost * (1 - max(0.999 * self.gap, TIE))
        return math.floor(ceiling) if self.problem.prices.unit else ceiling

    @property
    def proven(self) -> bool:
        return self.bound > self.ceiling or self.bound >= self.cost * (1 - RESOLUTION)

    def at(self, cost: float) -> Problem:
        return self.problem.with_budget(self.problem.prices.money(cost))

    def offer(self, counts: Floats | None) -> bool:
        problem = self.problem
        if counts is None or problem.objective.precision(counts) < self.target:
            return False
        if problem.prices.scaled @ counts < self.cost and problem.fits(counts):
            self.counts = counts
        return True

    def none_within(self, cost: float) -> None:
        """Record that no plan cheaper than the one held costs this or less."""
        above = math.floor(cost) + 1 if self.problem.prices.unit else math.nextafter(cost, math.inf)
        self.bound = max(self.bound, min(above, self.cost))


def cheapest(
    problem: Problem,
    precision: float,
    solver: str = "exact",
    gap: float = 0.0,
    clock: Clock | None = None,
    start: Floats | None = None,
) -> Cheapest | None:
    """The cheapest plan of this precision, whatever the budget; None if no plan meets the rules.

    `start` is a plan that is known to reach it.
    """
    clock, target = clock or Clock(), precision * (1 - TIE)
    counts = _reaching(problem, target, solver, gap, clock) if start is None else start
    if counts is None:
        return None
    if problem.objective.precision(counts) < target:
        return Cheapest(counts, False, math.inf)
    bargain = _Bargain(problem.with_budget(math.inf), target, counts, gap)
    if solver != "milp":
        _round_up_from_relaxation(bargain, clock)
    if solver in ("exact", "milp") and not bargain.proven:
        _prove(bargain, clock, listing=solver == "exact")
    if bargain.proven:
        bargain.none_within(bargain.ceiling)
    return Cheapest(bargain.counts, True, problem.prices.money(min(bargain.bound, bargain.cost)))


def _reaching(
    problem: Problem, target: float, solver: str, gap: float, clock: Clock
) -> Floats | None:
    """Any plan that reaches the target, or else the best that unlimited money buys."""
    if (subproblem := problem.with_budget(math.inf).subproblem) is None:
        return None
    unlimited = np.isinf(problem.upper[subproblem.columns]) & (subproblem.cost > 0)
    once = np.where(unlimited, np.minimum(subproblem.upper, 1.0), subproblem.upper)
    budget = 2 * problem.cost(subproblem.expand(once))
    ample = 2 * problem.cost(subproblem.expand(subproblem.upper))
    before = -math.inf
    while True:
        attempt = problem.with_budget(budget)
        solution = solve(attempt, "greedy", gap, clock)
        levelled = solution is not None and solution.bound <= before * (1 + _LEVELLED)
        if solution and solution.precision >= target:
            return solution.counts
        if levelled or budget >= ample or clock.expired:
            final = solve(attempt, solver, gap, clock, solution.counts if solution else None)
            return final.counts if final else None
        before = solution.bound if solution else before
        short = target / solution.precision if solution and solution.precision else 1.0
        budget = min(budget * min(max(4.0, 1.5 * short), 100.0), ample)


def _round_up_from_relaxation(bargain: _Bargain, clock: Clock) -> None:
    """Find the least cost with fractions, by Newton's method, and try budgets just above it."""
    if (subproblem := bargain.at(bargain.cost).subproblem) is None:
        return
    fixed_cost = float(bargain.problem.prices.scaled @ subproblem.fixed)
    low, high = 0.0, subproblem.budget
    budget, grain, relaxed = high, 0.0, Relaxed(subproblem, clock)
    for _ in range(_NEWTON_STEPS):
        root = relaxed.root if budget == subproblem.budget else relaxed.at(budget)
        if root is None or root.bound < bargain.target:
            low = max(low, budget)
        else:
            high = budget
        step = (low + high) / 2
        if root and root.price > 0:
            low = step = min(max(low, budget - (root.bound - bargain.target) / root.price), high)
            # What a typical copy costs is the scale on which rounding matters.
            funded = root.counts > 0
            grain = float(subproblem.cost[funded].mean()) if funded.any() else 0.0
        if abs(step - budget) <= 0.03 * grain or clock.expired:
            break
        budget = step
    bargain.bound = (fixed_cost + low) * (1 - RESOLUTION)
    margin = max(bargain.gap / 2 * (fixed_cost + low), 0.1 * grain, 1e-9 * bargain.cost)
    while (cost := fixed_cost + low + margin) < bargain.cost and not clock.expired:
        search = Incumbent(bargain.at(cost), 0.0, clock)
        if (open_part := search.problem.subproblem) is not None:
            steps.relax_and_round(search, open_part, swap=True)
        if bargain.offer(search.best):
            return
        margin *= 4


def _prove(bargain: _Bargain, clock: Clock, *, listing: bool) -> None:
    ceiling = bargain.ceiling
    problem = bargain.at(max(ceiling, 0.0))
    subproblem, near = problem.subproblem, bargain.counts
    if listing and subproblem is not None:
        relaxed = Relaxed(subproblem, clock)
        tree = Tree(relaxed, lambda: bargain.target)
        listed = all(_list_leaf(bargain, leaf.proof, ceiling, clock) for leaf in tree.leaves())
        if relaxed.root is None or (listed and tree.complete):
            subproblem = None
        else:
            near, subproblem = (
                subproblem.expand(relaxed.root.counts),
                relaxed.root.proof.within(bargain.target),
            )
    if subproblem is not None and len(subproblem):
        _integer_program(bargain, problem, subproblem, near, clock)
    else:
        bargain.offer(None if subproblem is None else subproblem.fixed)
        bargain.none_within(bargain.ceiling)


def _list_leaf(bargain: _Bargain, proof: DualBound, budget: float, clock: Clock) -> bool:
    """Money left unspent is a loss too, so the cheapest plans are among the first listed."""

    def floor() -> float:
        return bargain.target + proof.price * max(budget - bargain.ceiling, 0.0)

    with suppress(TooManyStatesError):
        for listing, depth in listings(proof, floor, clock):
            bargain.offer(listing.cheapest(bargain.target))
            if depth <= floor():
                return True
    return False


def _integer_program(
    bargain: _Bargain, problem: Problem, subproblem: Subproblem, near: Floats, clock: Clock
) -> None:
    from planner.solvers.milp.integer import cutting_rounds
    from planner.solvers.milp.linear import SPAN, LinearModel
    from planner.solvers.milp.outer_approximation import OuterApproximation

    model, ceiling = LinearModel.of(subproblem), bargain.ceiling
    cuts = OuterApproximation(model, subproblem, bargain.target or 1.0)
    cuts.touch(subproblem.restrict(near))
    model.lower[cuts.total] = bargain.target / cuts.unit
    if model.lower[cuts.total] > model.upper[cuts.total]:
        bargain.none_within(ceiling)
        return
    fixed_cost = float(problem.prices.scaled @ subproblem.fixed)
    # Whole costs let HiGHS round its bounds.
    unit = (
        1.0
        if problem.prices.unit and subproblem.budget < 1e7
        else (subproblem.budget or 1.0) / SPAN
    )
    parts = [(problem, subproblem, cuts)]

    def floor() -> float:
        return (fixed_cost - bargain.ceiling) / unit - 1e-6

    rounds = cutting_rounds(model, -subproblem.cost / unit, parts, floor, bargain.gap / 2, clock)
    for counts, bound in rounds:
        if counts is None and bound <= floor():
            bargain.none_within(bargain.ceiling)
        else:
            bargain.offer(None if counts is None else subproblem.expand(counts))
            bargain.bound = max(bargain.bound, min(fixed_cost - bound * unit, ceiling))
        if bargain.proven:
            return


def cheapest_of_equals(problem: Problem, counts: Floats, clock: Clock) -> Floats:
    """Among the plans as precise as this one, the cheapest."""
    target = problem.objective.precision(counts) * (1 - TIE)
    bargain = _Bargain(problem, target, counts, 0.0)
    if bargain.cost:
        _prove(bargain, clock, listing=True)
    return bargain.counts
