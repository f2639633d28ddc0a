"""What a plan for many scenarios is judged by, and the state of a search on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.heuristics import interval
from planner.solvers.incumbent import TIE, Incumbent
from planner.solvers.model.problem import Problem
from planner.solvers.robust.scenario_set import ScenarioSet


@dataclass(frozen=True)
class Criterion:
    """The least, or else the sum, of scale × a measure, with one term for each distinct measure.

    `members` are the scenarios that stand for the terms.
    """

    joint: ScenarioSet
    members: Sequence[int]
    scale: Floats
    worst: bool
    measure: Callable[[Problem, Floats], Floats]

    @classmethod
    def of(
        cls,
        joint: ScenarioSet,
        groups: list[list[int]],
        best: Floats,
        weights: Floats | None,
        measure: Callable[[Problem, Floats], Floats],
    ) -> "Criterion":
        if weights is None:
            scale = [1 / best[group].max() for group in groups]
        else:
            groups = [group for group in groups if weights[group].any()]
            scale = [(weights[group] / best[group]).sum() for group in groups]
        return cls(joint, [group[0] for group in groups], np.array(scale), weights is None, measure)

    def terms(self, plans: Floats) -> Floats:
        """Of shape (terms, plans)."""
        joint = self.joint
        measured = [
            self.measure(joint.problems[j], plans[:, joint.places(j)]) for j in self.members
        ]
        return self.scale[:, None] * measured

    def combined(self, terms: Floats) -> Floats:
        return terms.min(axis=0) if self.worst else terms.sum(axis=0)

    def __call__(self, plans: Floats) -> Floats:
        return self.combined(self.terms(plans))

    def only(self, terms: Sequence[int]) -> "Criterion":
        members = [self.members[term] for term in terms]
        return replace(self, members=members, scale=self.scale[list(terms)])

    def focus(self, counts: Floats, most: int) -> "Criterion":
        """The terms that matter most to this plan."""
        terms = self.terms(counts[None])[:, 0]
        return self.only(np.argsort(terms if self.worst else -terms, kind="stable")[:most].tolist())


def plan_precisions(problem: Problem, plans: Floats) -> Floats:
    return np.array([problem.objective.precision(plan) for plan in plans])


def sharpness(problem: Problem, plans: Floats) -> Floats:
    return interval.widths(problem, plans) ** -2.0


class RobustIncumbent(Incumbent):
    """A search whose `precision` is the score."""

    def __init__(self, score: Criterion, gap: float, clock: Clock) -> None:
        super().__init__(score.joint.problem, gap, clock)
        self.score = score

    def offer(self, counts: Floats) -> bool:
        if not self.problem.fits(counts):
            return False
        value = float(self.score(counts[None])[0])
        dearer = self.best is not None and self.problem.prices.scaled @ (counts - self.best) >= 0
        if value <= self.precision * (1 + TIE if dearer else 1 - TIE):
            return False
        self.best, self.precision = counts, value
        return True
