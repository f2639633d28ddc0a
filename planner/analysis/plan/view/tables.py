"""The parts of a plan's report that list what is funded, where the money goes, and when."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from planner.analysis.plan.result import (
    Breakdown,
    Contribution,
    PlanData,
    Schedule,
)
from planner.report.document import Block, Chart, Column, Figure, Span, Table
from planner.report.drawing import COLOURS, label
from planner.report.numbers import count, money, percent
from planner.solvers.model.scenario_rules import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 50
_MOST_GROUPS = 20


def funding(plan: PlanData, parts: Breakdown) -> Iterator[Block]:
    if not plan.selected:
        return
    yield _funded(plan, parts.items)
    families = parts.families[:_MOST_GROUPS]
    if len(parts.kinds) > 1:
        yield _spending("Kind", parts.kinds, plan.cost or 1)
    if families:
        note = "A family's cost includes the set-ups that serve it alone." if plan.setups else ""
        yield _spending("Family", families, plan.cost or 1, note)
    groups = parts.kinds + [group._replace(name=f"family {group.name}") for group in families]
    yield Figure(
        "Share of the cost and of the precision",
        lambda axes: _draw_shares(axes, groups, plan.cost or 1),
        1.4 + 0.45 * len(groups),
    )


def _funded(plan: PlanData, items: list[Contribution]) -> Table:
    studies = {study.name: study for study in plan.funded}
    rows = []
    for item in items[:MOST_ROWS]:
        if (study := studies.get(item.name)) is None:
            rows.append([item.name, "set-up", "", money(item.cost), "", ""])
            continue
        size = count(study.units, "unit") if study.units else f"{study.copies:,}"
        figures = (money(item.cost), percent(item.share), percent(item.loss))
        rows.append([item.name, study.kind, size, *figures])
    note = "Share: of the precision, 1/SE². Loss: the precision lost without it."
    if rest := items[MOST_ROWS:]:
        spend, share = sum(item.cost for item in rest), sum(item.share for item in rest)
        rows.append([f"{len(rest):,} more", "", "", money(spend), percent(share), ""])
        note += " --output FILE.csv lists them all."
    if (earlier := 1 - sum(item.share for item in items)) > 5e-5:
        source = "results so far" if plan.scenario.results else "the prior on the bias"
        rows.append([f"({source})", "", "", "", percent(earlier), ""])
    columns = [Column("Study", False), Column("Kind", False)]
    columns += map(Column, ("Count", "Cost", "Share", "Loss"))
    total = ["Total", "", "", money(plan.cost), "100%", ""]
    return Table("What to fund", columns, rows, total, note)


def _spending(title: str, groups: list[Contribution], cost: float, note: str = "") -> Table:
    columns = [Column(title, False), *map(Column, ("Cost", "Of the cost", "Of the precision"))]
    rows = [
        [name, money(spend), percent(spend / cost), percent(share) if share else ""]
        for name, spend, share, _ in groups
    ]
    return Table(f"By {title.lower()}", columns, rows, note=note)


def _draw_shares(axes: "Axes", groups: list[Contribution], cost: float) -> None:
    names, spend, share, _ = zip(*groups, strict=True)
    position = np.arange(len(groups))
    axes.barh(position - 0.2, np.array(spend) / cost * 100, 0.4, color=COLOURS[1], label="Cost")
    axes.barh(position + 0.2, np.array(share) * 100, 0.4, color=COLOURS[0], label="Precision")
    axes.set_yticks(position, [label(name) for name in names])
    axes.invert_yaxis()
    axes.set_xlabel("Percent of the plan's total")
    axes.legend()


def schedule(plan: PlanData, timing: Schedule | None) -> Iterator[Block]:
    if timing is None:
        return
    critical = set(timing.critical_path)
    ranked = sorted(timing.tasks, key=lambda task: (task.name not in critical, -task.end))
    shown = set(ranked[:MOST_ROWS])
    spans = [
        Span(name, start, end, f"{plain(start)} to {plain(end)}", strong=name in critical)
        for name, start, end in filter(shown.__contains__, timing.tasks)
    ]
    note = f"Critical path: {', then '.join(timing.critical_path)}. "
    note += f"It ends in month {plain(timing.months)}"
    if plan.scenario.deadline_months is not None:
        note += f" of {plain(plan.scenario.deadline_months)}"
    yield Chart("Schedule, in months", spans, note=f"{note}.")
