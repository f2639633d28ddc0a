"""Plan every budget of a frontier, on any executor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from estimators.errors import NoAnswerError
from planner.analysis.frontier.result import Point
from planner.analysis.parallel import Progress, sweep
from planner.analysis.plan.call import Plan
from planner.analysis.planning.budgets import descending
from planner.analysis.planning.optimum import Optimum, goal_for, only_experiments
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.timing import GRACE_SECONDS, Deadline, passing_on_ctrl_c, sweep_until
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

if TYPE_CHECKING:
    from concurrent.futures import Executor

# Neighbouring budgets share work in runs of a fixed length, so no executor changes a result.
_RUN = 10

Found = dict[float, Optimum | NoAnswerError]


def plan_points(
    problem: Problem,
    settings: PlanSettings,
    budgets: Sequence[float],
    deadline: Deadline,
    executor: "Executor | None",
    progress: Progress | None,
) -> tuple[list[Point], bool]:
    """Return the point of each budget that was reached, and whether Ctrl-C ended the work."""
    ends = range(len(budgets), 0, -_RUN)
    runs = [range(max(end - _RUN, 0), end) for end in ends]
    job = partial(_plan_run, problem, settings, budgets, deadline)
    found: Found = {}

    def advance(done: int, _: int) -> None:
        if progress:
            progress(min(done, len(budgets)), len(budgets))

    if executor is None:
        # Budget by budget, so that Ctrl-C loses only the search in hand.
        stream = (pair for run in runs for pair in _run(problem, settings, budgets, deadline, run))
        seconds = deadline.remaining + GRACE_SECONDS
        one_by_one = sweep(lambda _: next(stream), budgets, progress=advance, seconds=seconds)
        found.update(one_by_one.results.values())
        if not (found or one_by_one.interrupted):
            found.update([next(stream)])
        interrupted = one_by_one.interrupted
    else:
        swept = sweep_until(deadline, job, runs, executor, lambda n, _: advance(n * _RUN, 0))
        for pairs in swept.results.values():
            found.update(pairs)
        interrupted = swept.interrupted
    return list(_points(problem, settings, found)), interrupted


def _run(
    problem: Problem,
    settings: PlanSettings,
    budgets: Sequence[float],
    deadline: Deadline,
    run: range,
) -> Iterator[tuple[float, Optimum | NoAnswerError]]:
    """Yield each budget of a run from the top, with its plan and the best plan of experiments."""
    watch = Clock()

    def turn(left: int) -> Clock:
        return deadline.clock(run.start + left, within=watch)

    outcomes = descending(problem, settings, [budgets[index] for index in run], turn)
    rival = None
    for index in reversed(run):
        with passing_on_ctrl_c(watch):
            outcome = next(outcomes)
            if isinstance(outcome, Optimum) and outcome.experiments_only is None:
                trials = only_experiments(problem.with_budget(budgets[index]))
                if rival is None or rival.status != "optimal" or not trials.fits(rival.counts):
                    clock = deadline.clock(2 * (index + 1), within=watch)
                    rival = optimise(trials, goal_for(trials, settings), clock, rival)
                outcome = replace(outcome, experiments_only=rival.counts if rival else None)
        yield budgets[index], outcome


def _plan_run(
    problem: Problem,
    settings: PlanSettings,
    budgets: Sequence[float],
    deadline: Deadline,
    run: range,
) -> Found:
    return dict(_run(problem, settings, budgets, deadline, run))


def _points(problem: Problem, settings: PlanSettings, found: Found) -> Iterator[Point]:
    """Yield the points in rising order, none of them worse than one of a smaller budget."""
    below: Plan | None = None
    for budget, outcome in sorted(found.items()):
        if isinstance(outcome, NoAnswerError):
            yield Point(budget, error=str(outcome))
            continue
        own = problem.with_budget(budget)
        plan = Plan.of(own, settings, outcome)
        if below and _is_better(below, plan):
            plan = Plan.of(own, settings, replace(outcome, counts=below.counts, width=None))
        if below and (plan.counts == below.counts).all():
            # The same studies have the same forecasts, which are dear.
            plan = replace(plan, prospects=below.prospects)
        below = plan
        rival = Summary.of(plan.rival) if plan.rival else None
        yield Point(budget, plan, Summary.of(plan), rival)


def _is_better(cheaper: Plan, plan: Plan) -> bool:
    """Return whether the plan of a smaller budget is the better one.

    It can be, within the gap, after a time limit, or where the search on widths has no proof.
    """
    if plan.settings.objective == "value":
        return (cheaper.net_value or 0.0) > (plan.net_value or 0.0)
    objective = plan.problem.objective
    more_precise = objective.value(cheaper.counts) > objective.value(plan.counts)
    if plan.settings.objective == "variance":
        return more_precise
    searched = plan.is_wide or plan.most_precise is not None
    return cheaper.typical_width < plan.typical_width and (more_precise or searched)
