"""`planner.sensitivity`: how far each assumption moves a plan, and where the advice flips."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from estimators.errors import InputError
from planner.analysis.parallel import Progress
from planner.analysis.plan.call import Plan
from planner.analysis.planning.budgets import GREED
from planner.analysis.planning.optimum import find_optimum, problem_for
from planner.analysis.planning.settings import DEFAULT_GAP, PlanSettings
from planner.analysis.result import CommandResult, View
from planner.analysis.sensitivity import view
from planner.analysis.sensitivity.assumptions import Assumption, assumptions_of
from planner.analysis.sensitivity.result import SensitivityData, Swing
from planner.analysis.sensitivity.swings import Mover, Present
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.timing import Deadline, passing_on_ctrl_c, sweep_until
from scenarios.loader import ScenarioSource, load

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sensitivity(SensitivityData, CommandResult):
    view: ClassVar[View] = view


def sensitivity(
    scenario: ScenarioSource,
    *,
    budget: float | None = None,
    objective: str | None = None,
    gap: float = DEFAULT_GAP,
    time_limit: float | None = None,
    columns: Mapping[str, str] | None = None,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> Sensitivity:
    """Halve and double each cost, spread and other assumption in turn, and plan again.

    A spread of 0 is raised to the plan's own SE instead. The search for a flip goes on to a
    factor of 16 each way, and for spreads down to 0. The options are those of `planner.compare`.
    """
    deadline = Deadline.after(time_limit)
    scenario = load(scenario, columns=columns)
    settings = PlanSettings.of(scenario, objective, "exact", gap, deadline.longest_search)
    if budget is not None:
        scenario = scenario.replace(budget=budget)
    problem = problem_for(scenario, settings)
    clock = deadline.part(0.5).clock()
    with passing_on_ctrl_c(clock):
        plan = Plan.of(problem, settings, find_optimum(problem, settings, clock))
    return around(plan, deadline, executor=executor, progress=progress)


def around(
    plan: Plan, deadline: Deadline, *, executor: "Executor | None", progress: Progress | None
) -> Sensitivity:
    """Return the sensitivity of a plan that has been found already."""
    assumptions = assumptions_of(plan)
    waiting = range(len(assumptions), 0, -1)
    present = Present(plan.scenario, plan.settings, Summary.of(plan), plan.optimum)
    job = partial(_swing, present, deadline)
    items = list(zip(assumptions, waiting, strict=True))
    swept = sweep_until(deadline, job, items, executor, progress)
    swings, failures = [], []
    for index, assumption in enumerate(assumptions):
        found = swept.results.get(index, "the time ran out first.")
        if isinstance(found, Swing):
            swings.append(found)
        elif index in swept.results or not swept.interrupted:
            failures.append(f"{assumption.key}: {found}")
    return Sensitivity(
        plan=plan,
        assumptions=sorted(swings, key=lambda swing: -swing.size),
        failures=failures,
        interrupted=swept.interrupted,
        inputs=plan.inputs,
    )


def _swing(
    present: Present,
    deadline: Deadline,
    item: tuple[Assumption, int],
) -> Swing | str:
    """Return an assumption's swing, or why the scenario does not allow its values."""
    assumption, waiting = item
    own_time = deadline.part(min(1.0, GREED / 2 / waiting))
    try:
        return Mover(present, assumption, own_time).swing()
    except InputError as error:
        return str(error)
