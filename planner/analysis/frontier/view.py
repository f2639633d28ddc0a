"""A frontier as a report, as JSON and as CSV."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from planner.analysis.frontier.result import CHANGE_TOLERANCE, FrontierData, MixChange, Point
from planner.analysis.plan import view as plan_view
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.words import amount
from planner.analysis.result import Row
from planner.analysis.sweeps.mixes import SPENDING
from planner.analysis.sweeps.view import (
    caveats,
    mix_fields,
    mix_words,
    shift_words,
    trades,
    with_studies,
)
from planner.report.document import Block, Chart, Column, Figure, Report, Span, Table, Text
from planner.report.drawing import COLOURS, GREY, label, tick
from planner.report.numbers import money, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60
MOST_BARS = 25


def report(frontier: FrontierData) -> Report:
    last = frontier.last_plan
    plans = [point.summary for point in frontier.points if point.summary]
    blocks = [
        _lead(frontier),
        *caveats(plans, frontier.interrupted),
        *trades(plans),
        _table(frontier),
        *_changes(frontier),
        _bars(frontier),
        Figure("Standard error against budget", partial(_draw_errors, frontier)),
        Figure("Allocation against budget", partial(_draw_allocation, frontier)),
    ]
    present = replace(last, budget=last.scenario.budget or last.budget)
    return Report(f"{last.scenario.name} (what each budget buys)", blocks, assumptions(present))


def payload(frontier: FrontierData) -> dict[str, Any]:
    points = [
        {
            "budget": point.budget,
            "plan": point.plan and plan_view.payload(point.plan),
            "mix": mix_fields(point.mix),
            "error": point.error,
        }
        for point in frontier.points
    ]
    changes = [
        vars(change) | {"before": mix_fields(change.before), "after": mix_fields(change.after)}
        for change in _found_changes(frontier)
    ]
    return {"points": points, "changes": changes, "interrupted": frontier.interrupted}


def rows(frontier: FrontierData) -> list[Row]:
    spent = [f"cost of {heading}" for heading in SPENDING]
    blank = dict.fromkeys(["mix", "cost", "se", "width", "experiments_only_se", *spent])
    table = []
    for point in frontier.points:
        row = {"budget": point.budget, "status": "no plan", **blank}
        if plan := point.summary:
            row.update(status=plan.status, mix=plan.mix.kind, cost=plan.cost)
            row.update(se=plan.se, width=plan.width, experiments_only_se=_rival_se(point))
            row.update(zip(spent, plan.spending, strict=True))
        table.append((row, plan))
    return with_studies(table)


def _found_changes(frontier: FrontierData) -> Sequence[MixChange]:
    return frontier.landmarks.changes if frontier.landmarks else []


def _rival_se(point: Point) -> float:
    return point.experiments_only.se if point.experiments_only else math.inf


def _named(frontier: FrontierData) -> bool:
    return len(frontier.last_plan.families) > 1


def _some(frontier: FrontierData, most: int) -> list[Point]:
    points = frontier.points
    chosen = np.linspace(0, len(points) - 1, min(most, len(points))).round().astype(int)
    return [points[i] for i in chosen]


def _lead(frontier: FrontierData) -> Text:
    scenario = frontier.last_plan.scenario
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


def _table(frontier: FrontierData) -> Table:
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


def _changes(frontier: FrontierData) -> Iterator[Block]:
    rows, named = [], _named(frontier)
    for change in _found_changes(frontier)[:MOST_ROWS]:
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


def _bars(frontier: FrontierData) -> Chart:
    own = frontier.last_plan.scenario.budget
    spans = [
        Span(money(point.budget), 0.0, plan.se, number(plan.se), strong=point.budget == own)
        for point in _some(frontier, MOST_BARS)
        if (plan := point.plan)
    ]
    return Chart("SE at each budget", spans, on_pages=False)


def _budget_axis(frontier: FrontierData, axes: "Axes") -> None:
    scenario, points = frontier.last_plan.scenario, frontier.points
    if scenario.budget is not None and points[0].budget <= scenario.budget <= points[-1].budget:
        axes.axvline(
            scenario.budget, color="black", linewidth=0.8, linestyle=":", label="present budget"
        )
    axes.set_xlabel(f"Budget ({label(scenario.currency)})" if scenario.currency else "Budget")
    axes.xaxis.set_major_formatter(tick)
    axes.grid(axis="y")


def _draw_errors(frontier: FrontierData, axes: "Axes") -> None:
    budgets = [point.budget for point in frontier.points]
    errors = np.array([point.plan.se if point.plan else np.nan for point in frontier.points])
    rivals = np.array([_rival_se(point) for point in frontier.points])
    style: dict[str, Any] = {"marker": "o", "markersize": 3.5 * (len(budgets) <= MOST_ROWS)}
    if np.isfinite(rivals).any():
        axes.plot(budgets, rivals, "--", color=GREY, label="experiments only", **style)
    axes.plot(budgets, errors, color=COLOURS[0], label="best plan", **style)
    changes = [change.budget for change in _found_changes(frontier) if change.before]
    if changes:
        edge = axes.get_xaxis_transform()
        marks = [0.02] * len(changes)
        axes.plot(changes, marks, "^", color=COLOURS[5], transform=edge, label="the mix changes")
    _budget_axis(frontier, axes)
    axes.set_ylim(bottom=0)
    logs = " of the log ratio" if frontier.last_plan.scenario.scale == "ratio" else ""
    axes.set_ylabel(f"Standard error{logs}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_allocation(frontier: FrontierData, axes: "Axes") -> None:
    points = _some(frontier, 2 * MOST_ROWS)
    budgets = np.array([point.budget for point in points])
    spend = np.array([p.summary.spending if p.summary else np.zeros(len(SPENDING)) for p in points])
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
