"""Solve variations on a plan's problem, within what is left of its time limit."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from estimators.errors import NoAnswerError
from planner.analysis.plan.result import PlanData
from planner.analysis.planning.optimum import Optimum, find_optimum, goal_for
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.planning.targets import find_cheapest
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

# One variation may take this share of the time that is left, up to so many seconds.
_TIME_SHARE = 0.3
_MOST_SECONDS = 10.0
# What nobody asked for is solved to this gap, which moves an SE by no more than its third digit.
_ASIDE_GAP = 0.002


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

    def settings(self, *, asked: bool = False) -> PlanSettings:
        """Return the plan's settings, eased unless the user asked for this very variation."""
        settings = self.plan.settings
        if settings.solver == "plug-in":
            settings = replace(settings, solver="exact")
        if settings.gap and not asked:
            settings = replace(settings, gap=max(settings.gap, _ASIDE_GAP))
        return settings

    def goal(self, **changes: object) -> Goal:
        return replace(goal_for(self.problem, self.settings()), **changes)  # type: ignore[arg-type]

    def nominal(self, variation: Problem, goal: Goal | None = None) -> Alternative:
        """Find the best plan of a variation at the stated spreads, starting from this plan."""
        clock = self.turn()
        solution = optimise(variation, goal or self.goal(), clock, self.optimum.solution)
        portfolio = score(variation, solution.counts) if solution else None
        return Alternative(portfolio, not clock.expired)

    def best(self, variation: Problem, *, asked: bool = False) -> Alternative:
        """Answer the plan's own question for a variation: by its objective, or for its target."""
        target, clock, settings = self.plan.target, self.turn(), self.settings(asked=asked)
        if clock.expired:
            return Alternative(None, False)
        try:
            if target:
                found = find_cheapest(variation.with_budget(math.inf), settings, target, clock)
            else:
                found = find_optimum(variation, settings, clock, self.optimum, rival=asked)
        except NoAnswerError:
            return Alternative(None, not clock.expired)
        return Alternative(score(variation, found.counts, found.width), not found.stopped)
