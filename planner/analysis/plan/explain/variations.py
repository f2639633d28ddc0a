"""Solve variations on a plan's problem, within what is left of its time limit."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from estimators.errors import NoAnswerError
from planner.analysis.plan.result import PlanData
from planner.analysis.planning.optimum import Optimum, find_optimum
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.targets import find_cheapest
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

# One variation may take this share of the time that is left, up to so many seconds.
_TIME_SHARE = 0.25
_MOST_SECONDS = 10.0


class Alternative(NamedTuple):
    """The best plan found for a variation, if any, and whether its search ran to the end."""

    portfolio: Portfolio | None
    finished: bool


@dataclass(frozen=True)
class Variations:
    """A plan, the problem and the search that gave it, and the time left to explain it."""

    problem: Problem
    optimum: Optimum
    plan: PlanData
    clock: Clock

    def turn(self) -> Clock:
        """Return the time for one variation."""
        return Clock(min(_TIME_SHARE * self.clock.remaining, _MOST_SECONDS), within=self.clock)

    def most_precise(self, variation: Problem) -> Alternative:
        """Find the most precise plan of a variation, starting from this plan."""
        clock = self.turn()
        start = (self.plan.most_precise or self.plan).counts
        solution = optimise(variation, Goal(gap=self.plan.settings.gap), clock, start)
        if solution is None:
            return Alternative(None, not clock.expired)
        return Alternative(score(variation, solution.counts), solution.status == "optimal")

    def best(self, variation: Problem) -> Alternative:
        """Answer the plan's own question for a variation: by its objective, or for its target."""
        plan, clock = self.plan, self.turn()
        settings = plan.settings
        if settings.solver == "plug-in":
            settings = replace(settings, solver="exact")
        try:
            if plan.target:
                found = find_cheapest(variation.with_budget(math.inf), settings, plan.target, clock)
            else:
                found = find_optimum(variation, settings, clock, (plan.most_precise or plan).counts)
        except NoAnswerError:
            return Alternative(None, not clock.expired)
        return Alternative(score(variation, found.counts, found.width), not clock.expired)
