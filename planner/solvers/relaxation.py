"""Relax a core, and round the result to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.model import Floats
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.core import Core, affordable
from planner.solvers.duality import Proof, Relaxation
from planner.solvers.ranking import rank

if TYPE_CHECKING:
    from planner.solvers.simplex import LinearRelaxation

_DIVE_STEPS = 200
_WHOLE = 1e-9


class Relaxed:
    """A core's relaxation, and a plan rounded down from it.

    Attributes
    ----------
    root
        None if not even fractions of studies can meet the rules.
    """

    def __init__(self, core: Core, clock: Clock, tolerance: float = 1e-5) -> None:
        self.core, self.clock = core, clock
        self._linear: LinearRelaxation | None = None
        if not core.is_knapsack:
            # Imported here, since a knapsack never needs HiGHS.
            from planner.solvers import simplex

            self._linear = simplex.LinearRelaxation(core, clock, tolerance)
        self.root = self.at(core.budget)

    def at(self, budget: float) -> Relaxation | None:
        """The relaxation at a budget that is no larger than the core's."""
        core = self.core if budget == self.core.budget else replace(self.core, budget=budget)
        if self._linear is None:
            return rank(core)
        found = self._linear.solve(np.zeros(len(core)), core.upper, budget)
        return found and Relaxation(found[0], Proof(core, found[1]))

    def within(self, lower: Floats, upper: Floats) -> Relaxation | None:
        """The relaxation of the part of the core within these bounds."""
        core = self.core
        if (part := core.narrowed(lower, upper)) is None:
            return None
        if self._linear is None:
            return rank(part)
        lower, upper = (core.restrict(part.expand(ends)) for ends in (0 * part.upper, part.upper))
        found = self._linear.solve(lower, upper, core.budget)
        return found and Relaxation(part.restrict(core.expand(found[0])), Proof(part, found[1]))

    def counts(self, part: Relaxation) -> Floats:
        """A part's relaxed plan, as counts of this core."""
        return self.core.restrict(part.proof.core.expand(part.counts))

    def split(
        self, lower: Floats, upper: Floats, column: int, most: float
    ) -> list[tuple[Floats, Floats]]:
        """The bounds with more than `most` of a column, and with no more."""
        raised, lowered = lower.copy(), upper.copy()
        raised[column], lowered[column] = most + 1, most
        return [(raised, upper), (lower, lowered)]

    def rounded(self) -> Floats | None:
        """Round down. Where that breaks a rule, try the prerequisite both ways and go on."""
        core, node = self.core, self.root
        bounds = (np.zeros(len(core)), core.upper)
        for _ in range(_DIVE_STEPS):
            if node is None:
                break
            fractional = self.counts(node)
            counts = floored(core, fractional)
            column = unsettled(core, fractional, counts)
            if column is None:
                return counts
            children = [
                (self.within(*part), part) for part in self.split(*bounds, column, counts[column])
            ]
            node, bounds = max(children, key=lambda child: child[0].bound if child[0] else -np.inf)
        return None


def floored(core: Core, fractional: Floats) -> Floats:
    """Round down, taking what is a hair short of whole as whole if the money allows."""
    counts = np.floor(fractional + _WHOLE)
    if core.spare(counts) >= 0:
        return counts
    fewer = np.maximum(counts - (core.cost > 0), 0.0)
    short = np.flatnonzero(counts > fewer)
    short = short[np.argsort(core.cost[short], kind="stable")]
    fewer[short[np.cumsum(core.cost[short]) <= core.spare(fewer)]] += 1
    return fewer


def unsettled(core: Core, fractional: Floats, counts: Floats) -> int | None:
    """The dearest column whose rounding down breaks a rule; None if no rule breaks."""
    rows = core.rows
    if not len(rows):
        return None
    culprits = rows.column[(rows.slack(counts) < 0)[rows.row] & (rows.value < 0)]
    culprits = culprits[fractional[culprits] > counts[culprits]]
    if not culprits.size:
        return None
    part = (fractional - counts)[culprits]
    return int(culprits[np.argmax((core.cost[culprits] + 1e-9) * np.minimum(part, 1.0 - part))])


def filled(core: Core, counts: Floats, clock: Clock) -> Floats:
    """Spend what is left, on the best value per cost first."""
    counts, grace = counts.copy(), Clock(GRACE_SECONDS)
    while not (grace.expired and clock.expired):
        room = np.minimum(core.upper - counts, affordable(core.spare(counts), core.cost))
        if len(core.rows):
            room = np.minimum(room, core.rows.room(counts, 1))
        if not (room > 0).any():
            return counts
        # Half at a time, since the other side of a family may then be the better buy.
        step = np.ceil(np.maximum(room, 0.0) / 2)
        gain = core.objective.changes(counts, counts + step)
        free = (gain > 0) & (core.cost == 0)
        if free.any() and not len(core.rows):
            counts[free] = core.upper[free]
            continue
        best = np.argmax(gain / np.maximum(step * core.cost, 1e-100))
        if gain[best] <= 0:
            return counts
        counts[best] += step[best]
    return counts


def pruned(core: Core, counts: Floats) -> Floats:
    """Drop whatever adds no precision, unless a rule needs it."""
    counts, objective = counts.copy(), core.objective
    negligible = 1e-13 * objective.precision(counts)
    while True:
        spare = counts * (objective.changes(counts, np.zeros_like(counts)) >= -negligible)
        if len(core.rows):
            spare = np.clip(core.rows.room(counts, -1), 0.0, spare)
        if not spare.any():
            return counts
        if len(core.rows) and (core.rows.slack(counts - spare) < 0).any():
            # Each could go, but not all together: the dearest goes first.
            dearest = np.argmax(np.where(spare > 0, core.cost, -1.0))
            spare[core.helps_a_rule & (np.arange(len(core)) != dearest)] = 0.0
        counts -= spare
