"""A plan: a portfolio with the proof of how good it is, and the alternatives beside it."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from planner.analysis.plan.portfolio import Portfolio, standard_error
from planner.analysis.plan.settings import Settings
from planner.analysis.shown import Shown, presenter
from planner.solvers.clock import Clock
from planner.solvers.incumbent import Solution
from planner.solvers.model.problem import Problem
from planner.solvers.published import published_plan
from planner.solvers.solve import solve

if TYPE_CHECKING:
    from planner.analysis.plan.data import Why

# The most seconds that any one comparison beside the plan may take.
ASIDE_SECONDS = 10.0


@dataclass(frozen=True)
class Target:
    """What a plan was asked to reach, and a cost below which no plan has the SE that it takes."""

    se: float | None
    power: float | None
    effect: float | None
    cost_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Claim(Portfolio):
    """The published procedure's plan. `se` is the true one."""

    claimed_se: float


def only_experiments(problem: Problem) -> Problem:
    """The problem with no observational or calibration study but those that the rules force."""
    candidates = len(problem.layout.studies)
    others = np.flatnonzero(problem.pool.design.kind[:candidates] != Kind.EXPERIMENT)
    subproblem = problem.subproblem
    return problem.capped(others, 0.0 if subproblem is None else subproblem.fixed[others])


def claim(problem: Problem, clock: Clock) -> Claim | None:
    found = published_plan(problem, clock)
    return Claim(problem, found.counts, standard_error(found.claimed)) if found else None


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Portfolio, Shown):
    """What to fund. It has passed an exact check of the budget and of every rule.

    Attributes
    ----------
    bound
        No plan within the budget and the rules has a greater precision.
    seconds
        Spent on solving.
    stopped
        Why the search ended before its proof, if it did.
    most_precise
        The plan that was given up for a narrower real interval, if one was.
    claimed_se
        For the solver `plug-in`, the SE that the published procedure claims.
    answers, own
        What `why` and `against` asked for.
    """

    command: ClassVar[str] = "plan"

    bound: float
    settings: Settings
    seconds: float
    stopped: Literal["time limit", "interrupted"] | None = None
    most_precise: Portfolio | None = None
    claimed_se: float | None = None
    target: Target | None = None
    answers: tuple["Why", ...] = ()
    own: Portfolio | None = None
    known: dict[str, Floats | None] = field(default_factory=dict)

    @property
    def gap(self) -> float:
        """By what share the best plan's precision could exceed this one's."""
        return Solution(self.counts, self.precision, self.bound, self.settings.gap).gap

    @property
    def status(self) -> Literal["optimal", "feasible"]:
        """`optimal` once the precision, and a target's cost, is proven within the gap."""
        tolerance = self.settings.gap
        cheapest = not self.target or self.target.cost_bound >= self.cost * (1 - tolerance - 1e-9)
        return "optimal" if self.gap <= tolerance and cheapest else "feasible"

    def aside_clock(self) -> Clock:
        """Time for a comparison. After a search that was cut short, only enough to round."""
        spare = 0.0 if self.stopped else (self.settings.time_limit - self.seconds) / 4
        return Clock(min(max(spare, 0.0), ASIDE_SECONDS))

    def most_precise_in(self, problem: Problem) -> Portfolio | None:
        """The most precise plan of a variation on this plan's problem."""
        start = (self.most_precise or self).counts
        solution = solve(problem, "exact", self.settings.gap, self.aside_clock(), start)
        return Portfolio(problem, solution.counts) if solution else None

    @cached_property
    def experiments_only(self) -> Portfolio | None:
        """The best plan of experiments, beside what is completed or forced, if there is one."""
        if "experiments" in self.known:
            counts = self.known["experiments"]
            return None if counts is None else Portfolio(self.problem, counts)
        if not self.buys_observational and self.settings.solver != "plug-in":
            return self
        return self.most_precise_in(only_experiments(self.problem))

    @cached_property
    def published(self) -> Claim | None:
        """The plan of the published procedure; None if it finds none within the rules."""
        return claim(self.problem, self.aside_clock())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the plan (.csv, .json, .md), a page (.html) or its plots (.png, .svg, .pdf)."""
        presenter("plan_files").save_plan(self, Path(path))
