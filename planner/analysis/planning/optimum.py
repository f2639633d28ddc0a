"""The best plan of a problem under given settings, or the reason that there is none."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from estimators.errors import InputError, option
from planner.analysis.planning import refusals
from planner.analysis.planning.portfolio import score
from planner.analysis.planning.prospect import standard_error
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal, Solution, relative_gap
from planner.solvers.heuristics import interval
from planner.solvers.model.build import build_problem
from planner.solvers.model.precision import Precision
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
        No plan within the budget and the rules has a greater value of the problem's objective.
    stopped
        Why the search ended before its proof, if it did.
    width, detectable_effect, experiments_only
        The plan's forecasts, and the best plan of experiments, if they are known already.
    most_precise
        The plan that was given up for a narrower real interval, if one was.
    is_narrowest
        Whether every plan was listed, and none has a narrower real interval.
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
    is_narrowest: bool = False
    claimed_se: float | None = None
    cost_bound: float | None = None
    solution: Solution | None = None


def problem_for(scenario: Scenario, settings: PlanSettings, budget: float | None = None) -> Problem:
    """Return the scenario's problem under the settings' objective, by default at its own budget."""
    problem = build_problem(scenario, budget)
    if settings.objective != "value" and len(scenario.questions) < 2:
        return problem
    if settings.solver == "plug-in":
        raise InputError(
            "The solver plug-in plans for the precision of one question. Use another solver"
            + ("." if len(scenario.questions) > 1 else f", or {option('objective', 'variance')}.")
        )
    from planner.solvers.decisions.objective import for_decisions

    return for_decisions(problem, "value" if settings.objective == "value" else "variance")


def goal_for(problem: Problem, settings: PlanSettings) -> Goal:
    """Return the solvers' goal of the best plan within the budget."""
    return Goal(settings.solver, settings.gap, scale=getattr(problem.objective, "scale", 0.0))


def gap_of(problem: Problem, optimum: Optimum) -> float:
    """Return by what share the best plan could be better than this, at the stated spreads."""
    if optimum.cost_bound is not None and optimum.solution is None:
        return relative_gap(-problem.cost(optimum.counts), -optimum.cost_bound)
    value = problem.objective.value(optimum.counts)
    return relative_gap(value, optimum.bound, goal_for(problem, PlanSettings()).scale)


def find_optimum(
    problem: Problem,
    settings: PlanSettings,
    clock: Clock | None = None,
    start: Optimum | Solution | Floats | None = None,
    *,
    rival: bool = True,
) -> Optimum:
    """Solve, and hold the plan to its real intervals unless the objective is `variance`.

    `start` is a plan to beat, or the search of a like problem with the same columns. Without
    `rival`, experiments only are solved for just where the plan's real interval is wide.
    """
    like = start if isinstance(start, Optimum) else None
    first = start.solution or start.counts if isinstance(start, Optimum) else start
    clock = clock or Clock(settings.time_limit)
    if settings.solver == "plug-in":
        return timed(_published(problem, settings, clock), clock, unfinished=False)
    solution = optimise(problem, goal_for(problem, settings), clock, first)
    if solution is None:
        raise refusals.no_plan(problem, clock)
    if settings.objective != "value" and not _is_informative(problem, solution):
        raise refusals.no_information(problem, solution.bound, clock)
    counts = solution.counts
    check_size(problem, counts)
    is_proof = settings.gap == 0 and settings.solver in ("exact", "milp")
    if is_proof and settings.objective != "value" and not clock.expired:
        # Breaking a tie must not take much longer than the proof did.
        counts = cheapest_of_equals(problem, counts, Clock(5.0 + clock.elapsed, within=clock))
    optimum = Optimum(counts, solution.bound, solution=replace(solution, counts=counts))
    if settings.objective != "variance":
        optimum = held_to_intervals(problem, optimum, settings, clock, like, rival=rival)
    unfinished = solution.status != "optimal" or optimum.most_precise is not None
    return timed(optimum, clock, unfinished=unfinished)


