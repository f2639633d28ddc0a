"""The best plan of a problem under given settings, or the reason that there is none."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from estimators.errors import InputError
from planner.analysis.planning import refusals
from planner.analysis.planning.portfolio import score, standard_error
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal, Solution
from planner.solvers.heuristics import interval
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Problem
from planner.solvers.published import published_plan
from planner.solvers.solve import cheapest_of_equals, optimise
from scenarios.model import Scenario
from scenarios.validation.fields import MAX_COUNT

Stop = Literal["time limit", "interrupted"]


@dataclass(frozen=True, eq=False)
class Optimum:
    """What a search found. It holds no problem, so it travels cheaply between processes.

    Attributes
    ----------
    bound
        No plan within the budget and the rules has a greater precision.
    stopped
        Why the search ended before its proof, if it did.
    width, detectable_effect, experiments_only
        The plan's forecasts, and the best plan of experiments, if they are known already.
    most_precise
        The plan that was given up for a narrower real interval, if one was.
    claimed_se
        For the solver `plug-in`, the SE that the published procedure claims.
    cost_bound
        For a target, a cost below which no plan has the SE that it takes.
    solution
        The solver's own answer, from which the search of a like problem can start.
    """

    counts: Floats
    bound: float
    seconds: float = 0.0
    stopped: Stop | None = None
    width: float | None = None
    detectable_effect: float | None = None
    experiments_only: Floats | None = None
    most_precise: Floats | None = None
    claimed_se: float | None = None
    cost_bound: float | None = None
    solution: Solution | None = None


def problem_for(scenario: Scenario, settings: PlanSettings, budget: float | None = None) -> Problem:
    """Return the scenario's problem under the settings' objective, by default at its own budget."""
    return build_problem(scenario, budget)


def find_optimum(
    problem: Problem,
    settings: PlanSettings,
    clock: Clock | None = None,
    start: Solution | Floats | None = None,
) -> Optimum:
    """Solve, and hold the plan to its real interval if the objective asks for that.

    `start` is a plan to beat, such as that of a smaller budget.
    """
    clock = clock or Clock(settings.time_limit)
    if settings.solver == "plug-in":
        return _timed(_published(problem, settings, clock), clock, unfinished=False)
    solution = optimise(problem, settings.goal, clock, start)
    if solution is None:
        raise refusals.no_plan(problem, clock)
    if solution.value <= 0:
        raise refusals.no_information(problem, solution.bound)
    counts = solution.counts
    _check_size(problem, counts)
    if settings.gap == 0 and settings.solver in ("exact", "milp") and not clock.expired:
        # Breaking a tie must not take much longer than the proof did.
        counts = cheapest_of_equals(problem, counts, Clock(5.0 + clock.elapsed, within=clock))
    optimum = Optimum(counts, solution.bound, solution=solution)
    if settings.objective == "interval":
        optimum = _held_to_interval(problem, optimum, settings.gap, clock)
    return _timed(optimum, clock, unfinished=solution.status != "optimal")


def only_experiments(problem: Problem) -> Problem:
    """Return the problem with no observational or calibration study but those that are forced."""
    others = _other_than_experiments(problem)
    subproblem = problem.subproblem
    return problem.capped(others, 0.0 if subproblem is None else subproblem.fixed[others])


def _other_than_experiments(problem: Problem) -> np.ndarray:
    candidates = len(problem.layout.studies)
    return np.flatnonzero(problem.pool.design.kind[:candidates] != Kind.EXPERIMENT)


def _check_size(problem: Problem, counts: Floats) -> None:
    column = counts.argmax()
    if counts[column] >= MAX_COUNT and problem.upper[column] > MAX_COUNT:
        name = problem.layout.names[problem.layout.owner[column]]
        raise InputError(
            f"The budget buys more than {MAX_COUNT:,} copies or units of '{name}', which is "
            "the limit. Check its cost, or count in larger units."
        )


def _timed(optimum: Optimum, clock: Clock, *, unfinished: bool) -> Optimum:
    stopped: Stop | None = None
    if clock.interrupted:
        stopped = "interrupted"
    elif clock.expired and unfinished:
        stopped = "time limit"
    return replace(optimum, stopped=stopped, seconds=clock.elapsed)


def _held_to_interval(problem: Problem, optimum: Optimum, gap: float, clock: Clock) -> Optimum:
    rival = None
    if optimum.counts[_other_than_experiments(problem)].any():
        solution = optimise(only_experiments(problem), Goal(gap=gap), Clock(within=clock))
        rival = solution.counts if solution else None
    counts = interval.narrowest(problem, optimum.counts, rival, clock)
    width = interval.width(problem, counts)
    if math.isinf(width):
        raise refusals.no_interval(score(problem, counts))
    given_up = optimum.counts if (counts != optimum.counts).any() else None
    return replace(
        optimum, counts=counts, width=width, experiments_only=rival, most_precise=given_up
    )


def _published(problem: Problem, settings: PlanSettings, clock: Clock) -> Optimum:
    # The true relaxation shows how far the published plan is from the best.
    reference = optimise(problem, Goal("greedy", settings.gap), clock)
    if reference is None:
        raise refusals.no_plan(problem, clock)
    if reference.value <= 0:
        raise refusals.no_information(problem, reference.bound)
    found = published_plan(problem, clock)
    precision = problem.objective.value(found.counts) if found else 0.0
    if found is None or precision <= 0:
        raise refusals.no_published_plan(problem)
    bound = max(reference.bound, precision)
    return Optimum(found.counts, bound, claimed_se=standard_error(found.claimed))
