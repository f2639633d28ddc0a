"""The state of a search: the best plan so far, and the best bound."""

import math
from dataclasses import dataclass
from typing import Literal

from estimators.arrays import Floats
from planner.solvers.bounds.relaxation import pruned
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem

# Gaps below this are rounding, and count as 0.
RESOLUTION = 1e-9
# Plans whose precisions are this close are equally good.
TIE = 1e-12


@dataclass(frozen=True)
class Solution:
    """A plan that has passed the exact check, and a bound on the precision of every plan."""

    counts: Floats
    precision: float
    bound: float
    tolerance: float

    @property
    def gap(self) -> float:
        """By what share the best plan could be more precise than this one."""
        if self.bound <= self.precision * (1 + RESOLUTION):
            return 0.0
        return self.bound / self.precision - 1 if self.precision else math.inf

    @property
    def status(self) -> Literal["optimal", "feasible"]:
        return "optimal" if self.gap <= self.tolerance else "feasible"


class Incumbent:
    """Seeks the most precise plan, and among equals the cheapest."""

    def __init__(self, problem: Problem, gap: float, clock: Clock) -> None:
        self.problem, self.gap, self.clock = problem, gap, clock
        self.best: Floats | None = None
        self.precision = -math.inf
        self.bound = math.inf

    @property
    def floor(self) -> float:
        """The precision below which a plan is of no more interest."""
        return self.precision * (1 + 0.999 * self.gap if self.gap else 1 - TIE)

    @property
    def ceiling(self) -> float:
        """The highest bound that proves the best plan good enough."""
        return self.precision * (1 + max(self.gap, RESOLUTION))

    @property
    def proven(self) -> bool:
        return self.bound <= self.ceiling

    @property
    def finished(self) -> bool:
        return self.proven or self.clock.expired

    def offer(self, counts: Floats) -> bool:
        """Keep a plan of the whole problem, less its useless parts, if it is the best so far."""
        problem, subproblem = self.problem, self.problem.subproblem
        precision = problem.objective.precision(counts)
        if subproblem is None or precision < self.precision * (1 - TIE) or not problem.fits(counts):
            return False
        lean = subproblem.expand(pruned(subproblem, subproblem.restrict(counts)))
        if (lean != counts).any() and problem.fits(lean):
            counts, precision = lean, problem.objective.precision(lean)
        dearer = self.best is not None and problem.prices.scaled @ (counts - self.best) >= 0
        if dearer and precision <= self.precision * (1 + TIE):
            return False
        self.best, self.precision = counts, precision
        return True

    def limit(self, bound: float) -> None:
        """Record that no plan better than the best so far is above this bound."""
        self.bound = min(self.bound, max(bound, self.precision))

    def solution(self) -> Solution | None:
        if self.best is None:
            return None
        close = self.bound <= self.precision * (1 + RESOLUTION)
        return Solution(
            self.best, self.precision, self.precision if close else self.bound, self.gap
        )
