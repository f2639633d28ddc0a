"""Relax a subproblem, and dive from the result to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from planner.solvers.bounds.lagrangian import Relaxation
from planner.solvers.bounds.ranking import rank
from planner.solvers.clock import Clock
from planner.solvers.heuristics.rounding import floored, repaired, unsettled
from planner.solvers.model.subproblem import Subproblem

if TYPE_CHECKING:
    from planner.solvers.bounds.linear_program import LinearRelaxation

_DIVE_STEPS = 200
# A dive needs a direction rather than a close bound.
_DIVE_TOLERANCE = 1e-3
# With more unsettled prerequisites than this, a dive rounds the clearer half of them at once.
_ONE_BY_ONE = 6


class Relaxed:
    """A subproblem's relaxation: by ranking for a knapsack, and else as a linear program.

    Attributes
    ----------
    root
        None if not even fractions of studies can meet the rules.
    """

    def __init__(self, subproblem: Subproblem, clock: Clock, tolerance: float = 1e-5) -> None:
        self.subproblem = subproblem
        self._clock = clock
        self._tolerance = tolerance
        self._linear: LinearRelaxation | None = None
        if not subproblem.is_knapsack:
            # Imported here, since a knapsack never needs HiGHS.
            from planner.solvers.bounds import linear_program
            from planner.solvers.milp.program import Program

            self._linear = linear_program.LinearRelaxation(Program(subproblem), clock)
        self.root = self.at(subproblem.budget)

    def at(self, budget: float) -> Relaxation | None:
        """Return the relaxation at a budget that is no larger than the subproblem's."""
        subproblem = self.subproblem
        if budget != subproblem.budget:
            subproblem = replace(subproblem, budget=budget)
        if self._linear is None:
            return rank(subproblem)
        return self._linear.of_part(subproblem, budget, self._tolerance)

    def of_part(self, part: Subproblem | None) -> Relaxation | None:
        """Return the relaxation of a part that was narrowed from the subproblem."""
        if part is None:
            return None
        if self._linear is None:
            return rank(part)
        tolerance = max(self._tolerance, _DIVE_TOLERANCE)
        return self._linear.of_part(part, self.subproblem.budget, tolerance)

    def rounded(self, start: Relaxation) -> Floats | None:
        """Return whole counts of the subproblem of `start`, or None if the dive finds none.

        It rounds down. Where that breaks a rule, it settles the prerequisite and relaxes again.
        """
        top, node = start.proof.subproblem, start
        for _ in range(_DIVE_STEPS):
            part = node.proof.subproblem
            counts = floored(part, node.counts)
            columns = unsettled(part, node.counts, counts)
            if not columns.size:
                return top.restrict(part.expand(counts))
            if self._clock.expired or (child := self._settled(node, columns)) is None:
                break
            node = child
        return repaired(top, top.restrict(node.proof.subproblem.expand(node.counts)))

    def _settled(self, node: Relaxation, columns: Ints) -> Relaxation | None:
        """Return the node with some of these columns made whole. The most doubtful comes first."""
        part = node.proof.subproblem

        def rounding(chosen: Ints, ups: Bools | bool) -> Relaxation | None:
            lower, upper, down = (
                np.zeros(len(part)),
                part.upper.copy(),
                np.floor(node.counts[chosen]),
            )
            lower[chosen] = np.where(ups, down + 1.0, 0.0)
            upper[chosen] = np.where(ups, upper[chosen], down)
            return self.of_part(part.narrowed(lower, upper))

        if len(columns) > _ONE_BY_ONE:
            clearer = columns[len(columns) // 2 :]
            if child := rounding(clearer, node.counts[clearer] % 1.0 > 0.5):
                return child
        children = filter(None, (rounding(columns[:1], up) for up in (True, False)))
        return max(children, key=lambda child: child.bound, default=None)
