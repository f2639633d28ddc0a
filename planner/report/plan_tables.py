"""The parts of a plan's report that list what is funded, where the money goes, and when."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from planner.analysis.plans import Plan
from planner.analysis.tradeoffs import Contributions, contributions
from planner.report.document import Block, Chart, Column, Figure, Span, Table
from planner.report.drawing import COLOURS, label
from planner.report.numbers import count, money, percent
from planner.solvers.rulings import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 50
_MOST_GROUPS = 20


def funding(plan: Plan) -> Iterator[Block]:
    if not plan.selected:
        return
    parts = contributions(plan)
    yield _funded(plan, parts)
    groups = _groups(plan, parts)
    if len(groups) > 1:
        columns = [
            Column("Spend", False),
            *map(Column, ("Cost", "Of the cost", "Of the precision")),
        ]
        rows = [
            [name, money(spend), percent(spend / (plan.cost or 1)), percent(share) if share else ""]
            for name, spend, share in groups
        ]
        yield Table("By kind and family", columns, rows)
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


def _groups(plan: Plan, parts: Contributions) -> list[tuple[str, float, float]]:
    """Spend and share by kind, and where there are several families, by family too."""
    problem = plan.problem
    layout, design = problem.layout, problem.pool.design
    funded = np.flatnonzero(plan.counts[: len(layout.studies)])
    kinds = ("experiments", "observational", "calibration")
    members = {name: funded[design.kind[funded] == kind] for kind, name in enumerate(kinds)}
    members["set-ups"] = len(layout.studies) + np.flatnonzero(
        plan.counts[len(layout.studies) : len(layout.names)]
    )
    by_family = defaultdict(list)
    for column in funded[design.family[funded] >= 0].tolist():
        by_family[problem.pool.families[design.family[column]]].append(column)
    if len(problem.pool.families) > 1:
        largest = sorted(by_family, key=lambda name: -parts.share[by_family[name]].sum())
        members |= {f"family {name}": np.array(by_family[name]) for name in largest[:_MOST_GROUPS]}
    return [
        (name, float(parts.spend[columns].sum()), float(parts.share[columns].sum()))
        for name, columns in members.items()
        if len(columns)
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
