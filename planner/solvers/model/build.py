"""Turn a scenario into a problem."""

from operator import attrgetter

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.errors import InputError
from planner.solvers.model.money import Prices
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Layout, Problem
from planner.solvers.model.scenario_rules import state_rules
from scenarios.evidence.pool import Pool, study_pool
from scenarios.model import Scenario
from scenarios.prerequisites import Prerequisites
from scenarios.validation.faults import Origin


def build_problem(scenario: Scenario, budget: float | None = None) -> Problem:
    """The scenario's problem, at its own budget unless another is given."""
    if budget is None:
        budget = scenario.budget
    faults = []
    if budget is None:
        faults.append("budget is missing. Give it in the scenario, or with --budget.")
    if not scenario.studies:
        faults.append("there are no candidates. Add a [[study]], or name a table under `studies`.")
    if faults or budget is None:
        raise InputError(*map(Origin(scenario.source).fault, faults))
    prerequisites = Prerequisites(scenario)
    layout = _layout(scenario, prerequisites)
    studies = layout.studies
    cost = [study.cost for study in studies] + [setup.cost for setup in layout.setups]
    cost += [studies[column].unit_cost or 0.0 for column in layout.units]
    # A study that is ruled out keeps its column, so that a rule can say why it is not funded.
    upper = np.ones(len(layout))
    upper[list(layout.ruled)] = [s.max_count or s.min_count or 1 for s in layout.ruled.values()]
    for name, copies in scenario.progress.returned.items():
        upper[layout.column[name]] = max(0.0, upper[layout.column[name]] - copies)
    upper[list(layout.units.values())] = [studies[column].unit_range[1] for column in layout.units]
    pool = study_pool(scenario, studies)
    return Problem(
        scenario,
        prerequisites,
        layout,
        pool,
        Prices.of(np.array(cost + [0.0] * len(layout.flags), dtype=float)),
        upper,
        float(budget),
        state_rules(scenario, layout, prerequisites),
        build_objective(pool, layout),
    )


def _layout(scenario: Scenario, prerequisites: Prerequisites) -> Layout:
    by_name = attrgetter("name")
    studies = tuple(sorted(scenario.studies, key=by_name))
    setups = tuple(
        s for s in sorted(scenario.setups, key=by_name) if s.name not in prerequisites.met
    )
    ruled = {
        column: s
        for column, s in enumerate(studies)
        if s.min_count or s.max_count is not None or s.pairs_with or s.se is None or s.excludes
    }
    sized = [column for column, study in ruled.items() if study.se is None]
    rivals = {name for s in ruled.values() if s.excludes for name in (s.name, *s.excludes)}
    flagged = [i for i, s in ruled.items() if s.name in rivals and s.most_copies > 1]
    first = len(studies) + len(setups)
    return Layout(
        studies,
        setups,
        {study: first + i for i, study in enumerate(sized)},
        {study: first + len(sized) + i for i, study in enumerate(flagged)},
        ruled,
    )


def column_sums(pool: Pool, layout: Layout) -> tuple[Ints, Floats, Floats]:
    """Return each column's row of the pool or -1, its gains of shape (4, columns), and saturation.

    The gains are to the sums of that row's own family and question.
    """
    design, candidates = pool.design, len(layout.studies)
    added = kernel.study_sums(design)
    row = np.full(len(layout), -1)
    row[:candidates] = np.arange(candidates)
    gains = np.zeros((4, len(layout)))
    gains[:, :candidates] = added[:, :candidates]
    for study, alone, paired in pool.early_controls:
        gains[:, study] += added[:, paired] - added[:, alone]
    saturation = np.zeros(len(layout))
    if layout.units:
        sized, units = list(layout.units), list(layout.units.values())
        first_unit = kernel.weight(design.se[sized] ** 2, 0.0)
        gains[:, units] = np.sign(gains[:, sized]) * first_unit
        saturation[units] = kernel.own_variances(design)[sized] * first_unit
        row[units] = sized
        gains[:, sized] = 0.0
    return row, gains, saturation


def build_objective(pool: Pool, layout: Layout) -> Precision:
    """Return the precision of the pool's completed studies together with the layout's columns."""
    design = pool.design
    groups = len(design.families) + 1
    row, gains, saturation = column_sums(pool, layout)
    group = np.append(design.family, -1)[row] % groups
    # The candidates' rows have a count of 0, and leaving them out saves passes over them.
    model, base = kernel.reduced(design.take(np.flatnonzero(design.count)))
    return Precision.of(group, gains, saturation, base, model)
