"""A sensitivity analysis as a report, as JSON and as CSV."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from planner.analysis.planning.assumptions import assumptions
from planner.analysis.result import Row
from planner.analysis.sensitivity.result import FACTORS, SensitivityData, Setting, Swing
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.view import caveats, mix_fields, mix_words, shift_words
from planner.report.document import Block, Chart, Column, Figure, Report, Span, Table, Text
from planner.report.drawing import COLOURS, label
from planner.report.numbers import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 40
MOST_BARS = 15
_SIDES = ("low", "high", "flip_below", "flip_above")


def report(result: SensitivityData) -> Report:
    parts = [Text(summary(result), "lead"), *caveats([], result.interrupted), *blocks(result)]
    return Report(f"{result.plan.scenario.name} (sensitivity)", parts, assumptions(result.plan))


def payload(result: SensitivityData) -> dict[str, Any]:
    fields = {"assumptions": swing_fields(result), "failures": result.failures}
    return {"plan": result.plan.to_dict(), **fields, "interrupted": result.interrupted}


def swing_fields(result: SensitivityData) -> list[dict[str, Any]]:
    def fields(setting: Setting | None) -> dict[str, Any] | None:
        return vars(setting) | {"mix": mix_fields(setting.mix)} if setting else None

    return [
        vars(swing) | {side: fields(getattr(swing, side)) for side in _SIDES}
        for swing in result.assumptions
    ]


def rows(result: SensitivityData) -> list[Row]:
    table = []
    for swing in result.assumptions:
        row: Row = {"key": swing.key, "value": swing.value}
        for side in _SIDES:
            setting: Setting | None = getattr(swing, side)
            row[side] = setting and setting.value
            row[f"{side}_se"] = setting and setting.se
            row[f"{side}_mix"] = setting and mix_words(setting.mix)
        table.append(row)
    return table


def summary(result: SensitivityData) -> str:
    if not result.assumptions or not (top := result.assumptions[0]).size:
        return "No assumption that was tried moves the SE."
    low, high = (
        f"{_error(setting)} at {_value(top, setting.value)}" for setting in (top.low, top.high)
    )
    return f"The SE depends most on the {top.label}: {low}, and {high}."


def blocks(result: SensitivityData) -> Iterator[Block]:
    for failure in result.failures:
        yield Text(f"Left out: {failure}", "warning")
    if not (swings := result.assumptions):
        return
    titles = ("Now", "Low", "High", "SE at low", "SE at high", "Same plan at high")
    table = [
        [
            swing.label,
            *(_value(swing, value) for value in (swing.value, swing.low.value, swing.high.value)),
            *map(_error, (swing.low, swing.high)),
            number(swing.high.kept_se) if swing.high.kept_cost <= result.plan.budget else "over",
        ]
        for swing in swings[:MOST_ROWS]
    ]
    note = (
        "Each moves alone, and the plan is made again. The last column keeps the present plan: "
        "its SE, or over if it passes the budget."
    )
    if len(swings) > MOST_ROWS:
        note += f" --json has all {len(swings):,}."
    columns = [Column("Assumption", False), *map(Column, titles)]
    yield Table("How far each assumption moves the SE", columns, table, note=note)
    if moving := [swing for swing in swings[:MOST_BARS] if swing.size]:
        spans = [
            Span(
                s.label,
                min(s.low.se, s.high.se),
                max(s.low.se, s.high.se),
                f"{_error(s.low)} to {_error(s.high)}",
            )
            for s in moving
        ]
        yield Chart("SE from low to high", spans, result.plan.se, on_pages=False)
        draw = partial(_draw_tornado, moving, result.plan.se)
        yield Figure("What moves the standard error", draw, 1.5 + 0.32 * len(moving))
    yield _flips(result)


def _value(swing: Swing, value: float) -> str:
    return f"×{value:.3g}" if swing.key.startswith("cost_factor.") else number(value)


def _error(setting: Setting) -> str:
    return number(setting.se) if setting.mix else "no plan"


def _flips(result: SensitivityData) -> Block:
    now, named = Mix.of(result.plan), len(result.plan.families) > 1
    flips = [
        (swing, flip)
        for swing in result.assumptions
        for flip in (swing.flip_below, swing.flip_above)
        if flip
    ]
    reach = f"a factor of {FACTORS[-1]:g} each way"
    if not flips:
        return Text(
            f"The best plan stays {mix_words(now, named=named)} at each value tried, to {reach}."
        )

    def distance(pair: tuple[Swing, Setting]) -> float:
        swing, flip = pair
        if not swing.value:
            return math.log1p(flip.value / result.plan.se)
        return abs(math.log(flip.value / swing.value)) if flip.value else math.inf

    table = [
        [
            s.label,
            _value(s, s.value),
            _value(s, flip.value),
            shift_words(now, flip.mix, named=named),
        ]
        for s, flip in sorted(flips, key=distance)[:MOST_ROWS]
    ]
    columns = [Column("Assumption", False), Column("Now"), Column("Flips at")]
    note = f"The present plan is {mix_words(now, named=named)}. Nearest first; searched to {reach}."
    return Table(
        "Where the recommendation flips",
        [*columns, Column("The best plan", False)],
        table,
        note=note,
    )


def _draw_tornado(swings: list[Swing], se: float, axes: "Axes") -> None:
    from matplotlib.patches import Patch

    finite = [s.se for swing in swings for s in (swing.low, swing.high) if s.mix]
    least, most = min([se, *finite]), max([se, *finite])
    margin = 0.14 * (most - least or se)
    keys = []
    for side, colour in (("low", COLOURS[0]), ("high", COLOURS[1])):
        keys.append(Patch(color=colour, label=f"{side} value"))
        settings: list[Setting] = [getattr(swing, side) for swing in swings]
        lengths = [(s.se if s.mix else most + margin / 2) - se for s in settings]
        bars = axes.barh(range(len(swings)), lengths, 0.6, se, color=colour)
        words = [
            _value(swing, s.value) + ("" if s.mix else ": no plan")
            if abs(length) > margin / 50
            else ""
            for swing, s, length in zip(swings, settings, lengths, strict=True)
        ]
        for bar, setting in zip(bars, settings, strict=True):
            if not setting.mix:
                bar.set(fill=False, hatch="///", edgecolor=colour)
        axes.bar_label(bars, words, padding=3, fontsize=8)
    axes.axvline(se, color="black", linewidth=0.8)
    axes.set_yticks(range(len(swings)), [label(swing.label) for swing in swings])
    axes.set_ylim(len(swings) - 0.4, -0.6)
    axes.set_xlim(max(least - margin, 0.0), most + 2 * margin)
    axes.set_xlabel(f"Standard error of the best plan (now {number(se)})")
    axes.legend(handles=keys, loc="lower right")
