"""Where a plan's money goes, where its precision comes from, and when each part runs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, totals
from planner.analysis.plan.result import Breakdown, Contribution, Schedule, Task
from planner.analysis.planning.portfolio import Portfolio
from planner.solvers.model.problem import Problem

_HEADINGS = {
    "experiment": "experiments",
    "observational": "observational",
    "calibration": "calibration",
    "setup": "set-ups",
}


def breakdown(problem: Problem, plan: Portfolio) -> Breakdown:
    """Divide the cost and the precision among the plan's parts, the largest share first."""
    layout, counts = problem.layout, plan.counts
    total = plan.precision or 1.0
    spend = totals(layout.owner, counts * problem.prices.written)
    share = totals(layout.owner, _shares(problem, counts) / total)
    loss = totals(layout.owner, _losses(problem, counts) / total)
    funded = np.flatnonzero(counts[: len(layout.names)])
    funded = funded[np.lexsort((-spend[funded], -share[funded].round(12)))]
    items = [
        Contribution(layout.names[i], float(spend[i]), float(share[i]), float(loss[i]))
        for i in funded.tolist()
    ]
    kinds = {study.name: _HEADINGS[study.kind] for study in plan.studies}
    kinds |= dict.fromkeys(plan.setups, _HEADINGS["setup"])
    order = list(_HEADINGS.values())
    return Breakdown(
        items=items,
        kinds=sorted(_summed(items, kinds), key=lambda group: order.index(group.name)),
        families=sorted(_summed(items, _families(problem, plan)), key=lambda group: -group.share),
    )


def _shares(problem: Problem, counts: Floats) -> Floats:
    objective = problem.objective
    sums = objective.information(counts)
    balance, trust = kernel.multipliers(kernel.Information(*sums), objective.mismatch)
    # At κ = 1 the tangent's terms add up to P, and mismatch scales them all by κ.
    slopes = np.array(kernel.tangent(balance, np.ones_like(trust), 0.0)[0]) * trust
    return (slopes[:, objective.group] * objective.gains).sum(axis=0) * objective.amounts(counts)


def _losses(problem: Problem, counts: Floats) -> Floats:
    """Return the precision lost without each column. A paired control goes with its study."""
    objective, candidates = problem.objective, len(problem.layout.studies)
    loss = -objective.changes(counts, np.zeros_like(counts))
    partner = problem.pool.design.partner[:candidates]
    paired = (counts[:candidates] > 0) & (partner >= 0) & (partner < candidates)
    for control in np.flatnonzero(paired):
        without = counts.copy()
        without[[control, partner[control]]] = 0.0
        loss[partner[control]] = objective.value(counts) - objective.value(without)
    return loss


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
