"""The pictures of a comparison: spending, the outcome along one key, and the map of two keys."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, ComparisonData, ScenarioPlan
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import SPENT_ON
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import mix_words
from planner.report.document import Block, Chart, Column, Figure, Span, Table
from planner.report.drawing import COLOURS, GREY, label, tick
from planner.report.numbers import money
from planner.report.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MAPS = 6
MOST_BARS = 30
_MOST_TICKS = 12
_LETTERS = {"experiments": "E", "observational": "O", "mixed": "M", "nothing": "0"}

Plans = Sequence[tuple[str, Summary]]


def figures(result: ComparisonData) -> Iterator[Block]:
    noun = result.gauge.noun
    varied = [i for i, values in enumerate(result.grid.axes.values()) if len(values) > 1]
    if len(varied) == 1:
        yield Figure(f"The {noun} of the best plan", partial(_draw_curves, result, varied[0]))
    elif len(varied) == 2:
        yield from _maps(result, varied)
    if len(result.scenarios) <= (MOST_BARS if len(result.grid.axes) < 2 else MOST_SIDE_BY_SIDE):
        plans = _labelled(result)
        height = 1.5 + 0.38 * len(plans)
        yield Figure("Where the money goes", partial(_draw_spending, plans), height)
    elif len(varied) not in (1, 2):
        yield Figure(f"The {noun} across the scenarios", partial(_draw_histogram, result))


def spending_bars(result: ComparisonData) -> Iterator[Chart]:
    """Yield a chart in which one plan's kinds follow each other, as in a stacked bar."""
    plans = _labelled(result)
    if len(result.scenarios) > MOST_SIDE_BY_SIDE:
        plans = plans[len(result.solved) :]
    spans = []
    for name, plan in plans:
        ends = accumulate(plan.spending)
        for heading, cost, end in zip(SPENT_ON, plan.spending, ends, strict=True):
            if cost:
                spans.append(Span(f"{name}: {heading}", end - cost, end, money(cost)))
    if spans:
        note = "A plan for all scenarios is shown at its dearest." if result.compromises else ""
        yield Chart("Where the money goes", spans, note=note, on_pages=False)


def _labelled(result: ComparisonData) -> Plans:
    own = [(each.cell.label, each.summary) for each in result.scenarios if each.summary]
    return own + [(name.capitalize(), found.summary) for name, found in result.compromises.items()]


def _maps(result: ComparisonData, varied: Sequence[int]) -> Iterator[Block]:
    bases = result.grid.bases
    for index, base in enumerate(bases[:MOST_MAPS]):
        if outcomes := [each for each in result.scenarios if each.cell.base == index]:
            title = "Which kind of plan wins"
            if len(bases) > 1:
                title += f": {label(base.name)}"
            if index == 0:
                yield from _letter_map(result.gauge, title, outcomes, varied)
            yield Figure(title, partial(_draw_map, result, outcomes, varied), 4.6)


