"""The pictures of a frontier: what each budget gives, and where its money goes."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from planner.analysis.frontier.result import FrontierData
from planner.analysis.sweeps.mixes import SPENT_ON
from planner.report.document import Figure
from planner.report.drawing import COLOURS, GREY, label, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKERS, _MOST_BARS, _MOST_CHANGES = 60, 120, 8


def figures(frontier: FrontierData) -> list[Figure]:
    titles = {"net_value": "Net value", "width": "Interval", "se": "Standard error"}
    return [
        Figure(f"{titles[frontier.gauge.figure]} against budget", partial(_draw_curve, frontier)),
        Figure("Allocation against budget", partial(_draw_allocation, frontier)),
    ]


def evenly(length: int, most: int) -> list[int]:
    """Return at most so many evenly spaced positions, with both ends."""
    return np.linspace(0, length - 1, min(most, length)).round().astype(int).tolist()


def _budget_axis(frontier: FrontierData, axes: "Axes") -> None:
    scenario, points = frontier.gauge.scenario, frontier.points
    if scenario.budget is not None and points[0].budget <= scenario.budget <= points[-1].budget:
        axes.axvline(
            scenario.budget, color="black", linewidth=0.8, linestyle=":", label="present budget"
        )
    axes.set_xlabel(f"Budget ({label(scenario.currency)})" if scenario.currency else "Budget")
    axes.xaxis.set_major_formatter(tick)
    axes.yaxis.set_major_formatter(tick)
    axes.grid(axis="y")


def _draw_curve(frontier: FrontierData, axes: "Axes") -> None:
    gauge, points = frontier.gauge, frontier.points
    budgets = [point.budget for point in points]
    own = np.array([gauge.plotted(gauge.read(point.summary)) for point in points])
    rivals = np.array([gauge.plotted(gauge.read(point.experiments_only)) for point in points])
    style: dict[str, Any] = {"marker": "o" if len(points) <= _MOST_MARKERS else None, "ms": 3.5}
    if np.isfinite(rivals).any():
        axes.plot(budgets, rivals, "--", color=GREY, label="experiments only", **style)
    axes.plot(budgets, own, color=COLOURS[0], label="best plan", **style)
    changes = [change.budget for change in frontier.found_changes if change.before]
    if 0 < len(changes) <= _MOST_CHANGES:
        edge = axes.get_xaxis_transform()
        marks = [0.02] * len(changes)
        axes.plot(changes, marks, "^", color=COLOURS[5], transform=edge, label="the mix changes")
    if top := frontier.found_plateau:
        name = "best budget" if gauge.in_money else "no gain beyond"
        height = gauge.plotted(gauge.read(top.plan))
        axes.plot([top.plan.cost], [height], "*", ms=14, color=COLOURS[1], label=name)
    _budget_axis(frontier, axes)
    drawn = own[np.isfinite(own)]
    if not (drawn < 0).any():
        axes.set_ylim(bottom=0)
    if not gauge.in_money and len(drawn):
        # The first plans can be so wide that they would flatten all the rest.
        axes.set_ylim(top=min(axes.get_ylim()[1], 5 * float(np.median(drawn))))
    axes.set_ylabel(gauge.axis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_allocation(frontier: FrontierData, axes: "Axes") -> None:
    points = [frontier.points[index] for index in evenly(len(frontier.points), _MOST_BARS)]
    budgets = np.array([point.budget for point in points])
    spend = np.array([p.summary.spending if p.summary else [0.0] * len(SPENT_ON) for p in points])
    width = 0.85 * (np.diff(budgets).min() if len(budgets) > 1 else budgets[0] / 10 or 1.0)
    below = np.cumsum(spend, axis=1) - spend
    for i, heading in enumerate(SPENT_ON):
        if spend[:, i].any():
            axes.bar(budgets, spend[:, i], width, below[:, i], color=COLOURS[i], label=heading)
    _budget_axis(frontier, axes)
    axes.set_xlim(left=next(point.budget for point in frontier.points if point.plan) - width)
    axes.set_ylabel("Spent")
    if spend.any():
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
