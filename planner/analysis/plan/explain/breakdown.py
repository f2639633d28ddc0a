"""Where a plan's money goes, where its precision comes from, and when each part runs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from estimators.arrays import Floats, totals
from planner.analysis.plan.result import Breakdown, Contribution, PlanData, Schedule, Task
from planner.analysis.planning.portfolio import Portfolio
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem

_HEADINGS = {
    "experiment": "experiments",
    "observational": "observational",
    "calibration": "controls",
    "setup": "set-ups",
}


def breakdown(problem: Problem, plan: PlanData) -> Breakdown:
    """Divide the cost and the precision among the plan's parts, the largest share first."""
    layout, counts = problem.layout, plan.counts
    spend = totals(layout.owner, counts * problem.prices.written)
    share = totals(layout.owner, _shares(problem, counts))
    loss = totals(layout.owner, _losses(problem, plan))
    funded = np.flatnonzero(counts[: len(layout.names)])
    funded = funded[
        np.lexsort((-spend[funded], -share[funded].round(12), funded >= len(layout.studies)))
    ]
    items = [
        Contribution(layout.names[i], float(spend[i]), float(share[i]), float(loss[i]))
        for i in funded.tolist()
    ]
    kinds = {study.name: _HEADINGS[study.kind] for study in plan.studies}
    kinds |= dict.fromkeys(plan.setups, _HEADINGS["setup"])
    order = list(_HEADINGS.values())
    return Breakdown(
        items=items,
        has_shares=isinstance(problem.objective, Precision),
        kinds=sorted(_summed(items, kinds), key=lambda group: order.index(group.name)),
        families=sorted(_summed(items, _families(problem, plan)), key=lambda group: -group.share),
    )


def _shares(problem: Problem, counts: Floats) -> Floats:
    """Return each column's share of one question's precision; 0 under any other objective.

    A family's weight in the estimate is divided in proportion to its studies' terms in the tangent.
    """
    objective = problem.objective
    if not isinstance(objective, Precision):
        return np.zeros_like(counts)
    sums = objective.information(counts)
    slopes, weights = objective.kernel.tangent(sums).slopes, objective.kernel.pooled(sums).weights
    terms = (slopes[:, objective.group] * objective.gains).sum(axis=0) * objective.amounts(counts)
    whole = (slopes * np.where(np.isfinite(sums), sums, 0.0)).sum(axis=0) * weights.sum()
    scale = np.divide(weights, whole, out=np.zeros_like(whole), where=whole > 0)
    return terms * scale[objective.group]


def _losses(problem: Problem, plan: PlanData) -> Floats:
    """Return the share of the precision, or of the value, that goes with each column."""
    objective, layout, counts = problem.objective, problem.layout, plan.counts
    # A net value holds the costs, which are no part of what a study tells.
    costs = problem.prices.written if plan.by_value else np.zeros_like(counts)
    own = objective.value(counts) + costs @ counts
    without = own + objective.changes(counts, np.zeros_like(counts)) - costs * counts
    for study in plan.studies:
        # A paired control goes with its study.
        partner = layout.column.get(study.pairs_with or "")
        if partner is not None and counts[partner]:
            rest = counts * ~np.isin(layout.owner, [layout.column[study.name], partner])
            without[layout.owner == partner] = own
            without[partner] = objective.value(rest) + costs @ rest
    if own < 0:
        # Several questions score minus their weighted variance, whose inverse is the precision.
        return 1.0 - own / without
    return 1.0 - without / own if own else np.zeros_like(counts)


def _families(problem: Problem, plan: Portfolio) -> dict[str, str | None]:
    """Where there are several families, return that of each study and of each set-up of one."""
    if len(plan.families) < 2:
        return {}
    family_of = {study.name: study.family for study in plan.funded}
    for setup in plan.setups:
        users = problem.prerequisites.dependants(setup)
        served = {family_of[name] for name in users if name in family_of}
        family_of[setup] = served.pop() if len(served) == 1 else None
    return family_of


def _summed(items: list[Contribution], group_of: Mapping[str, str | None]) -> list[Contribution]:
    members = defaultdict(list)
    for item in items:
        if group := group_of.get(item.name):
            members[group].append(item)
    return [
        Contribution(group, sum(item.cost for item in own), sum(item.share for item in own))
        for group, own in members.items()
    ]


def schedule(problem: Problem, plan: Portfolio) -> Schedule | None:
    """Return when each part runs; None if nothing takes any time."""
    if not plan.setups and not any(study.months for study in plan.studies):
        return None
    graph = problem.prerequisites
    names = [*plan.setups, *(study.name for study in plan.studies)]
    tasks = [Task(name, graph.start(name), graph.finish(name)) for name in names]
    if not any(task.end for task in tasks):
        return None
    tasks.sort(key=lambda task: (task.start, task.end, task.name))
    return Schedule(tasks, graph.critical_path(names))
