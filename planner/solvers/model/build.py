"""Turn a scenario into a problem."""

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.errors import InputError, option
from planner.solvers.model.layout import Layout
from planner.solvers.model.money import Prices
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem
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
        faults.append(
            f"budget is missing. Give it in the scenario or with {option('budget')}, or ask for "
            f"the cheapest plan with {option('power')} or {option('target_se')}."
        )
    if not scenario.studies:
        faults.append("there are no candidates. Add a [[study]], or name a table under `studies`.")
    if faults or budget is None:
        raise InputError(*map(Origin(scenario.source).fault, faults))
    prerequisites = Prerequisites(scenario)
    layout = Layout.of(scenario, prerequisites)
    pool = study_pool(scenario, layout.studies)
    return Problem(
        scenario=scenario,
        prerequisites=prerequisites,
        layout=layout,
        pool=pool,
        prices=Prices.of(_costs(scenario, layout)),
        upper=_caps(scenario, layout),
        budget=float(budget),
        rules=state_rules(scenario, layout, prerequisites),
        objective=build_objective(pool, layout),
    )


def _costs(scenario: Scenario, layout: Layout) -> Floats:
    cost = np.zeros(len(layout))
    cost[: len(layout.studies)] = layout.stated_costs
    cost[len(layout.studies) :][: len(layout.setups)] = [setup.cost for setup in layout.setups]
    for column, study in layout.ruled.items():
        if study.se is None and not study.is_sized:
            cost[column] = scenario.copy_of(study).cost
    cost[layout.sized.steps] = layout.sized.sizings.step_cost
    return cost


def _caps(scenario: Scenario, layout: Layout) -> Floats:
    # A study that is ruled out keeps its column, so that a rule can say why it is not funded.
    upper = np.ones(len(layout))
    upper[list(layout.ruled)] = [s.max_count or s.min_count or 1 for s in layout.ruled.values()]
    for name, copies in scenario.progress.returned.items():
        upper[layout.column[name]] = max(0.0, upper[layout.column[name]] - copies)
    upper[layout.sized.steps] = layout.sized.sizings.max_steps
    return upper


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
    if (sized := layout.sized).sizings:
        first_step = kernel.weight(sized.sizings.step_sd**2, 0.0)
        gains[:, sized.steps] = np.sign(gains[:, sized.study]) * first_step
        saturation[sized.steps] = kernel.own_variances(design)[sized.study] * first_step
        row[sized.steps] = sized.study
        gains[:, sized.study] = 0.0
    return row, gains, saturation


def build_objective(pool: Pool, layout: Layout) -> Precision:
    """Return the precision of the first question, from completed studies and the columns."""
    design = pool.design
    groups = len(design.families) + 1
    row, gains, saturation = column_sums(pool, layout)
    group = np.append(design.family, -1)[row] % groups
    gains[:, np.append(design.question, 0)[row] > 0] = 0.0
    # The candidates' rows have a count of 0, and leaving them out saves passes over them.
    model, base = kernel.reduced(design.take(np.flatnonzero(design.count)))
    return Precision.of(group, gains, saturation, base, model)
