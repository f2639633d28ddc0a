"""The parts of a plan's report that list what is funded, where the money goes, and when."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from planner.analysis.plan.explain.tradeoffs import Contributions, contributions
from planner.analysis.plan.result import Plan
from planner.report.document import Block, Chart, Column, Figure, Span, Table
from planner.report.drawing import COLOURS, label
from planner.report.numbers import count, money, percent
from planner.solvers.model.scenario_rules import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 50
_MOST_GROUPS = 20


def funding(plan: Plan) -> Iterator[Block]:
    if not plan.selected:
        return
    parts = contributions(plan)
    yield _funded(plan, parts)
    kinds, families = (_totals(members, parts) for members in (_kinds(plan), _families(plan)))
    families = sorted(families, key=lambda group: -group[2])[:_MOST_GROUPS]
    if len(kinds) > 1:
        yield _spending("Kind", kinds, plan.cost or 1)
    if families:
        note = "A family's cost includes the set-ups that serve it alone." * bool(plan.setups)
        yield _spending("Family", families, plan.cost or 1, note)
    groups = kinds + [(f"family {name}", spend, share) for name, spend, share in families]
    yield Figure(
        "Share of the cost and of the precision",
        lambda axes: _draw_shares(axes, groups, plan.cost or 1),
        1.4 + 0.45 * len(groups),
    )


def _funded(plan: Plan, parts: Contributions) -> Table:
    layout = plan.problem.layout
    funded = np.flatnonzero(plan.counts[: len(layout.names)])
    funded = funded[np.lexsort((-parts.spend[funded], -parts.share[funded].round(12)))]
    rows = []
    for column in funded[:MOST_ROWS].tolist():
        name, cost = layout.names[column], money(parts.spend[column])
        if column >= len(layout.studies):
            rows.append([name, "set-up", "", cost, "", ""])
            continue
        units = layout.units.get(column)
        size = count(plan.counts[units], "unit") if units else f"{plan.counts[column]:,.0f}"
        figures = (percent(parts.share[column]), percent(parts.loss[column]))
        rows.append([name, layout.studies[column].kind, size, cost, *figures])
    note = "Share: of the precision, 1/SE². Loss: the precision lost without it."
    if (rest := funded[MOST_ROWS:]).size:
        spend, share = parts.spend[rest].sum(), parts.share[rest].sum()
        rows.append([f"{len(rest):,} more", "", "", money(spend), percent(share), ""])
        note += " --output FILE.csv lists them all."
    if (earlier := 1 - parts.share.sum()) > 5e-5:
        source = "results so far" if plan.scenario.results else "the prior on the bias"
        rows.append([f"({source})", "", "", "", percent(earlier), ""])
    columns = [Column("Study", False), Column("Kind", False)]
    columns += map(Column, ("Count", "Cost", "Share", "Loss"))
    total = ["Total", "", "", money(plan.cost), "100%", ""]
    return Table("What to fund", columns, rows, total, note)


def _spending(
    title: str, groups: list[tuple[str, float, float]], cost: float, note: str = ""
) -> Table:
    columns = [Column(title, False), *map(Column, ("Cost", "Of the cost", "Of the precision"))]
    rows = [
        [name, money(spend), percent(spend / cost), percent(share) if share else ""]
        for name, spend, share in groups
    ]
    return Table(f"By {title.lower()}", columns, rows, note=note)


def _kinds(plan: Plan) -> dict[str, list[int]]:
    layout, design = plan.problem.layout, plan.problem.pool.design
    funded = np.flatnonzero(plan.counts[: len(layout.studies)])
    kinds = ("experiments", "observational", "calibration")
    members = {
        name: funded[design.kind[funded] == kind].tolist() for kind, name in enumerate(kinds)
    }
    return members | {"set-ups": [layout.column[name] for name in plan.setups]}


def _families(plan: Plan) -> dict[str, list[int]]:
    """Where there are several families, each one's studies and the set-ups that serve it alone."""
    layout, pool = plan.problem.layout, plan.problem.pool
    if len(pool.families) < 2:
        return {}
    funded = np.flatnonzero(plan.counts[: len(layout.studies)]).tolist()
    family_of = {layout.names[column]: int(pool.design.family[column]) for column in funded}
    for setup in plan.setups:
        users = plan.problem.prerequisites.dependants(setup)
        served = {family_of[name] for name in users if name in family_of}
        family_of[setup] = served.pop() if len(served) == 1 else -1
    members = defaultdict(list)
    for name, family in family_of.items():
        if family >= 0:
            members[pool.families[family]].append(layout.column[name])
    return members


def _totals(members: dict[str, list[int]], parts: Contributions) -> list[tuple[str, float, float]]:
    """The spend and the share of each group that has members."""
    return [
        (name, float(parts.spend[columns].sum()), float(parts.share[columns].sum()))
        for name, columns in members.items()
        if columns
    ]


def _draw_shares(axes: "Axes", groups: list[tuple[str, float, float]], cost: float) -> None:
    names, spend, share = zip(*groups, strict=True)
    position = np.arange(len(groups))
    axes.barh(position - 0.2, np.array(spend) / cost * 100, 0.4, color=COLOURS[1], label="Cost")
    axes.barh(position + 0.2, np.array(share) * 100, 0.4, color=COLOURS[0], label="Precision")
    axes.set_yticks(position, [label(name) for name in names])
    axes.invert_yaxis()
    axes.set_xlabel("Percent of the plan's total")
    axes.legend()


def schedule(plan: Plan) -> Iterator[Block]:
    graph, scenario = plan.problem.prerequisites, plan.scenario
    if not any(study.months for study in scenario.studies) and not scenario.setups:
        return
    names = [*plan.setups, *(purchase.name for purchase in plan.selected)]
    path = graph.critical_path(names)
    if not path or not graph.finish(path[-1]):
        return
    critical = set(path)
    shown = sorted(names, key=lambda name: (name not in critical, -graph.finish(name)))[:MOST_ROWS]
    times = sorted((graph.start(name), graph.finish(name), name) for name in shown)
    spans = [
        Span(name, start, end, f"{plain(start)} to {plain(end)}", strong=name in critical)
        for start, end, name in times
    ]
    note = (
        f"Critical path: {', then '.join(path)}. It ends in month {plain(graph.finish(path[-1]))}"
    )
    if scenario.deadline_months is not None:
        note += f" of {plain(scenario.deadline_months)}"
    yield Chart("Schedule, in months", spans, note=f"{note}.")
