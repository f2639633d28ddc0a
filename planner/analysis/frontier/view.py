"""A frontier as a report, as JSON and as rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from estimators.errors import option
from planner.analysis.frontier.figures import evenly, figures
from planner.analysis.frontier.result import CHANGE_TOLERANCE, FrontierData, MixChange, Point
from planner.analysis.plan import view as plan_view
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.words import amount, joined
from planner.analysis.result import Row
from planner.analysis.sweeps.mixes import SPENDING
from planner.analysis.sweeps.view import (
    caveats,
    mix_fields,
    mix_words,
    notes,
    shift_words,
    trades,
    with_studies,
)
from planner.report.document import Block, Chart, Column, Report, Span, Table, Text
from planner.report.numbers import count, money, number, percent

# The most rows of a table on the first screen, and among the details.
FIRST_ROWS, FIRST_CHANGES, MOST_ROWS = 14, 4, 60
MOST_BARS = 25
_WIDER_FOR_MORE = (
    "Where more money gives a slightly wider interval, its plan has the smaller standard error but "
    "learns less about the bias."
)


def report(frontier: FrontierData) -> Report:
    last = frontier.last_plan
    scenario = last.scenario
    plans = [point.summary for point in frontier.points if point.summary]
    changes = list(_changes(frontier))
    few_changes = len(frontier.found_changes) <= FIRST_CHANGES
    blocks = [
        Text(" ".join([_lead(frontier), *_plateau(frontier)]), "lead"),
        *caveats(plans, frontier.interrupted),
        *_unreached(frontier),
        _merged_table(frontier),
        *(changes if few_changes else []),
        *notes([scenario]),
        *figures(frontier),
    ]
    details = [
        *([] if few_changes else changes),
        _table(frontier),
        *trades(plans),
        *_bars(frontier),
    ]
    present = replace(last, budget=scenario.budget or last.budget)
    return Report(f"{scenario.name} (what each budget buys)", blocks, assumptions(present), details)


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
    plateau = None
    if top := frontier.found_plateau:
        plateau = {"budget": top.plan.cost, "limits": top.limits, "finished": top.finished}
        plateau |= {"se": top.plan.se, "width": top.plan.width, "net_value": top.plan.net_value}
    return {
        "points": points,
        "changes": [_change_fields(change) for change in frontier.found_changes],
        "plateau": plateau,
        "unreached": frontier.unreached,
        "interrupted": frontier.interrupted,
    }


def rows(frontier: FrontierData) -> list[Row]:
    spent = [f"cost of {heading}" for heading in SPENDING]
    valued = ["net_value", "experiments_only_net_value"]
    keys = ["mix", "cost", "se", "width", "experiments_only_se"]
    if frontier.gauge.scenario.has_stakes:
        keys += valued
    table = []
    for point in frontier.points:
        row: Row = {"budget": point.budget, "status": "no plan", **dict.fromkeys(keys + spent)}
        if plan := point.summary:
            rival = point.experiments_only
            row.update(status=plan.status, mix=plan.mix.kind, cost=plan.cost, se=plan.se)
            row.update(width=plan.width, experiments_only_se=rival.se if rival else math.inf)
            row.update(zip(spent, plan.spending, strict=True))
            if plan.net_value is not None:
                row.update(zip(valued, (plan.net_value, rival and rival.net_value), strict=True))
        table.append((row, plan))
    return with_studies(table)


def _change_fields(change: MixChange) -> dict[str, Any]:
    return vars(change) | {"before": mix_fields(change.before), "after": mix_fields(change.after)}


def _lead(frontier: FrontierData) -> str:
    gauge = frontier.gauge
    scenario = gauge.scenario
    plans = [point.summary for point in frontier.points if point.summary]
    first, last = plans[0], plans[-1]
    parts = [f"{gauge.words(gauge.read(first))} at a budget of {amount(scenario, first.budget)}"]
    said = gauge.words(gauge.read(first), unit=False)
    for plan in plans[1:]:
        figure = gauge.words(gauge.read(plan), unit=False)
        if plan.budget == scenario.budget:
            parts.append(f"{figure} at the present {money(plan.budget)}")
            said = figure
        elif plan is last and figure != said:
            parts.append(f"{figure} at {money(plan.budget)}")
    claim = gauge.claim(joined(parts))
    return f"{claim[0].upper()}{claim[1:]}."


def _plateau(frontier: FrontierData) -> Iterator[str]:
    """Say where more money stops helping, and why."""
    gauge, points = frontier.gauge, frontier.points
    last, top = frontier.last_plan, frontier.found_plateau
    if top is None:
        proven = points[-1].summary is not None and not points[-1].summary.stopped
        if proven and len(points) > 1 and last.cost <= points[-2].budget:
            yield f"Within this range, money beyond {money(last.cost)} buys nothing more."
        return
    cost = amount(gauge.scenario, top.plan.cost)
    found = "" if top.finished else " found in the time"
    if not gauge.in_money:
        yield f"No better plan{' was' if found else ' exists'}{found} beyond {cost}."
    elif top.plan.selected:
        best = gauge.words(gauge.read(top.plan), unit=False)
        yield f"The best budget{found} is {cost}, for a net value of {best}."
    else:
        yield f"The best budget{found} is 0."
    if top.limits:
        names = ["the deadline" if n == "deadline_months" else f"'{n}'" for n in top.limits]
        limit = "" if names[0] == "the deadline" else "the limit on "
        yield f"What holds it there is {limit}{joined(names)}, not money."
    elif not top.finished:
        yield "The time ran out before the limits were checked."
    elif gauge.in_money:
        yield "No further study on offer is worth its cost."
    else:
        yield "Every study on offer that can help is funded by then."


def _unreached(frontier: FrontierData) -> Iterator[Text]:
    if frontier.unreached and not frontier.interrupted:
        budgets = count(len(frontier.unreached), "budget")
        yield Text(
            f"The time ran out with {budgets} left. Raise {option('time_limit')}.", "warning"
        )


def _mix(frontier: FrontierData, point: Point) -> str:
    asked = len(frontier.gauge.scenario.questions)
    words = mix_words(point.mix, named=frontier.names_families and asked < 2)
    if point.mix and 0 < len(point.mix.questions) < asked:
        words += f", {len(point.mix.questions)} of {asked} questions"
    return words


def _rival(frontier: FrontierData, point: Point) -> str:
    figure = frontier.gauge.read(point.experiments_only)
    return frontier.gauge.cell(figure) if math.isfinite(figure) else "none"


def _merged_table(frontier: FrontierData) -> Table:
    """Give one row to neighbouring budgets whose plans read the same."""
    gauge = frontier.gauge

    def reading(point: Point) -> tuple[str, str]:
        return gauge.cell(gauge.read(point.summary)), _mix(frontier, point)

    runs = [list(run) for _, run in groupby(frontier.points, reading)]
    present = [any(point.budget == gauge.scenario.budget for point in run) for run in runs]
    shown = sorted(
        {*evenly(len(runs), FIRST_ROWS), *(i for i, is_in in enumerate(present) if is_in)}
    )
    table, last_mix = [], None
    for run in (runs[index] for index in shown):
        budgets = " to ".join(dict.fromkeys([money(run[0].budget), money(run[-1].budget)]))
        figure, mix = reading(run[0])
        cells = [money(run[-1].budget), "", "", ""]
        if plan := run[0].summary:
            cells = [budgets, money(plan.cost), figure, _rival(frontier, run[-1])]
        table.append([*cells, "the same" if mix == last_mix else mix])
        last_mix = mix
    columns = [
        *map(Column, ("Budget", "Cost", gauge.title, "Experiments only")),
        Column("Mix", False),
    ]
    remarks = [gauge.legend]
    readings = [gauge.read(run[0].summary) for run in runs]
    if gauge.figure == "width" and any(before < after for before, after in pairwise(readings)):
        remarks.append(_WIDER_FOR_MORE)
    if len(shown) < len(runs):
        remarks.append("--details has the budgets in between.")
    if failed := [point for point in frontier.points if point.error]:
        remarks.append(f"No plan at {money(failed[-1].budget)}: {failed[-1].error}")
    return Table("What each budget buys", columns, table, note=" ".join(filter(None, remarks)))


def _table(frontier: FrontierData) -> Table:
    """Give a row to every budget that has a plan, with the figures behind the first screen's."""
    gauge = frontier.gauge
    points = [point for point in frontier.points if point.summary]
    titles = ["Budget", "Cost"]
    if gauge.has_se:
        titles += ["SE", "95% width", "SE by experiments"]
    if gauge.in_money or not gauge.has_se:
        titles.append(gauge.title)
    table = []
    for point in (points[index] for index in evenly(len(points), MOST_ROWS)):
        plan, rival = point.summary, point.experiments_only
        assert plan is not None
        cells = {
            "Budget": money(point.budget),
            "Cost": money(plan.cost),
            "SE": number(plan.se),
            "95% width": number(plan.width),
            "SE by experiments": number(rival.se) if rival and rival.se < math.inf else "none",
            gauge.title: gauge.cell(gauge.read(plan)),
        }
        table.append([*(cells[title] for title in titles), _mix(frontier, point)])
    note = ""
    if len(points) > MOST_ROWS:
        note = f"--output FILE.csv has all {len(frontier.points):,} budgets."
    return Table("Every budget", [*map(Column, titles), Column("Mix", False)], table, note=note)


def _changes(frontier: FrontierData) -> Iterator[Block]:
    changes: Sequence[MixChange] = frontier.found_changes[:MOST_ROWS]
    table = []
    for change in changes:
        budget = money(change.budget)
        if change.above < change.budget * (1 - CHANGE_TOLERANCE):
            budget = f"{money(change.above)} to {budget}"
        words = shift_words(change.before, change.after, named=frontier.names_families)
        table.append([budget, words])
    if table:
        note = f"A single budget is right to within {percent(CHANGE_TOLERANCE)}."
        columns = [Column("At a budget of"), Column("The best plan", False)]
        yield Table("Where the mix changes", columns, table, note=note)


def _bars(frontier: FrontierData) -> Iterator[Chart]:
    gauge, points = frontier.gauge, frontier.points
    spans = []
    for point in (points[index] for index in evenly(len(points), MOST_BARS)):
        if math.isfinite(figure := gauge.read(point.summary)):
            is_present = point.budget == gauge.scenario.budget
            ends = sorted([0.0, figure])
            spans.append(
                Span(money(point.budget), ends[0], ends[1], gauge.cell(figure), strong=is_present)
            )
    if spans:
        yield Chart(f"The {gauge.noun} at each budget", spans, on_pages=False)
