"""A frontier as a report, as JSON and as CSV."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from planner.analysis.frontier.call import CHANGE_TOLERANCE, Frontier, Point
from planner.analysis.plan.view import page as plan_report
from planner.analysis.plan.view.assumptions import assumptions
from planner.analysis.plan.view.words import amount
from planner.analysis.sweeps.mixes import SPENDING, spending
from planner.analysis.sweeps.view import caveats, mix_fields, mix_words, plans_csv, shift_words
from planner.report.document import Block, Chart, Column, Figure, Report, Span, Table, Text
from planner.report.drawing import COLOURS, GREY, label, tick
from planner.report.numbers import money, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60
MOST_BARS = 25


def report(frontier: Frontier) -> Report:
    scenario = frontier.problem.scenario
    plans = [point.plan for point in frontier.points if point.plan]
    blocks = [
        _lead(frontier),
        *caveats(plans, frontier.interrupted),
        _table(frontier),
        *_changes(frontier),
        _bars(frontier),
        Figure("Standard error against budget", partial(_draw_errors, frontier)),
        Figure("Allocation against budget", partial(_draw_allocation, frontier)),
    ]
    own = frontier.problem.with_budget(scenario.budget or frontier.problem.budget)
    return Report(f"{scenario.name} (what each budget buys)", blocks, assumptions(own))


def payload(frontier: Frontier) -> dict[str, Any]:
    points, last = [], None
    for point in frontier.points:
        if (plan := point.plan) and last and (plan.counts == last.counts).all():
            # The same studies have the same power, which is dear to simulate.
            vars(plan)["detectable_effect"] = last.detectable_effect
        fields = {"plan": plan and plan_report.payload(plan), "mix": mix_fields(point.mix)}
        points.append({"budget": point.budget, **fields, "error": point.error})
        last = plan
    changes = [
        vars(change) | {"before": mix_fields(change.before), "after": mix_fields(change.after)}
        for change in frontier.changes
    ]
    return {"points": points, "changes": changes, "interrupted": frontier.interrupted}


def csv(frontier: Frontier) -> str:
    header = ["budget", "status", "mix", "cost", "se", "width", "experiments_only_se"]
    header += [f"cost of {heading}" for heading in SPENDING]
    rows = []
    for point in frontier.points:
        cells: list[object] = [point.budget, "no plan", *[None] * (len(header) - 2)]
        if (plan := point.plan) and (mix := point.mix):
            cells[1:] = [plan.status, mix.kind, plan.cost, plan.se, plan.width, _rival_se(point)]
            cells += spending(plan).tolist()
        rows.append((cells, plan))
    return plans_csv(header, rows)


def _rival_se(point: Point) -> float:
    rival = point.plan and point.plan.experiments_only
    return rival.se if rival else math.inf


def _named(frontier: Frontier) -> bool:
    return len(frontier.problem.pool.families) > 1


def _some(frontier: Frontier, most: int) -> list[Point]:
    points = frontier.points
    chosen = np.linspace(0, len(points) - 1, min(most, len(points))).round().astype(int)
    return [points[i] for i in chosen]


def _lead(frontier: Frontier) -> Text:
    scenario = frontier.problem.scenario
    plans = [point.plan for point in frontier.points if point.plan]
    first, last = plans[0], plans[-1]
    words = f"The SE is {number(first.se)} at a budget of {amount(scenario, first.budget)}"
    for plan in plans[1:-1]:
        if plan.budget == scenario.budget:
            words += f", {number(plan.se)} at the present {money(plan.budget)},"
    if last is not first:
        words += f" and {number(last.se)} at {money(last.budget)}"
    words += "."
    if len(plans) > 1 and last.cost <= plans[-2].budget:
        words += f" Within this range, money beyond {money(last.cost)} buys nothing more."
    return Text(words, "lead")


def _table(frontier: Frontier) -> Table:
    shown, rows = _some(frontier, MOST_ROWS), []
    # Of the budgets too small for any plan, the largest says it all.
    first = next((i for i, point in enumerate(shown) if point.plan), 0)
    for point in shown[max(first - 1, 0) :]:
        figures = [""] * 4
        if plan := point.plan:
            rival = "none" if math.isinf(_rival_se(point)) else number(_rival_se(point))
            figures = [money(plan.cost), number(plan.se), number(plan.width), rival]
        rows.append([money(point.budget), *figures, mix_words(point.mix, named=_named(frontier))])
    columns = [*map(Column, ("Budget", "Cost", "SE", "95% width", "SE by experiments"))]
    notes = []
    if len(shown) < len(frontier.points):
        notes.append(f"--output FILE.csv has all {len(frontier.points):,} budgets.")
    if failed := [point for point in frontier.points if point.error]:
        notes.append(f"No plan at {money(failed[-1].budget)}: {failed[-1].error}")
    return Table("The frontier", [*columns, Column("Mix", False)], rows, note="\n".join(notes))


def _changes(frontier: Frontier) -> Iterator[Block]:
    rows, named = [], _named(frontier)
    for change in frontier.changes[:MOST_ROWS]:
        budget = money(change.budget)
        if change.above < change.budget * (1 - CHANGE_TOLERANCE):
            budget = f"{money(change.above)} to {budget}"
        rows.append([budget, shift_words(change.before, change.after, named=named)])
    if rows:
        note = f"A single budget is right to within {percent(CHANGE_TOLERANCE)}."
        columns = [Column("At a budget of"), Column("The best plan", False)]
        yield Table("Where the mix changes", columns, rows, note=note)
    elif len(frontier.points) > 1:
        yield Text(
            f"At every budget the best plan is {mix_words(frontier.points[0].mix, named=named)}."
        )


def _bars(frontier: Frontier) -> Chart:
    own = frontier.problem.scenario.budget
    spans = [
        Span(money(point.budget), 0.0, plan.se, number(plan.se), strong=point.budget == own)
        for point in _some(frontier, MOST_BARS)
        if (plan := point.plan)
    ]
    return Chart("SE at each budget", spans, on_pages=False)


def _budget_axis(frontier: Frontier, axes: "Axes") -> None:
    scenario, points = frontier.problem.scenario, frontier.points
    if scenario.budget is not None and points[0].budget <= scenario.budget <= points[-1].budget:
        axes.axvline(
            scenario.budget, color="black", linewidth=0.8, linestyle=":", label="present budget"
        )
    axes.set_xlabel(f"Budget ({label(scenario.currency)})" if scenario.currency else "Budget")
    axes.xaxis.set_major_formatter(tick)
    axes.grid(axis="y")


def _draw_errors(frontier: Frontier, axes: "Axes") -> None:
    budgets = [point.budget for point in frontier.points]
    errors = np.array([point.plan.se if point.plan else np.nan for point in frontier.points])
    rivals = np.array([_rival_se(point) for point in frontier.points])
    style: dict[str, Any] = {"marker": "o", "markersize": 3.5 * (len(budgets) <= MOST_ROWS)}
    if np.isfinite(rivals).any():
        axes.plot(budgets, rivals, "--", color=GREY, label="experiments only", **style)
    axes.plot(budgets, errors, color=COLOURS[0], label="best plan", **style)
    changes = [change.budget for change in frontier.changes if change.before]
    if changes:
        edge = axes.get_xaxis_transform()
        marks = [0.02] * len(changes)
        axes.plot(changes, marks, "^", color=COLOURS[5], transform=edge, label="the mix changes")
    _budget_axis(frontier, axes)
    axes.set_ylim(bottom=0)
    logs = " of the log ratio" if frontier.problem.scenario.scale == "ratio" else ""
    axes.set_ylabel(f"Standard error{logs}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_allocation(frontier: Frontier, axes: "Axes") -> None:
    points = _some(frontier, 2 * MOST_ROWS)
    budgets = np.array([point.budget for point in points])
    spend = np.array([spending(p.plan) if p.plan else np.zeros(len(SPENDING)) for p in points])
    width = 0.85 * (np.diff(budgets).min() if len(budgets) > 1 else budgets[0] / 10 or 1.0)
    below = np.cumsum(spend, axis=1) - spend
    for i, heading in enumerate(SPENDING):
        if spend[:, i].any():
            axes.bar(budgets, spend[:, i], width, below[:, i], color=COLOURS[i], label=heading)
    _budget_axis(frontier, axes)
    axes.set_xlim(left=next(p.budget for p in frontier.points if p.plan) - width)
    axes.set_ylabel("Spent")
    axes.yaxis.set_major_formatter(tick)
    if spend.any():
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
