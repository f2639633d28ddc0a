"""The problems of a grid's scenarios, which share the parts in which they agree.

A problem has two halves: its terms (prices, caps and rules) and its evidence (pool and
objective). Most keys change only one half, so a grid of a × b cells needs a + b builds.
"""

from collections.abc import Sequence
from dataclasses import replace

from estimators.errors import InputError
from planner.analysis.planning.optimum import problem_for
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.model.problem import Problem
from scenarios.variation.changes import COST_FACTOR, KeyTarget
from scenarios.variation.grid import Cell, Grid

_TERMS_ONLY = {COST_FACTOR, "cost", "months", "uses", "deadline_months", "min", "max"}
_EVIDENCE_ONLY = {"experiment_sd", "bias_correlation"}


def shared_problems(
    grid: Grid, settings: PlanSettings, cells: Sequence[Cell]
) -> list[Problem | None]:
    """Return each cell's problem, or None if its values do not make a valid scenario.

    The numbers are the cell's own. Its `scenario` may be that of another cell of the same base.
    """
    builder = _Builder(grid, settings)
    problems: list[Problem | None] = []
    for cell in cells:
        try:
            problems.append(builder.problem(cell))
        except InputError:
            problems.append(None)
    return problems


class _Builder:
    def __init__(self, grid: Grid, settings: PlanSettings) -> None:
        self._grid = grid
        self._settings = settings
        self._terms: dict[tuple, Problem] = {}
        self._evidence: dict[tuple, Problem] = {}
        self._first_with_columns: dict[tuple, Problem] = {}

    def problem(self, cell: Cell) -> Problem:
        values = dict(zip(self._grid.targets[cell.base], cell.values, strict=True))
        budgets = [values.pop(target) for target in list(values) if target.field == "budget"]
        terms_key = (cell.base, *(v for t, v in values.items() if self._changes_terms(t)))
        evidence_key = (cell.base, *(v for t, v in values.items() if self._changes_evidence(t)))
        terms = self._terms.get(terms_key)
        evidence = self._evidence.get(evidence_key)
        if terms is None or evidence is None:
            own = self._build(cell)
            terms = self._terms.setdefault(terms_key, own)
            evidence = self._evidence.setdefault(evidence_key, own)
        if terms.layout is not evidence.layout:
            terms = evidence = self._build(cell)
        return replace(
            terms,
            pool=evidence.pool,
            objective=evidence.objective,
            budget=budgets[0] if budgets else terms.budget,
        )

    def _build(self, cell: Cell) -> Problem:
        """Build a cell's problem, without its own copies of studies that differ only in price."""
        own = problem_for(self._grid.scenario(cell), self._settings)
        values = zip(self._grid.targets[cell.base], cell.values, strict=True)
        studies = tuple(value for target, value in values if _changes_studies(target))
        first = self._first_with_columns.setdefault((cell.base, studies, len(own.layout)), own)
        return replace(
            own, scenario=first.scenario, layout=first.layout, prerequisites=first.prerequisites
        )

    def _changes_terms(self, target: KeyTarget) -> bool:
        section, _ = target.parts[0]
        return section not in ("family", "question") and target.field not in _EVIDENCE_ONLY

    def _changes_evidence(self, target: KeyTarget) -> bool:
        # A net value has the prices in it.
        return self._settings.objective == "value" or target.field not in _TERMS_ONLY


def _changes_studies(target: KeyTarget) -> bool:
    section, _ = target.parts[0]
    return section == "study" and target.field not in _TERMS_ONLY
