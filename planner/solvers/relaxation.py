"""Relax a core, and round the result to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.model import Floats
from planner.solvers.clock import Clock
from planner.solvers.core import Core, affordable
from planner.solvers.ranking import Relaxation, rank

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
        self._core, self._clock = core, clock
        self._linear: LinearRelaxation | None = None
        if not core.is_knapsack:
            # Imported here, since a knapsack never needs HiGHS.
            from planner.solvers import simplex

            self._linear = simplex.LinearRelaxation(core, clock, tolerance)
        self.root = self.at(core.budget)

    def at(self, budget: float) -> Relaxation | None:
        """The relaxation at a budget that is no larger than the core's."""
        core = self._core
        if self._linear is None:
            return rank(replace(core, budget=budget))
        return self._linear.solve(np.zeros(len(core)), core.upper, budget)

    def rounded(self) -> Floats | None:
        """Round down. Where that breaks a rule, settle a prerequisite each way and take the better."""
        core, node = self._core, self.root
        lower, upper = np.zeros(len(core)), core.upper.copy()
        for _ in range(_DIVE_STEPS):
            if node is None:
                break
            counts = np.floor(node.counts + _WHOLE)
            if core.spare(counts) < 0:
                counts = np.maximum(np.ceil(node.counts - _WHOLE) - (core.cost > 0), lower)
                counts = _topped_up(core, counts, np.floor(node.counts + _WHOLE))
            column = unsettled(core, node.counts, counts)
            if column is None:
                return counts
            if self._linear is None or self._clock.expired:
                break
            raised, lowered = lower.copy(), upper.copy()
            lowered[column] = counts[column]
            raised[column] = counts[column] + 1
            up = self._linear.solve(raised, upper, core.budget)
            down = self._linear.solve(lower, lowered, core.budget)
            if up and (down is None or up.bound >= down.bound):
                node, lower = up, raised
            else:
                node, upper = down, lowered
        return None


def unsettled(core: Core, fractional: Floats, floored: Floats) -> int | None:
    """The dearest column whose rounding down breaks a rule; None if no rule breaks."""
    rows = core.rows
    if not len(rows):
        return None
    culprits = rows.column[(rows.slack(floored) < 0)[rows.row] & (rows.value < 0)]
    culprits = culprits[fractional[culprits] > floored[culprits]]
    if not culprits.size:
        return None
    part = (fractional - floored)[culprits]
    return int(culprits[np.argmax((core.cost[culprits] + 1e-9) * np.minimum(part, 1.0 - part))])


def _topped_up(core: Core, counts: Floats, wanted: Floats) -> Floats:
    """`wanted` costs a hair too much. Restore its copies, cheapest first, while they fit."""
    short = np.flatnonzero(wanted > counts)
    short = short[np.argsort(core.cost[short], kind="stable")]
    counts[short[np.cumsum(core.cost[short]) <= core.spare(counts)]] += 1
    return counts


def filled(core: Core, counts: Floats) -> Floats:
    """Spend what is left, on the best value per cost first."""
    counts = counts.copy()
    while True:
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
