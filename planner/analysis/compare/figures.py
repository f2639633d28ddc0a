"""The pictures of a comparison: allocations, the SE along one key, and the map of two keys."""

from collections.abc import Iterator, Sequence
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, ComparisonData, ScenarioPlan
from planner.analysis.compare.tables import compromises
from planner.analysis.sweeps.mixes import SPENDING
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import mix_words
from planner.report.document import Block, Chart, Column, Figure, Span, Table
from planner.report.drawing import COLOURS, GREY, label, tick
from planner.report.numbers import money, number
from planner.report.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MAPS = 6
MOST_BARS = 30
_MOST_TICKS = 12
_LETTERS = {"experiments": "E", "observational": "O", "mixed": "M", "nothing": "0"}

Plans = Sequence[tuple[str, Summary]]


def figures(result: ComparisonData) -> Iterator[Block]:
    plans: list[tuple[str, Summary]] = []
    if len(result.scenarios) <= (MOST_BARS if len(result.grid.axes) < 2 else MOST_SIDE_BY_SIDE):
        plans = [(o.cell.label, o.summary) for o in result.scenarios if o.summary]
    shared = [
        (name.capitalize(), Summary.of(found.portfolio))
        for name, found in compromises(result).items()
    ]
    priced = "A plan for all scenarios is shown at its dearest." if shared else ""
    if shown := (plans if len(plans) <= MOST_SIDE_BY_SIDE else []) + shared:
        yield _bars(shown, priced)
    if plans:
        plans += shared
        yield Figure(
            "Where the money goes", partial(_draw_spending, plans), 1.5 + 0.38 * len(plans)
        )

    axes = [i for i, values in enumerate(result.grid.axes.values()) if len(values) > 1]
    if len(axes) == 1:
        yield Figure("Standard error of the best plan", partial(_draw_curves, result, axes[0]))
    elif len(axes) == 2:
        for index, base in enumerate(result.grid.bases[:MOST_MAPS]):
            if outcomes := [o for o in result.scenarios if o.cell.base == index]:
                title = "Which kind of plan wins" + f": {label(base.name)}" * (
                    len(result.grid.bases) > 1
                )
                if index == 0:
                    yield from _letter_map(title, outcomes, axes)
                yield Figure(title, partial(_draw_map, result, outcomes, axes), 4.6)
    if not plans and len(axes) not in (1, 2):
        yield Figure("Standard errors across the scenarios", partial(_draw_histogram, result))


def _bars(plans: Plans, note: str) -> Chart:
    """One plan's kinds follow each other along the axis, as in a stacked bar."""
    spans = []
    for name, plan in plans:
        spend = np.array(plan.spending)
        for heading, cost, end in zip(SPENDING, spend.tolist(), spend.cumsum(), strict=True):
            if cost:
                spans.append(Span(f"{name}: {heading}", end - cost, end, money(cost)))
    return Chart("Where the money goes", spans, note=note, on_pages=False)


def _draw_spending(plans: Plans, axes: "Axes") -> None:
    spend = np.array([plan.spending for _, plan in plans])
    before = np.cumsum(spend, axis=1) - spend
    for i, heading in enumerate(SPENDING):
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


def _errors(outcomes: Sequence[ScenarioPlan]) -> list[float]:
    return [outcome.summary.se if outcome.summary else np.nan for outcome in outcomes]


def _draw_curves(result: ComparisonData, axis: int, axes: "Axes") -> None:
    grid, everyone = result.grid, result.scenarios
    for index, base in enumerate(grid.bases[: len(COLOURS)]):
        own = [i for i, outcome in enumerate(everyone) if outcome.cell.base == index]
        own.sort(key=lambda i: everyone[i].cell.values[axis])
        values = [everyone[i].cell.values[axis] for i in own]
        name = label(base.name) if len(grid.bases) > 1 else "each value's own plan"
        marker = "o" if len(own) <= MOST_BARS else None
        axes.plot(
            values, _errors([everyone[i] for i in own]), marker=marker, markersize=4, label=name
        )
        if result.robust and len(grid.bases) == 1:
            errors = [result.robust.scores[i].se for i in own]
            axes.plot(values, errors, "--", color=GREY, label="robust plan")
    axes.set_xlabel(label(list(grid.axes)[axis]))
    axes.xaxis.set_major_formatter(tick)
    axes.set_ylabel("Standard error")
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_histogram(result: ComparisonData, axes: "Axes") -> None:
    errors = np.array(_errors(result.scenarios))
    errors = errors[errors > 0]
    axes.hist(errors, 30, range=(0.95 * errors.min(), 1.05 * errors.max()), rwidth=0.9)
    axes.set_xlabel("Standard error of each scenario's own plan")
    axes.set_ylabel("Scenarios")


