"""A sensitivity analysis as a report, as JSON and as rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from estimators.errors import option
from planner.analysis.plan import view as plan_view
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.result import Row
from planner.analysis.sensitivity.result import SensitivityData, Setting, Swing
from planner.analysis.sensitivity.tornado import draw_tornado, value_words
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.view import caveats, mix_fields, mix_words, notes, shift_words
from planner.report.document import Block, Chart, Column, Figure, Report, Span, Table, Text
from planner.report.numbers import count

FIRST_ROWS, FIRST_FLIPS, MOST_ROWS, MOST_BARS = 5, 4, 40, 15
_SIDES = ("low", "high", "flip_below", "flip_above")


def report(result: SensitivityData) -> Report:
    scenario = result.plan.scenario
    first = [Text(summary(result), "lead"), *caveats([], result.interrupted), *blocks(result)]
    first += notes([scenario])
    title = f"{scenario.name} (sensitivity)"
    return Report(title, first, assumptions(result.plan), list(details(result)))


def payload(result: SensitivityData) -> dict[str, Any]:
    return {
        "plan": plan_view.payload(result.plan),
        "assumptions": swing_fields(result),
        "failures": result.failures,
        "interrupted": result.interrupted,
    }


def swing_fields(result: SensitivityData) -> list[dict[str, Any]]:
    def fields(setting: Setting | None) -> dict[str, Any] | None:
        return vars(setting) | {"mix": mix_fields(setting.mix)} if setting else None

    return [
        vars(swing) | {side: fields(getattr(swing, side)) for side in _SIDES}
        for swing in result.assumptions
    ]


def rows(result: SensitivityData) -> list[Row]:
    figures = dict.fromkeys(["se", result.gauge.figure])
    table = []
    for swing in result.assumptions:
        row: Row = {"key": swing.key, "value": swing.value}
        for side in _SIDES:
            setting: Setting | None = getattr(swing, side)
            row[side] = setting and setting.value
            for figure in figures:
                row[f"{side}_{figure}"] = setting and getattr(setting, figure)
            row[f"{side}_mix"] = setting and mix_words(setting.mix)
        table.append(row)
    return table


def summary(result: SensitivityData) -> str:
    gauge = result.gauge
    if not result.assumptions or not (top := result.assumptions[0]).size:
        return f"No assumption that was tried moves the {gauge.noun}."
    low, high = (
        f"{_outcome(gauge, end)} at {value_words(top, end.value)}" for end in (top.low, top.high)
    )
    return f"The {gauge.noun} depends most on the {top.label}: {low}, and {high}."


def blocks(result: SensitivityData) -> Iterator[Block]:
    """Yield the first screen: the assumptions that matter most, and the nearest flips."""
    gauge = result.gauge
    if result.failures:
        left_out = count(len(result.failures), "assumption")
        yield Text(f"Left out, for reasons that --details gives: {left_out}.", "warning")
    if hurried := sum(not swing.finished for swing in result.assumptions):
        yield Text(
            f"The time ran out on {count(hurried, 'assumption')}: better plans and flips may have "
            f"been missed. Raise {option('time_limit')}.",
            "warning",
        )
    if moving := [swing for swing in result.assumptions if swing.size]:
        table = [
            [
                swing.label,
                value_words(swing, swing.value),
                " to ".join(value_words(swing, end.value) for end in (swing.low, swing.high)),
                " to ".join(_outcome(gauge, end) for end in (swing.low, swing.high)),
            ]
            for swing in moving[:FIRST_ROWS]
        ]
        columns = [Column("Assumption", False), Column("Now"), Column("Tried"), Column(gauge.title)]
        yield Table("What matters most", columns, table, note=gauge.legend)
        shown = moving[:MOST_BARS]
        draw = partial(draw_tornado, gauge, shown, _present(result))
        yield Figure(f"What moves the {gauge.noun}", draw, 1.5 + 0.32 * len(shown))
    yield from _flips(result, FIRST_FLIPS)


def details(result: SensitivityData) -> Iterator[Block]:
    gauge, swings = result.gauge, result.assumptions
    for failure in result.failures:
        yield Text(f"Left out: {failure}", "warning")
    if not swings:
        return
    table = [
        [
            swing.label,
            *(value_words(swing, value) for value in (swing.low.value, swing.high.value)),
            *(_outcome(gauge, end) for end in (swing.low, swing.high)),
            *(_kept(result, end) for end in (swing.low, swing.high)),
        ]
        for swing in swings[:MOST_ROWS]
    ]
    note = (
        "Each moves alone. Best: the plan is made again. Kept: the present plan stays, and is over "
        "if it passes the budget."
    )
    if len(swings) > MOST_ROWS:
        note += f" --json has all {len(swings):,}."
    titles = ("Low", "High", "Best at low", "Best at high", "Kept at low", "Kept at high")
    columns = [Column("Assumption", False), *map(Column, titles)]
    yield Table(f"How far each assumption moves the {gauge.noun}", columns, table, note=note)
    spans = []
    for swing in swings[:MOST_BARS]:
        ends = [gauge.read(swing.low), _present(result), gauge.read(swing.high)]
        if 0 < swing.size < math.inf:
            words = " to ".join(_outcome(gauge, end) for end in (swing.low, swing.high))
            spans.append(Span(swing.label, min(ends), max(ends), words))
    if spans:
        yield Chart(f"The {gauge.noun} from low to high", spans, _present(result), on_pages=False)
    if len(_nearest_flips(result)) > FIRST_FLIPS:
        for block in _flips(result, MOST_ROWS):
            yield replace(block, title="Every flip") if isinstance(block, Table) else block


def _present(result: SensitivityData) -> float:
    plan, gauge = result.plan, result.gauge
    return plan.typical_width if gauge.figure == "width" else gauge.read(plan)


def _outcome(gauge: Gauge, setting: Setting) -> str:
    return gauge.cell(gauge.read(setting)) if setting.mix else "no plan"


def _kept(result: SensitivityData, setting: Setting) -> str:
    if setting.kept_cost > result.plan.budget:
        return "over"
    figure = getattr(setting, f"kept_{result.gauge.figure}")
    return result.gauge.cell(math.nan if figure is None else figure)


def _nearest_flips(result: SensitivityData) -> list[tuple[Swing, Setting]]:
    """Return the flips, nearest first: by how far out each is, in units of the first step."""

    def distance(pair: tuple[Swing, Setting]) -> float:
        swing, flip = pair
        step = swing.high.value if flip.value > swing.value else swing.low.value
        if min(swing.value, flip.value, step) > 0:
            return math.log(flip.value / swing.value) / math.log(step / swing.value)
        return (flip.value - swing.value) / (step - swing.value)

    flips = [
        (swing, flip)
        for swing in result.assumptions
        for flip in (swing.flip_below, swing.flip_above)
        if flip
    ]
    return sorted(flips, key=distance)


def _flips(result: SensitivityData, most: int) -> Iterator[Block]:
    now, named = Mix.of(result.plan), len(result.plan.families) > 1
    flips = _nearest_flips(result)
    if not flips:
        complete = not (result.failures or result.interrupted)
        if complete and result.assumptions and all(s.finished for s in result.assumptions):
            yield Text(f"The best plan stays {mix_words(now, named=named)} at each value tried.")
        return
    table = [
        [
            swing.label,
            value_words(swing, swing.value),
            value_words(swing, flip.value),
            shift_words(now, flip.mix, named=named),
        ]
        for swing, flip in flips[:most]
    ]
    columns = [Column("Assumption", False), Column("Now"), Column("Flips by")]
    columns.append(Column("The best plan", False))
    note = f"The nearest {most} of {len(flips):,}." if len(flips) > most else ""
    yield Table("Where the recommendation flips", columns, table, note=note)