def held_to_intervals(
    problem: Problem,
    optimum: Optimum,
    settings: PlanSettings,
    clock: Clock,
    like: Optimum | None = None,
    *,
    rival: bool = True,
) -> Optimum:
    """Give up some of the nominal optimum, where the real intervals then do better."""
    assert optimum.solution is not None
    if isinstance(problem.objective, Precision):
        return _held_to_interval(problem, optimum, settings.gap, clock, like, rival)
    if settings.objective == "interval" and not score(problem, optimum.counts).is_doubtful:
        return optimum
    from planner.solvers.decisions import refine

    held = refine.held_to_intervals(problem, optimum.solution, clock, settings.gap)
    given_up = optimum.counts if (held.counts != optimum.counts).any() else None
    return replace(optimum, counts=held.counts, bound=held.bound, most_precise=given_up)


def _is_informative(problem: Problem, solution: Solution) -> bool:
    if isinstance(problem.objective, Precision):
        return solution.value > 0
    has_belief = any(question.belief for question in problem.scenario.questions.values())
    return has_belief or bool(problem.scenario.results) or bool(solution.counts.any())


def only_experiments(problem: Problem) -> Problem:
    """Return the problem with no observational or calibration study but those that are forced."""
    others = _other_than_experiments(problem)
    subproblem = problem.subproblem
    return problem.capped(others, 0.0 if subproblem is None else subproblem.fixed[others])


def _other_than_experiments(problem: Problem) -> np.ndarray:
    candidates = len(problem.layout.studies)
    return np.flatnonzero(problem.pool.design.kind[:candidates] != Kind.EXPERIMENT)


def check_size(problem: Problem, counts: Floats) -> None:
    column = counts.argmax()
    if counts[column] >= MAX_COUNT and problem.upper[column] > MAX_COUNT:
        name = problem.layout.names[problem.layout.owner[column]]
        raise InputError(
            f"The budget buys more than {MAX_COUNT:,} copies or units of '{name}', which is "
            "the limit. Check its cost, or count in larger units."
        )


def timed(optimum: Optimum, clock: Clock, *, unfinished: bool) -> Optimum:
    stopped: Stop | None = None
    if clock.interrupted:
        stopped = "interrupted"
    elif clock.expired and unfinished:
        stopped = "time limit"
    return replace(optimum, stopped=stopped, seconds=clock.elapsed)


def _held_to_interval(
    problem: Problem, optimum: Optimum, gap: float, clock: Clock, like: Optimum | None, rival: bool
) -> Optimum:
    if not rival:
        width = interval.width(problem, optimum.counts)
        nominal = interval.nominal_width(problem.objective.value(optimum.counts))
        if width <= interval.TOLERATED * nominal:
            return replace(optimum, width=width)
    experiments = None
    if optimum.counts[_other_than_experiments(problem)].any():
        start = like.experiments_only if like else None
        solution = optimise(only_experiments(problem), Goal(gap=gap), Clock(within=clock), start)
        experiments = solution.counts if solution else None
    starts = [like.counts] if like else []
    found = interval.find_narrowest(problem, optimum.counts, experiments, clock, starts)
    if found.value <= 0:
        raise refusals.no_interval(score(problem, found.counts), proven=found.exhaustive)
    counts, width = found.counts, interval.nominal_width(found.value)
    given_up = optimum.counts if (counts != optimum.counts).any() else None
    return replace(
        optimum,
        counts=counts,
        width=width,
        experiments_only=experiments,
        most_precise=given_up,
        is_narrowest=found.exhaustive,
    )


def _published(problem: Problem, settings: PlanSettings, clock: Clock) -> Optimum:
    # The true relaxation shows how far the published plan is from the best.
    reference = optimise(problem, Goal("greedy", settings.gap), clock)
    if reference is None:
        raise refusals.no_plan(problem, clock)
    if reference.value <= 0:
        raise refusals.no_information(problem, reference.bound, clock)
    found = published_plan(problem, clock)
    precision = problem.objective.value(found.counts) if found else 0.0
    if found is None or precision <= 0:
        raise refusals.no_published_plan(problem)
    bound = max(reference.bound, precision)
    return Optimum(found.counts, bound, claimed_se=standard_error(found.claimed))
