"""What a plan in stages is for: net value, a target at the least cost, or the least variance."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.value import SampleValue, WeightedVariance, sample_value
from planner.solvers.decisions.objective import Decisions, for_decisions, with_floors
from planner.solvers.goal import Goal
from planner.solvers.model.problem import Problem

# Second parts are compared on random draws, so solving them more closely would gain nothing.
_GAP = 0.003
# A missed target counts as this many times the cost of reaching it in the worst world.
MISS_PRICE = 2.0


class Scored(NamedTuple):
    """Whole plans (plans, columns), with their precisions (plans, worlds, questions)."""

    counts: Floats
    cost: Floats
    nominal: Floats
    real: Floats

    def take(self, plans: Ints | list[int]) -> "Scored":
        return Scored(*(part[plans] for part in self))

    def joined(self, other: "Scored") -> "Scored":
        return Scored(*map(np.concatenate, zip(self, other, strict=True)))


class Look(NamedTuple):
    """What is known after a first part, in each of many draws.

    Attributes
    ----------
    world
        Each draw's world: shape (draws,).
    known, sd
        The real precision of the completed studies alone, and the SD of each belief once the first
        part is in too: shape (worlds, questions).
    mean
        Of each belief, then: shape (draws, questions).
    """

    world: Ints
    known: Floats
    sd: Floats
    mean: Floats


class Aim(Protocol):
    def utility(self, look: Look, plans: Scored) -> Floats:
        """Return what each whole plan is expected to yield in each draw: shape (draws, plans)."""

    def posed(self, problem: Problem, first: Floats, look: Look, draw: int) -> tuple[Problem, Goal]:
        """Return what the planner is asked, for the best whole plan in one draw."""


@dataclass(frozen=True)
class NetValue:
    """The money gained by better decisions, less the cost. Fields are by question."""

    stake: Floats
    threshold: Floats
    mean: Floats
    sd: Floats

    def sd_after(self, real: Floats, known: Floats) -> Floats:
        return (self.sd**-2.0 + np.maximum(real - known, 0.0)) ** -0.5

    def utility(self, look: Look, plans: Scored) -> Floats:
        # The first part's own value has a closed form, so the draws add no noise to it.
        of_first = sample_value(self.stake, self.mean - self.threshold, self.sd, look.sd)
        utility = of_first.sum(axis=1)[look.world, None] - plans.cost
        final = self.sd_after(plans.real, look.known)
        distance = look.mean - self.threshold
        for question, stake in enumerate(self.stake):
            before = look.sd[look.world, question, None]
            distinct, plan = np.unique(final[..., question], axis=0, return_inverse=True)
            after = distinct[:, look.world].T
            further = sample_value(stake, distance[:, question, None], before, after)
            utility += further[:, plan.ravel()]
        return utility

    def posed(self, problem: Problem, first: Floats, look: Look, draw: int) -> tuple[Problem, Goal]:
        problem = for_decisions(problem, "value")
        objective = problem.objective
        assert isinstance(objective, Decisions)
        payoff = SampleValue(
            stake=self.stake,
            distance=np.abs(look.mean[draw] - self.threshold),
            sd=look.sd[look.world[draw]],
            known=objective.precisions(first),
        )
        problem = replace(problem, objective=replace(objective, payoff=payoff))
        return problem, Goal(gap=_GAP, scale=objective.scale)


@dataclass(frozen=True)
class CheapestToTarget:
    """Minus the cost, and minus a price if some question misses its target at the true spreads.

    Attributes
    ----------
    floors
        The precision that each question must reach.
    tolerance
        The real precision may fall short of it by this factor, while the nominal one may not.
    """

    floors: Floats
    tolerance: float
    miss_price: float = 0.0

    def reached(self, plans: Scored) -> np.ndarray:
        """Return whether each plan reaches the target in each world: shape (plans, worlds)."""
        return self.shortfall(plans).max(axis=2) <= 1 + 1e-9

    def shortfall(self, plans: Scored) -> Floats:
        """Return each floor as a multiple of what the plans give: (plans, worlds, questions)."""
        credited = np.minimum(plans.nominal, self.tolerance * plans.real)
        return self.floors / np.maximum(credited, 1e-9 * self.floors)

    def utility(self, look: Look, plans: Scored) -> Floats:
        # Where no plan reaches the target, a near miss is better than a wide one.
        missed = ~self.reached(plans) * (2.0 - 1.0 / self.shortfall(plans).max(axis=2))
        return -plans.cost - self.miss_price * missed.T[look.world]

    def posed(self, problem: Problem, first: Floats, look: Look, draw: int) -> tuple[Problem, Goal]:
        if len(self.floors) > 1:
            return with_floors(problem, self.floors), Goal(gap=_GAP, target=1.0)
        return problem, Goal(gap=_GAP, target=float(self.floors[0]))


@dataclass(frozen=True)
class LeastVariance:
    """Minus the weighted sum of the questions' variances."""

    payoff: WeightedVariance

    def utility(self, look: Look, plans: Scored) -> Floats:
        return self.payoff.value(plans.real).sum(axis=2).T[look.world]

    def posed(self, problem: Problem, first: Floats, look: Look, draw: int) -> tuple[Problem, Goal]:
        if len(self.payoff.weight) > 1:
            problem = for_decisions(problem, "variance")
        return problem, Goal(gap=_GAP)
