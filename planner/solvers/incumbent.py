"""The state of a search: the best plan so far, and the best bound."""

import math

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.goal import RESOLUTION, TIE, Goal, Solution, relative_gap
from planner.solvers.heuristics.rounding import likely_changes, pruned
from planner.solvers.model.problem import Problem


class Incumbent:
    """Holds the plan of the highest score, and a bound on the score of every plan.

    The score is the objective's value, with ties going to the cheaper plan. For a target it is
    minus the cost, in the search's unit of money, and only plans that reach the target count.

    Attributes
    ----------
    gap
        The goal's, unless a step asks for a closer proof for a while.
    near
        Plans around which the best one is likely to be, though they may not fit.
    """

    def __init__(self, problem: Problem, goal: Goal, clock: Clock) -> None:
        self.problem = problem
        self.goal = goal
        self.clock = clock
        self.gap = goal.gap
        self.best: Floats | None = None
        self.value = -math.inf
        self.best_score = -math.inf
        self.bound = math.inf if goal.target is None else 0.0
        self.near: list[Floats] = []
        self._to_beat = -math.inf
        if goal.to_beat is not None:
            money = goal.target is not None
            self._to_beat = (
                -goal.to_beat / float(problem.prices.unit or 1) if money else goal.to_beat
            )

    @property
    def floor(self) -> float:
        """The score below which a plan is of no more interest."""
        if self.best is None:
            return self._to_beat
        if self.goal.target is None:
            margin = 0.999 * self.gap if self.gap else -TIE
        else:
            margin = max(0.999 * self.gap, TIE)
        floor = max(self.best_score + margin * self._size, self._to_beat)
        return math.ceil(floor) if self._has_whole_scores else floor

    @property
    def below_floor(self) -> float:
        """A bound on the score of the plans that do not reach the floor."""
        return self.floor - 1.0 if self._has_whole_scores else self.floor

    @property
    def ceiling(self) -> float:
        """The highest bound that ends the search."""
        if self.best is None:
            return self._to_beat
        ceiling = max(self.best_score + max(self.gap, RESOLUTION) * self._size, self._to_beat)
        # Between two whole costs there is no plan.
        return math.floor(ceiling) + 0.99 if self._has_whole_scores else ceiling

    @property
    def gap_so_far(self) -> float:
        return (
            math.inf if self.best is None else relative_gap(self.best_score, self.bound, self._size)
        )

    @property
    def proven(self) -> bool:
        return self.bound <= self.ceiling

    @property
    def finished(self) -> bool:
        beaten = self.goal.to_beat is not None and self.best_score > self._to_beat
        return self.proven or beaten or self.clock.expired

    def offer(self, counts: Floats) -> bool:
        """Keep a plan of the whole problem if it is the best so far."""
        problem = self.problem
        value = problem.objective.value(counts)
        if not self._may_win(counts, value) or not problem.fits(counts):
            return False
        if self.goal.target is not None:
            counts, value = self._lean(counts, value)
        score = self._score(counts, value)
        if self.best is not None:
            is_cheaper = problem.prices.scaled @ (counts - self.best) < 0
            if not is_cheaper and score <= self.best_score + TIE * self._size:
                return False
        self.best, self.value, self.best_score = counts, value, score
        self._report()
        return True

    def limit(self, bound: float) -> None:
        """Record that no plan better than the best so far has a score above this bound."""
        if self._has_whole_scores and math.isfinite(bound):
            bound = math.floor(bound + 1e-3)
        if (bound := max(bound, self.best_score)) < self.bound:
            self.bound = bound
            self._report()

    def solution(self) -> Solution | None:
        """Return the best plan, less its useless parts, with its proof. None if there is none."""
        if self.best is None:
            return None
        if self.goal.target is None:
            self.best, self.value = self._lean(self.best, self.value)
            self.best_score = self.value
        gap = self.gap_so_far
        bound = self.bound if gap else self.best_score
        return Solution(
            counts=self.best,
            value=self.value,
            bound=bound if self.goal.target is None else self.problem.prices.money(abs(bound)),
            gap=gap,
            status="optimal" if gap <= self.goal.gap else "feasible",
        )

    @property
    def _size(self) -> float:
        """What the gap is a share of."""
        return max(abs(self.best_score), self.goal.scale if self.goal.target is None else 0.0)

    @property
    def _has_whole_scores(self) -> bool:
        return self.goal.target is not None and self.problem.prices.unit is not None

    def _score(self, counts: Floats, value: float) -> float:
        if self.goal.target is None:
            return value
        if value < self.goal.target:
            return -math.inf
        return -float(self.problem.prices.scaled @ counts)

    def _may_win(self, counts: Floats, value: float) -> bool:
        score = self._score(counts, value)
        return score > -math.inf and score >= self.best_score - TIE * self._size

    def _lean(self, counts: Floats, value: float) -> tuple[Floats, float]:
        """Return the plan without what adds nothing to it, and its value."""
        problem = self.problem
        if (subproblem := problem.subproblem) is None:
            return counts, value
        lean = subproblem.restrict(self._without_idle_sizes(counts))
        lean = subproblem.expand(pruned(subproblem, lean))
        if (lean == counts).all() or not problem.fits(lean):
            return counts, value
        lean_value = problem.objective.value(lean)
        least = value - TIE * abs(value) if self.goal.target is None else self.goal.target
        return (lean, lean_value) if lean_value >= least else (counts, value)

    def _without_idle_sizes(self, counts: Floats) -> Floats:
        """Drop each sized study that adds nothing. Its columns can go only all together."""
        problem, layout = self.problem, self.problem.layout
        steps = layout.sized.steps
        if len(counts) != len(layout) or not (steps := steps[counts[steps] > 0]).size:
            return counts
        without = counts.copy()
        without[steps] = 0.0
        idle = likely_changes(problem.objective, counts, without)[steps] >= 0
        for study in layout.owner[steps[idle]].tolist():
            if problem.fits(fewer := np.where(layout.owner == study, 0.0, counts)):
                counts = fewer
        return counts

    def _report(self) -> None:
        if self.clock.progress is not None:
            self.clock.progress(self.gap_so_far)
