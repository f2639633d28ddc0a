"""`planner.frontier`: the best plan at each of many budgets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from estimators.arrays import LARGEST
from estimators.errors import ON_COMMAND_LINE, InputError, NoAnswerError, option
from planner.analysis.frontier import view
from planner.analysis.frontier.landmarks import find_plateau, mix_changes
from planner.analysis.frontier.points import plan_points
from planner.analysis.frontier.result import FrontierData, Landmarks, MixChange, Plateau
from planner.analysis.parallel import Progress
from planner.analysis.planning.optimum import problem_for
from planner.analysis.planning.settings import DEFAULT_GAP, PlanSettings
from planner.analysis.result import CommandResult, View
from planner.analysis.sweeps.timing import Deadline
from planner.report.document import Report
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem
from scenarios.loader import ScenarioSource, load

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_STEPS, MAX_STEPS = 20, 1_000
# The points get this share of a time limit. What they leave goes to the landmarks.
_POINTS_SHARE = 0.8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(FrontierData, CommandResult):
    """A frontier, with the problem and the seconds with which `explain` can go on."""

    view: ClassVar[View] = view

    problem: Problem
    settings: PlanSettings
    seconds_left: float

    def explain(self) -> Self:
        """Return the frontier with its `landmarks`. They take further plans, which are kept."""
        return self if self.landmarks else self._explained

    @property
    def changes(self) -> Sequence[MixChange]:
        """Where the mix changes. A change of kind is found to within 1%, given the time."""
        return self.explain().found_changes

    @property
    def plateau(self) -> Plateau | None:
        """The budget beyond which money buys nothing more, and why, if one was found."""
        return self.explain().found_plateau

    def report(self) -> Report:
        return view.report(self.explain())

    def to_dict(self) -> dict[str, Any]:
        return CommandResult.to_dict(self.explain())

    @cached_property
    def _explained(self) -> Self:
        clock = Clock(0.0 if self.interrupted else self.seconds_left)
        with clock.interruptible():
            top = find_plateau(self.points, Clock(clock.remaining / 2, within=clock))
            changes = list(mix_changes(self.problem, self.settings, self.points, clock))
        interrupted = self.interrupted or clock.interrupted
        return replace(self, landmarks=Landmarks(changes, top), interrupted=interrupted)


def frontier(
    scenario: ScenarioSource,
    *,
    start: float | None = None,
    stop: float | None = None,
    steps: int = DEFAULT_STEPS,
    objective: str | None = None,
    gap: float = DEFAULT_GAP,
    time_limit: float | None = None,
    columns: Mapping[str, str] | None = None,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> Frontier:
    """Plan at evenly spaced budgets, beside the best that experiments alone can do.

    Parameters
    ----------
    start, stop, steps
        The first and last budget, and the number of budgets. By default they run in equal steps
        up to twice the scenario's own.
    objective, gap, time_limit, columns, executor, progress
        As for `planner.compare`.

    Raises
    ------
    NoAnswerError
        If not even the last budget has a plan.
    """
    deadline = Deadline.after(time_limit)
    scenario = load(scenario, columns=columns)
    settings = PlanSettings.of(scenario, objective, "exact", gap, deadline.longest_search)
    budgets = _budgets(scenario.budget, start, stop, steps)
    problem = problem_for(scenario, settings, budgets[-1])
    points, interrupted = plan_points(
        problem, settings, budgets, deadline.part(_POINTS_SHARE), executor, progress
    )
    if not any(point.plan for point in points):
        raise KeyboardInterrupt if interrupted else NoAnswerError(points[-1].error)
    return Frontier(
        points=points,
        objective=settings.objective,
        unreached=sorted(set(budgets) - {point.budget for point in points}),
        interrupted=interrupted,
        inputs=scenario.files,
        problem=problem,
        settings=settings,
        seconds_left=deadline.remaining,
    )


def _budgets(own: float | None, start: float | None, stop: float | None, steps: int) -> list[float]:
    if not (isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS):
        raise InputError(
            f"{option('steps', steps)} is no whole number from 1 to {MAX_STEPS:,}. Give one."
        )
    for budget in (start, stop):
        if budget is not None and not 0 <= budget <= LARGEST:
            raise InputError(f"A budget of {budget:g} is out of range. Give 0 to {LARGEST:g}.")
    if stop is None:
        if not own:
            last = "--to" if ON_COMMAND_LINE.get() else option("stop")
            raise InputError(f"The scenario has no budget to go by. Give the last one with {last}.")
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