def _draw_spending(plans: Plans, axes: "Axes") -> None:
    spend = np.array([plan.spending for _, plan in plans])
    before = np.cumsum(spend, axis=1) - spend
    for i, heading in enumerate(SPENT_ON):
        if spend[:, i].any():
            axes.barh(
                range(len(plans)), spend[:, i], 0.65, before[:, i], color=COLOURS[i], label=heading
            )
    axes.set_yticks(
        range(len(plans)), ["\n".join(map(label, name.split(", ", 1))) for name, _ in plans]
    )
    axes.set_ylim(len(plans) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(tick)
    axes.set_xlabel("Spent")
    axes.grid(axis="x")
    if spend.any():
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _heights(gauge: Gauge, outcomes: Sequence[ScenarioPlan]) -> list[float]:
    return [gauge.plotted(gauge.read(outcome.summary)) for outcome in outcomes]


def _draw_curves(result: ComparisonData, axis: int, axes: "Axes") -> None:
    gauge, grid, everyone = result.gauge, result.grid, result.scenarios
    for index, base in enumerate(grid.bases[: len(COLOURS)]):
        own = [i for i, outcome in enumerate(everyone) if outcome.cell.base == index]
        own.sort(key=lambda i: everyone[i].cell.values[axis])
        values = [everyone[i].cell.values[axis] for i in own]
        name = label(base.name) if len(grid.bases) > 1 else "each value's own plan"
        marker = "o" if len(own) <= MOST_BARS else None
        heights = _heights(gauge, [everyone[i] for i in own])
        axes.plot(values, heights, marker=marker, markersize=4, label=name)
        if len(grid.bases) == 1 and (figures := _robust_figures(result)):
            heights = [gauge.plotted(figures[i]) for i in own]
            axes.plot(values, heights, "--", color=GREY, label="robust plan")
    axes.set_xlabel(label(list(grid.axes)[axis]))
    axes.xaxis.set_major_formatter(tick)
    axes.yaxis.set_major_formatter(tick)
    axes.set_ylabel(gauge.axis)
    axes.set_ylim(bottom=min(0.0, axes.get_ylim()[0]))
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _robust_figures(result: ComparisonData) -> list[float]:
    """Return the robust plan's figure in each scenario. Widths are known only for a few."""
    gauge, robust = result.gauge, result.robust
    if robust is None:
        return []
    if len(result.scenarios) <= MOST_SIDE_BY_SIDE:
        return [gauge.read(robust.shown.get(index)) for index in range(len(result.scenarios))]
    if gauge.figure == "width":
        return []
    figures = [getattr(score, gauge.figure) for score in robust.scores]
    return [np.nan if figure is None else figure for figure in figures]


def _draw_histogram(result: ComparisonData, axes: "Axes") -> None:
    heights = np.array(_heights(result.gauge, result.scenarios))
    if len(heights := heights[np.isfinite(heights)]):
        margin = 0.05 * (np.abs(heights).max() or 1.0)
        axes.hist(heights, 30, range=(heights.min() - margin, heights.max() + margin), rwidth=0.9)
    axes.xaxis.set_major_formatter(tick)
    axes.set_xlabel(f"{result.gauge.axis} of each scenario's own plan")
    axes.set_ylabel("Scenarios")


def _layout(
    outcomes: Sequence[ScenarioPlan], axes: Sequence[int]
) -> tuple[list[str], list[list[float]], dict[tuple[int, int], ScenarioPlan]]:
    """Return the two keys, their values in order, and the outcome at each pair of positions."""
    keys = [list(outcomes[0].grid.axes)[axis] for axis in axes]
    values = [sorted(outcomes[0].grid.axes[key]) for key in keys]
    first, second = ({value: i for i, value in enumerate(own)} for own in values)
    cells = {(first[o.values[keys[0]]], second[o.values[keys[1]]]): o for o in outcomes}
    return keys, values, cells


def _letter_map(
    gauge: Gauge, title: str, outcomes: Sequence[ScenarioPlan], axes: Sequence[int]
) -> Iterator[Table]:
    keys, (down, across), cells = _layout(outcomes, axes)
    if len(down) > MOST_BARS or len(across) > _MOST_TICKS:
        return
    rows = [[_heading(value), *[""] * len(across)] for value in down]
    for (i, j), outcome in cells.items():
        plan = outcome.summary
        figure = gauge.cell(gauge.read(plan))
        rows[i][j + 1] = f"{_LETTERS[plan.mix.kind]} {figure}" if plan else "no plan"
    note = (
        f"Columns: {keys[1]}. Each cell has the {gauge.noun}, after E for experiments only, O for "
        "observational studies and controls only, M for a mix, or 0 for nothing more."
    )
    yield Table(title, [Column(keys[0]), *(Column(_heading(v)) for v in across)], rows, note=note)


def _draw_map(
    result: ComparisonData, outcomes: Sequence[ScenarioPlan], varied: Sequence[int], axes: "Axes"
) -> None:
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    gauge = result.gauge
    keys, values, cells = _layout(outcomes, varied)
    # Over all the bases, so that a colour means the same in every map.
    mixes = {outcome.mix for outcome in result.scenarios if outcome.mix}
    named = len(mixes) <= len(COLOURS) and len({f for mix in mixes for f in mix.families}) > 1
    kinds = sorted({mix_words(mix, named=named) for mix in mixes})
    colours = {kind: to_rgba(colour, 0.6) for kind, colour in zip(kinds, COLOURS, strict=False)}
    colours["no plan"] = to_rgba(GREY, 0.3)
    image, seen = np.zeros((len(values[1]), len(values[0]), 4)), set()
    heights, roomy = np.full(image.shape[:2], np.nan), len(values[0]) <= 8 and len(values[1]) <= 16
    for (i, j), outcome in cells.items():
        plan = outcome.summary
        seen.add(kind := mix_words(outcome.mix, named=named))
        image[j, i], heights[j, i] = colours[kind], gauge.plotted(gauge.read(plan))
        if plan and roomy:
            axes.text(i, j, gauge.cell(gauge.read(plan)), ha="center", va="center", fontsize=8)
    axes.imshow(image, origin="lower", aspect="auto", interpolation="none")
    if not roomy and len(set(heights[np.isfinite(heights)].tolist())) > 1:
        axes.contour(heights, levels=6, colors="black", linewidths=0.6).clabel(fontsize=8, fmt=tick)
    for axis, key, own in zip((axes.xaxis, axes.yaxis), keys, values, strict=True):
        places = range(0, len(own), 1 + (len(own) - 1) // 8)
        axis.set_ticks(places, [tick(float(f"{own[i]:.3g}")) for i in places])
        axis.set_label_text(label(key))
    handles = [
        Patch(facecolor=c, label=fill(one_line(kind), 28))
        for kind, c in colours.items()
        if kind in seen
    ]
    title = fill(f"Numbers: {gauge.axis}", 24) if axes.texts else None
    axes.legend(
        handles=handles, title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left"
    )


def _heading(value: float) -> str:
    """Format six digits, with no exponent for a budget."""
    return f"{float(f'{value:.6g}'):,.15g}"
