"""Plan every scenario of a grid, on any executor."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from estimators.errors import StudyfolioError
from planner.analysis.compare.result import Attempt, ScenarioPlan
from planner.analysis.parallel import Progress
from planner.analysis.plan.call import Plan
from planner.analysis.planning.optimum import find_optimum, problem_for
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.timing import Deadline, passing_on_ctrl_c, sweep_until
from scenarios.variation.grid import Cell, Grid

if TYPE_CHECKING:
    from concurrent.futures import Executor


def plan_grid(
    grid: Grid,
    settings: PlanSettings,
    deadline: Deadline,
    *,
    with_fields: bool,
    executor: "Executor | None",
    progress: Progress | None,
) -> tuple[list[ScenarioPlan], bool]:
    """Return every cell that was reached, in order, and whether Ctrl-C ended the sweep."""
    cells = grid.cells()
    job = partial(_attempt, grid, settings, deadline, with_fields)
    swept = sweep_until(deadline, job, list(enumerate(cells)), executor, progress)
    attempts = swept.results.items()
    plans = [ScenarioPlan(grid, cells[index], settings, each) for index, each in attempts]
    return plans, swept.interrupted


def _attempt(
    grid: Grid,
    settings: PlanSettings,
    deadline: Deadline,
    with_fields: bool,
    item: tuple[int, Cell],
) -> Attempt:
    index, cell = item
    clock = deadline.clock(waiting=len(grid) - index)
    with passing_on_ctrl_c(clock):
        try:
            problem = problem_for(grid.scenario(cell), settings)
            optimum = find_optimum(problem, settings, clock)
        except StudyfolioError as error:
            # A copy without the traceback, which would keep the search's data alive.
            return Attempt(error=type(error)(*error.faults), out_of_time=clock.expired)
        plan = replace(Plan.of(problem, settings, optimum), time_left=clock.remaining)
        return Attempt(optimum, Summary.of(plan), plan.to_dict() if with_fields else None)
