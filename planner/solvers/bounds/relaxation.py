"""Relax a subproblem, and round the result to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import Relaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.clock import Clock
from planner.solvers.heuristics.rounding import floored, unsettled
from planner.solvers.model.subproblem import Subproblem

if TYPE_CHECKING:
    from planner.solvers.bounds.linear_program import LinearRelaxation

_DIVE_STEPS = 200


class Relaxed:
    """A subproblem's relaxation, and a plan rounded down from it.

    Attributes
    ----------
    root
        None if not even fractions of studies can meet the rules.
    """

    def __init__(self, subproblem: Subproblem, clock: Clock, tolerance: float = 1e-5) -> None:
        self.subproblem, self.clock = subproblem, clock
        self._tolerance = tolerance
        self.linear: LinearRelaxation | None = None
        if not subproblem.is_knapsack:
            # Imported here, since a knapsack never needs HiGHS.
            from planner.solvers.bounds import linear_program

            self.linear = linear_program.LinearRelaxation(linear_program.Program(subproblem), clock)
        self.root = self.at(subproblem.budget)

    def at(self, budget: float) -> Relaxation | None:
        """The relaxation at a budget that is no larger than the subproblem's."""
        subproblem = (
            self.subproblem
            if budget == self.subproblem.budget
            else replace(self.subproblem, budget=budget)
        )
        if self.linear is None:
            return rank(subproblem)
        return self.linear.of_part(subproblem, budget, self._tolerance)

    def within(self, lower: Floats, upper: Floats) -> Relaxation | None:
        """The relaxation of the part of the subproblem within these bounds."""
        subproblem = self.subproblem
        if (part := subproblem.narrowed(lower, upper)) is None:
            return None
        if self.linear is None:
            return rank(part)
        return self.linear.of_part(part, subproblem.budget, self._tolerance)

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
