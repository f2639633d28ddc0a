"""`planner.frontier`: the best plan at each of many budgets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from estimators.arrays import LARGEST, Floats
from estimators.errors import InputError, NoAnswerError, StudyfolioError
from planner.analysis.parallel import Progress, sweep
from planner.analysis.plan.result import Plan, only_experiments
from planner.analysis.plan.settings import DEFAULT_GAP, DEFAULT_TIME_LIMIT, Settings
from planner.analysis.sweeps.bulk import Detached, one_of_many
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.tabled import Tabled
from planner.solvers.heuristics import interval
from planner.solvers.ladder import ladder
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Problem
from scenarios.loader import ScenarioSource, load

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_STEPS, MAX_STEPS = 20, 1_000
CHANGE_TOLERANCE = 0.01
MOST_CHANGES_REFINED = 12
# Neighbouring budgets share work in runs of a fixed length, so no executor changes a result.
_RUN = 10


@dataclass(frozen=True, eq=False)
class Point:
    """A budget and its plan, or the reason that it has none."""

    budget: float
    plan: Plan | None
    error: str | None = None

    @cached_property
    def mix(self) -> Mix | None:
        return Mix.of(self.plan) if self.plan else None


@dataclass(frozen=True)
class Change:
    """The mix is `before` at the budget `above`, and `after` at `budget`. None is no plan."""

    above: float
    budget: float
    before: Mix | None
    after: Mix | None


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Tabled):
    """The best plan at each budget, in rising order. After Ctrl-C, only those that finished."""

    command: ClassVar[str] = "frontier"

    problem: Problem
    settings: Settings
    points: Sequence[Point]
    interrupted: bool

    def __repr__(self) -> str:
        ends = f"{self.points[0].budget:.15g} to {self.points[-1].budget:.15g}"
        return f"Frontier({len(self.points)} budgets, {ends})"

    @property
    def inputs(self) -> Sequence[str]:
        return self.problem.scenario.files

    @cached_property
    def changes(self) -> list[Change]:
        """Where the mix changes. A change of kind is found to within 1%, by more planning."""
        found: list[Change] = []
        refine = 0 if self.interrupted else MOST_CHANGES_REFINED
        for low, high in pairwise(self.points):
            while low.mix != high.mix:
                same, other = low, _at_its_cost(high, low)
                if refine and _kind(low) != _kind(high):
                    refine -= 1
                    try:
                        same, other = self._narrowed(low, high)
                    except KeyboardInterrupt:
                        refine = 0
                if same.mix != low.mix:
                    found.append(Change(low.budget, same.budget, low.mix, same.mix))
                found.append(Change(same.budget, other.budget, same.mix, other.mix))
                low = other
        return found

    def _narrowed(self, same: Point, other: Point) -> tuple[Point, Point]:
        """Bisect, until two close budgets differ in kind."""
        while True:
            other = _at_its_cost(other, same)
            if other.budget - same.budget <= CHANGE_TOLERANCE * other.budget:
                return same, other
            # With nothing to pay at 0, bisection would never end.
            budget = (same.budget + other.budget) / 2
            if budget < 1e-6 * self.points[-1].budget:
                return same, other
            middle = Point(budget, None)
            with suppress(NoAnswerError):
                start = same.plan.counts if same.plan else None
                plan = one_of_many(self.problem.with_budget(budget), self.settings, start)
                middle = Point(budget, plan)
            same, other = (middle, other) if _kind(middle) == _kind(same) else (same, middle)


def _at_its_cost(point: Point, below: Point) -> Point:
    """A plan that is best at one budget is also best at its own cost."""
    if point.plan and below.budget < point.plan.cost < point.budget:
        return Point(point.plan.cost, point.plan)
    return point


def _kind(point: Point) -> str | None:
    return point.mix.kind if point.mix else None


def frontier(
    scenario: ScenarioSource,
    *,
    start: float | None = None,
    stop: float | None = None,
    steps: int = DEFAULT_STEPS,
    objective: str = "interval",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> Frontier:
    """Plan at evenly spaced budgets, beside the best that experiments alone can do.

    Parameters
    ----------
    start, stop, steps
        The first and last budget, and the number of budgets. By default they run in equal steps
        up to twice the scenario's own.
    objective, gap, time_limit, executor, progress
        As for `planner.compare`.

    Raises
    ------
    NoAnswerError
        If not even the last budget has a plan.
    """
    settings, scenario = Settings(objective, "exact", gap, time_limit), load(scenario)
    budgets = _budgets(scenario.budget, start, stop, steps)
    problem = build_problem(scenario, budgets[-1])
    rivals = ladder(only_experiments(problem), budgets)
    known = [{} if rivals is None else {"experiments": rivals[i]} for i in range(len(budgets))]
    rungs = list(zip(budgets, known, strict=True))
    runs = [rungs[first : first + _RUN] for first in range(0, len(rungs), _RUN)]

    def advance(done: int, _: int) -> None:
        if progress:
            progress(min(done * _RUN, len(rungs)), len(rungs))

    swept = sweep(partial(_plan_run, problem, settings), runs, executor=executor, progress=advance)
    points, errors = [], []
    for index in sorted(swept.results | swept.failures):
        outcomes = swept.results.get(index) or [swept.failures[index]] * len(runs[index])
        for (budget, _), outcome in zip(runs[index], outcomes, strict=True):
            if isinstance(outcome, Detached):
                points.append(Point(budget, outcome.attach(problem.with_budget(budget))))
            else:
                points.append(Point(budget, None, str(outcome)))
                errors.append(outcome)
    if len(errors) == len(points):
        raise KeyboardInterrupt if swept.interrupted else errors[-1]
    return Frontier(problem, settings, list(_never_worse(points)), swept.interrupted)


def _budgets(own: float | None, start: float | None, stop: float | None, steps: int) -> list[float]:
    if not (isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS):
        raise InputError(f"steps is {steps}. Give a whole number from 1 to {MAX_STEPS:,}.")
    for budget in (start, stop):
        if budget is not None and not 0 <= budget <= LARGEST:
            raise InputError(f"A budget of {budget:g} is out of range. Give 0 to {LARGEST:g}.")
    if stop is None:
        if not own:
            raise InputError("The scenario has no budget to go by. Give the last one with --to.")
        stop = 2 * max(own, start or 0.0)
    if start is None:
        start = stop / steps
    if start > stop:
        raise InputError(f"The first budget, {start:g}, is above the last, {stop:g}. Swap them.")
    if steps == 1 and start < stop:
        raise InputError("One step cannot reach from the first budget to the last. Give 2 or more.")
    # Rounded, so that a step lands on 0.3 and not a hair below it.
    inner = (float(f"{budget:.13g}") for budget in np.linspace(start, stop, steps)[1:-1])
    return sorted({float(start), float(stop), *inner})


def _plan_run(
    problem: Problem, settings: Settings, run: Sequence[tuple[float, dict[str, Floats | None]]]
) -> list[Detached | StudyfolioError]:
    """Plan from the largest budget down. A proven plan stands for as long as it fits."""
    precise = replace(settings, objective="variance")
    plans: list[Plan] = []
    failure = None
    for budget, known in reversed(run):
        own, last = problem.with_budget(budget), plans[-1] if plans else None
        try:
            fits = last is not None and last.status == "optimal" and last.cost <= budget
            plan = replace(last, seconds=0.0) if last and fits else one_of_many(own, precise)
        except NoAnswerError as error:
            # Less money cannot help.
            failure = NoAnswerError(*error.faults)
            break
        plans.append(replace(plan, problem=own, settings=settings, known=dict(known)))
    failures: list[Detached | StudyfolioError] = (
        [failure] * (len(run) - len(plans)) if failure else []
    )
    return failures + list(_held_to_intervals(plans[::-1]))


def _held_to_intervals(plans: Sequence[Plan]) -> Iterator[Detached | StudyfolioError]:
    """Forecast all the widths in one batch. Only a plan that they put in doubt is made again."""
    if not plans:
        return
    rivals = [(plan.experiments_only or plan).counts for plan in plans]
    counts = np.array([*(plan.counts for plan in plans), *rivals])
    own_widths, rival_widths = interval.widths(plans[0].problem, counts).reshape(2, -1).tolist()
    for plan, width, rival in zip(plans, own_widths, rival_widths, strict=True):
        limit = min(interval.TOLERATED * interval.nominal_width(plan.precision), rival * (1 + 1e-9))
        if plan.settings.objective == "variance" or width <= limit:
            yield replace(Detached.of(plan), figures={"width": width})
            continue
        try:
            yield Detached.of(one_of_many(plan.problem, plan.settings, plan.counts), "width")
        except NoAnswerError as error:
            yield NoAnswerError(*error.faults)


def _never_worse(points: Sequence[Point]) -> Iterator[Point]:
    """Within the gap, a smaller budget's plan may be the better one. Then it is kept."""
    best = None
    for point in points:
        if (plan := point.plan) is not None:
            narrower = best and (plan.settings.objective == "variance" or best.width <= plan.width)
            if best and narrower and best.precision > plan.precision:
                plan = replace(plan, counts=best.counts)
            best = plan
        yield replace(point, plan=plan)
