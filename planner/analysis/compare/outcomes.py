"""A plan for every scenario of a grid, found on any executor and kept in little memory."""

import hashlib
import io
import pickle
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from estimators.errors import NoAnswerError, StudyfolioError
from planner.analysis.parallel import Progress, sweep
from planner.analysis.plan.result import Plan
from planner.analysis.plan.settings import Settings
from planner.analysis.sweeps.bulk import Detached, one_of_many
from planner.analysis.sweeps.mixes import Mix
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Problem
from scenarios.variation.grid import Cell, Grid

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The parts of a problem that hold its numbers. The rest holds names, which a grid never varies.
_NUMERIC_PARTS = ("pool", "prices", "upper", "rules", "objective")


@dataclass(frozen=True, eq=False)
class Outcome:
    """One scenario of a comparison: its `plan`, or the `error` that it has instead.

    Attributes
    ----------
    problem, lean_plan
        Their arrays and figures are this scenario's own. To save memory, their `scenario` may be
        another cell of the same grid; that of `plan` never is.
    """

    grid: Grid
    cell: Cell
    problem: Problem | None
    lean_plan: Plan | None
    error: StudyfolioError | None

    def __repr__(self) -> str:
        return f"Outcome({self.name!r}, {self.lean_plan or self.error!r})"

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def values(self) -> dict[str, float]:
        """The value of each varied key."""
        return dict(zip(self.grid.axes, self.cell.values, strict=True))

    @cached_property
    def mix(self) -> Mix | None:
        return Mix.of(self.lean_plan) if self.lean_plan else None

    @property
    def plan(self) -> Plan | None:
        """The same as `planner.plan` gives for this scenario."""
        if self.lean_plan is None or not self.grid.axes:
            return self.lean_plan
        return replace(self.lean_plan, problem=build_problem(self.grid.scenario(self.cell)))


@dataclass(frozen=True)
class _Packed:
    """What a worker sends back: no scenario, and the problem's arrays in a form to compare."""

    parts: dict[str, Any]
    budget: float
    flagged: tuple[int, ...]
    error: NoAnswerError | None = None
    plan: Detached | None = None


def plan_grid(
    grid: Grid,
    settings: Settings,
    *,
    power: bool,
    executor: "Executor | None",
    progress: Progress | None,
) -> tuple[list[Outcome], bool]:
    """The outcome of every cell that finished, in order, and whether Ctrl-C ended the sweep."""
    shared: dict[bytes, Any] = {}

    def share(packed: _Packed) -> _Packed:
        parts = {}
        for name, data in packed.parts.items():
            if (digest := hashlib.blake2b(data).digest()) not in shared:
                shared[digest] = pickle.loads(data)
            parts[name] = shared[digest]
        return replace(packed, parts=parts)

    cells = grid.cells()
    job = partial(_solve, grid, settings, power)
    swept = sweep(job, cells, executor=executor, progress=progress)
    templates: dict[tuple, Problem] = {}
    outcomes = []
    for index, cell in enumerate(cells):
        if packed := swept.results.get(index):
            packed = share(packed)
            if (key := (cell.base, packed.flagged)) not in templates:
                templates[key] = build_problem(grid.scenario(cell))
            problem = replace(templates[key], budget=packed.budget, **packed.parts)
            plan = packed.plan.attach(problem) if packed.plan else None
            outcomes.append(Outcome(grid, cell, problem, plan, packed.error))
        elif index in swept.failures:
            outcomes.append(Outcome(grid, cell, None, None, swept.failures[index]))
    return outcomes, swept.interrupted


def _solve(grid: Grid, settings: Settings, power: bool, cell: Cell) -> _Packed:
    problem = build_problem(grid.scenario(cell))
    parts = {name: _canonical(getattr(problem, name)) for name in _NUMERIC_PARTS}
    packed = _Packed(parts, problem.budget, tuple(problem.layout.flags))
    try:
        plan = one_of_many(problem, settings)
    except NoAnswerError as error:
        return replace(packed, error=NoAnswerError(*error.faults))
    figures = ("precision", "cost", "width", *["detectable_effect"] * power)
    return replace(packed, plan=Detached.of(plan, *figures))


def _canonical(part: Any) -> bytes:
    """A pickle that depends on the values alone: no caches, and no record of shared objects."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=4)
    pickler.fast = True
    pickler.dump(replace(part) if is_dataclass(part) and not isinstance(part, type) else part)
    return buffer.getvalue()
