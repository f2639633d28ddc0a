"""Relax a subproblem, and round the result to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Relaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.model.subproblem import Subproblem, affordable

if TYPE_CHECKING:
    from planner.solvers.bounds.linear_program import LinearRelaxation

_DIVE_STEPS = 200
_WHOLE = 1e-9


class Relaxed:
    """A subproblem's relaxation, and a plan rounded down from it.

    Attributes
    ----------
    root
        None if not even fractions of studies can meet the rules.
    """

    def __init__(self, subproblem: Subproblem, clock: Clock, tolerance: float = 1e-5) -> None:
        self.subproblem, self.clock = subproblem, clock
        self._linear: LinearRelaxation | None = None
        if not subproblem.is_knapsack:
            # Imported here, since a knapsack never needs HiGHS.
            from planner.solvers.bounds import linear_program

            self._linear = linear_program.LinearRelaxation(subproblem, clock, tolerance)
        self.root = self.at(subproblem.budget)

    def at(self, budget: float) -> Relaxation | None:
        """The relaxation at a budget that is no larger than the subproblem's."""
        subproblem = (
            self.subproblem
            if budget == self.subproblem.budget
            else replace(self.subproblem, budget=budget)
        )
        if self._linear is None:
            return rank(subproblem)
        found = self._linear.solve(np.zeros(len(subproblem)), subproblem.upper, budget)
        return found and Relaxation(found[0], DualBound(subproblem, found[1]))

    def within(self, lower: Floats, upper: Floats) -> Relaxation | None:
        """The relaxation of the part of the subproblem within these bounds."""
        subproblem = self.subproblem
        if (part := subproblem.narrowed(lower, upper)) is None:
            return None
        if self._linear is None:
            return rank(part)
        lower, upper = (
            subproblem.restrict(part.expand(ends)) for ends in (0 * part.upper, part.upper)
        )
        found = self._linear.solve(lower, upper, subproblem.budget)
        return found and Relaxation(
            part.restrict(subproblem.expand(found[0])), DualBound(part, found[1])
        )

    def counts(self, part: Relaxation) -> Floats:
        """A part's relaxed plan, as counts of this subproblem."""
        return self.subproblem.restrict(part.proof.subproblem.expand(part.counts))

    def split(
        self, lower: Floats, upper: Floats, column: int, most: float
    ) -> list[tuple[Floats, Floats]]:
        """The bounds with more than `most` of a column, and with no more."""
        raised, lowered = lower.copy(), upper.copy()
        raised[column], lowered[column] = most + 1, most
        return [(raised, upper), (lower, lowered)]

    def rounded(self) -> Floats | None:
        """Round down. Where that breaks a rule, try the prerequisite both ways and go on."""
        subproblem, node = self.subproblem, self.root
        bounds = (np.zeros(len(subproblem)), subproblem.upper)
        for _ in range(_DIVE_STEPS):
            if node is None:
                break
            fractional = self.counts(node)
            counts = floored(subproblem, fractional)
            column = unsettled(subproblem, fractional, counts)
            if column is None:
                return counts
            children = [
                (self.within(*part), part) for part in self.split(*bounds, column, counts[column])
            ]
            node, bounds = max(children, key=lambda child: child[0].bound if child[0] else -np.inf)
        return None


def floored(subproblem: Subproblem, fractional: Floats) -> Floats:
    """Round down, taking what is a hair short of whole as whole if the money allows."""
    counts = np.floor(fractional + _WHOLE)
    if subproblem.spare(counts) >= 0:
        return counts
    fewer = np.maximum(counts - (subproblem.cost > 0), 0.0)
    short = np.flatnonzero(counts > fewer)
    short = short[np.argsort(subproblem.cost[short], kind="stable")]
    fewer[short[np.cumsum(subproblem.cost[short]) <= subproblem.spare(fewer)]] += 1
    return fewer


def unsettled(subproblem: Subproblem, fractional: Floats, counts: Floats) -> int | None:
    """The dearest column whose rounding down breaks a rule; None if no rule breaks."""
    rows = subproblem.rows
    if not len(rows):
        return None
    culprits = rows.column[(rows.slack(counts) < 0)[rows.row] & (rows.value < 0)]
    culprits = culprits[fractional[culprits] > counts[culprits]]
    if not culprits.size:
        return None
    part = (fractional - counts)[culprits]
    return int(
        culprits[np.argmax((subproblem.cost[culprits] + 1e-9) * np.minimum(part, 1.0 - part))]
    )


def filled(subproblem: Subproblem, counts: Floats, clock: Clock) -> Floats:
    """Spend what is left, on the best value per cost first."""
    counts, grace = counts.copy(), Clock(GRACE_SECONDS)
    while not (grace.expired and clock.expired):
        room = np.minimum(
            subproblem.upper - counts, affordable(subproblem.spare(counts), subproblem.cost)
        )
        if len(subproblem.rows):
            room = np.minimum(room, subproblem.rows.room(counts, 1))
        if not (room > 0).any():
            return counts
        # Half at a time, since the other side of a family may then be the better buy.
        step = np.ceil(np.maximum(room, 0.0) / 2)
        gain = subproblem.objective.changes(counts, counts + step)
        free = (gain > 0) & (subproblem.cost == 0)
        if free.any() and not len(subproblem.rows):
            counts[free] = subproblem.upper[free]
            continue
        best = np.argmax(gain / np.maximum(step * subproblem.cost, 1e-100))
        if gain[best] <= 0:
            return counts
        counts[best] += step[best]
    return counts


def pruned(subproblem: Subproblem, counts: Floats) -> Floats:
    """Drop whatever adds no precision, unless a rule needs it."""
    counts, objective = counts.copy(), subproblem.objective
    negligible = 1e-13 * objective.precision(counts)
    while True:
        spare = counts * (objective.changes(counts, np.zeros_like(counts)) >= -negligible)
        if len(subproblem.rows):
            spare = np.clip(subproblem.rows.room(counts, -1), 0.0, spare)
        if not spare.any():
            return counts
        if len(subproblem.rows) and (subproblem.rows.slack(counts - spare) < 0).any():
            # Each could go, but not all together: the dearest goes first.
            dearest = np.argmax(np.where(spare > 0, subproblem.cost, -1.0))
            spare[subproblem.helps_a_rule & (np.arange(len(subproblem)) != dearest)] = 0.0
        counts -= spare