def _layout(
    outcomes: Sequence[ScenarioPlan], axes: Sequence[int]
) -> tuple[list[str], list[list[float]], dict[tuple[int, int], ScenarioPlan]]:
    """The two keys, their values in order, and the outcome at each pair of positions."""
    keys = [list(outcomes[0].grid.axes)[axis] for axis in axes]
    values = [sorted(outcomes[0].grid.axes[key]) for key in keys]
    first, second = ({value: i for i, value in enumerate(own)} for own in values)
    cells = {(first[o.values[keys[0]]], second[o.values[keys[1]]]): o for o in outcomes}
    return keys, values, cells


def _letter_map(
    title: str, outcomes: Sequence[ScenarioPlan], axes: Sequence[int]
) -> Iterator[Table]:
    keys, (down, across), cells = _layout(outcomes, axes)
    if len(down) > MOST_BARS or len(across) > _MOST_TICKS:
        return
    rows = [[_heading(value), *[""] * len(across)] for value in down]
    for (i, j), outcome in cells.items():
        plan = outcome.summary
        rows[i][j + 1] = f"{_LETTERS[plan.mix.kind]} {number(plan.se)}" if plan else "no plan"
    note = (
        f"Columns: {keys[1]}. Each cell has the SE, after E for experiments only, O for "
        "observational studies and controls only, M for a mix, or 0 for nothing more."
    )
    yield Table(title, [Column(keys[0]), *(Column(_heading(v)) for v in across)], rows, note=note)


def _draw_map(
    result: ComparisonData, outcomes: Sequence[ScenarioPlan], varied: Sequence[int], axes: "Axes"
) -> None:
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    keys, values, cells = _layout(outcomes, varied)
    # Over all the bases, so that a colour means the same in every map.
    mixes = {outcome.mix for outcome in result.scenarios if outcome.mix}
    named = len(mixes) <= len(COLOURS) and len({f for mix in mixes for f in mix.families}) > 1
    kinds = sorted({mix_words(mix, named=named) for mix in mixes})
    colours = {kind: to_rgba(colour, 0.6) for kind, colour in zip(kinds, COLOURS, strict=False)}
    colours["no plan"] = to_rgba(GREY, 0.3)
    image, seen = np.zeros((len(values[1]), len(values[0]), 4)), set()
    errors, roomy = np.full(image.shape[:2], np.nan), len(values[0]) <= 8 and len(values[1]) <= 16
    for (i, j), outcome in cells.items():
        plan = outcome.summary
        seen.add(kind := mix_words(outcome.mix, named=named))
        image[j, i], errors[j, i] = colours[kind], plan.se if plan else np.nan
        if plan and roomy:
            axes.text(i, j, number(plan.se), ha="center", va="center", fontsize=8)
    axes.imshow(image, origin="lower", aspect="auto", interpolation="none")
    if not roomy and len(set(errors[errors > 0].tolist())) > 1:
        axes.contour(errors, levels=6, colors="black", linewidths=0.6).clabel(fontsize=8)
    for axis, key, own in zip((axes.xaxis, axes.yaxis), keys, values, strict=True):
        places = range(0, len(own), 1 + (len(own) - 1) // 8)
        axis.set_ticks(places, [tick(float(f"{own[i]:.3g}")) for i in places])
        axis.set_label_text(label(key))
    handles = [
        Patch(facecolor=c, label=fill(one_line(kind), 28))
        for kind, c in colours.items()
        if kind in seen
    ]
    title = "Numbers are SEs" if axes.texts else None
    axes.legend(
        handles=handles, title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left"
    )


def _heading(value: float) -> str:
    """Six digits, with no exponent for a budget."""
    return f"{float(f'{value:.6g}'):,.15g}"
