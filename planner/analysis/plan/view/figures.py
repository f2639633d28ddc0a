"""A plan's pictures: its interval beside the alternatives, and the frontier."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from planner.analysis.plan.result import Checks, PlanData
from planner.analysis.plan.view.alternatives import labelled
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.prospect import Prospect
from planner.analysis.planning.words import level, subject, within
from planner.report.document import Figure
from planner.report.drawing import COLOURS, GREY, label, tick
from scenarios.model import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_QUESTIONS = 12
_TODAY = "Today"


class _Bar(NamedTuple):
    """An interval to draw, on the analysis scale."""

    name: str
    width: float


def intervals(plan: PlanData, checks: Checks) -> Iterator[Figure]:
    """Yield the interval that each alternative would give, against the threshold."""
    plans = labelled(plan, checks)
    prospects = sorted(plan.prospects.values(), key=lambda prospect: -(prospect.value or 0.0))
    bars = {p.question: _bars(plans, p) for p in prospects[:MOST_QUESTIONS]}
    if not any(bars.values()):
        return
    if len(prospects) == 1:
        [own] = bars.values()
        draw = partial(_draw_one_question, plan, own)
        yield Figure("What you will know: 95% intervals", draw, 1.3 + 0.55 * len(own))
    else:
        height = 1.7 + 0.19 * sum(len(own) + 1 for own in bars.values())
        yield Figure(
            "What you will know: 95% ranges, each on its own scale",
            partial(_draw_questions, plan, bars),
            height,
        )


def _bars(plans: dict[str, Portfolio], prospect: Prospect) -> list[_Bar]:
    widths = {name: other.prospects[prospect.question].width_after for name, other in plans.items()}
    widths[_TODAY] = prospect.width_before
    return [_Bar(name, width) for name, width in widths.items() if math.isfinite(width)]


def _centre(plan: PlanData, prospect: Prospect) -> float:
    """Return the estimate to picture: the effect that is to be told from the threshold."""
    if plan.target and plan.target.effect is not None:
        return plan.target.effect
    if prospect.belief:
        return prospect.belief.mean
    if prospect.threshold or len(plan.prospects) > 1:
        return 0.0
    return prospect.detectable_effect if math.isfinite(prospect.detectable_effect) else 0.0


def _shown(scenario: Scenario, question: str, effect: float) -> float:
    if scenario.scale == "ratio":
        return math.exp(max(min(effect, 50.0), -50.0))
    return scenario.unit_of(question or None)[0] * effect


def _colour(name: str) -> str:
    colours = {"This plan": COLOURS[0], "Your plan": COLOURS[3], "Cheaper plan": COLOURS[2]}
    return GREY if name == _TODAY else colours.get(name, COLOURS[1])


def _draw_one_question(plan: PlanData, bars: list[_Bar], axes: "Axes") -> None:
    scenario, prospect = plan.scenario, plan.prospect
    question, centre = prospect.question, _centre(plan, prospect)
    shown = partial(_shown, scenario, question)
    for row, (name, width) in enumerate(bars):
        ends = shown(centre - width / 2), shown(centre + width / 2)
        axes.hlines(row, *ends, color=_colour(name), linewidth=7)
        words = f"{name}: {within(scenario, width, question, cell=True)}"
        axes.annotate(
            words,
            (shown(centre), row),
            (0, 8),
            textcoords="offset points",
            ha="center",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
        )
    _mark_threshold(
        axes, shown(prospect.threshold), "threshold" if prospect.threshold else "no effect"
    )
    axes.set_ylim(len(bars) - 0.6, -0.8)
    axes.set_yticks([])
    unit = scenario.unit_of(question or None)[1]
    if scenario.scale == "ratio":
        _ratio_axis(axes)
        unit = subject(scenario, question).removeprefix("the ")
    estimate = level(scenario, centre, question).split()[0]
    axes.set_xlabel(f"{label(unit or 'effect')}, if the estimate is {estimate}")


def _ratio_axis(axes: "Axes") -> None:
    """Use a log scale, with as many round ticks as a linear one has unless the range is wide."""
    from matplotlib.ticker import MaxNLocator, NullLocator

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high < 6 * low:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(tick)


def _draw_questions(plan: PlanData, bars: dict[str, list[_Bar]], axes: "Axes") -> None:
    """Draw each question on a scale of its own, as units differ, with the thresholds in line."""
    row, rows = 0, []
    for question, own in bars.items():
        rows.append(row + (len(own) - 1) / 2)
        threshold = plan.prospects[question].threshold
        centre = _centre(plan, plan.prospects[question])
        reach = max((abs(centre - threshold) + bar.width / 2 for bar in own), default=1.0)
        for name, width in own:
            low, high = (centre - threshold + np.array([-0.5, 0.5]) * width) / reach
            axes.hlines(row, low, high, color=_colour(name), linewidth=5, label=name)
            words = within(plan.scenario, width, question, cell=True)
            axes.text(1.05, row, words, va="center", size="small")
            row += 1
        row += 1
    shown = [plan.prospects[question] for question in bars]
    _mark_threshold(axes, 0.0, "threshold" if any(p.threshold for p in shown) else "no effect")
    axes.set_xlim(-1.05, 1.35)
    axes.set_ylim(row - 1, -1)
    axes.set_yticks(rows, [label(question) for question in bars])
    axes.set_xticks([-0.6, 0.6], ["below", "above"])
    axes.tick_params(length=0)
    if plan.target and plan.target.effect:
        axes.set_xlabel("drawn around the target effect")
    elif not plan.target and any(prospect.belief for prospect in shown):
        axes.set_xlabel("drawn around your belief")
    else:
        axes.set_xlabel("drawn around no effect")
    handles, names = axes.get_legend_handles_labels()
    legend = dict(zip(names, handles, strict=True))
    axes.legend(
        legend.values(),
        legend,
        loc="lower center",
        bbox_to_anchor=(0.4, 1.0),
        borderaxespad=1.8,
        ncols=2,
    )


def _mark_threshold(axes: "Axes", where: float, name: str) -> None:
    axes.axvline(where, color="black", linewidth=1, linestyle="--", zorder=0)
    axes.text(where, 1.01, name, ha="center", transform=axes.get_xaxis_transform())
    axes.spines["left"].set_visible(False)


def frontier(plan: PlanData) -> Iterator[Figure]:
    """Yield what each budget buys, unless all buy the same."""
    points = [(other.budget, _height(plan, other)) for other in plan.frontier or ()]
    if points and plan.checks and (cheaper := plan.checks.cheaper):
        points.append((cheaper.cost, _height(plan, cheaper)))
    points = [point for point in points if math.isfinite(point[1])]
    if len({height for _, height in points}) > 1:
        yield Figure("What each budget buys", partial(_draw_frontier, plan, points), 3.2)


def _height(plan: PlanData, other: Portfolio) -> float:
    if plan.by_value:
        return other.net_value or 0.0
    half = other.typical_width / 2
    if plan.scenario.scale == "ratio":
        return 100 * math.expm1(half) if half < 50 else math.inf
    return plan.scenario.unit_of()[0] * half


def _draw_frontier(plan: PlanData, points: list[tuple[float, float]], axes: "Axes") -> None:
    scenario = plan.scenario
    own = plan.cost if plan.by_value else plan.budget, _height(plan, plan)
    budgets, heights = zip(*sorted((dict(points) | dict([own])).items()), strict=True)
    axes.plot(budgets, heights, marker="o", markersize=3, color=GREY)
    axes.plot(*own, "o", markersize=9, color=COLOURS[0])
    axes.annotate("This plan", own, (0, 9), textcoords="offset points", ha="center", weight="bold")
    axes.set_xlabel(f"Budget, {label(scenario.currency)}" if scenario.currency else "Budget")
    if plan.by_value:
        axes.set_ylabel("Net value")
    else:
        unit = "%" if scenario.scale == "ratio" else scenario.unit_of()[1]
        what = "95% interval" if len(plan.prospects) == 1 else "Typical 95% range"
        axes.set_ylabel(f"{what}, ±\n{label(unit)}" if len(unit) > 1 else f"{what}, ±{unit}")
    axes.set_xlim(left=0)
    finite = [height for height in heights if math.isfinite(height)]
    # One very wide interval at a small budget would flatten the rest.
    top = max(finite) if plan.by_value else min(max(finite), 4 * own[1])
    axes.set_ylim(min(0.0, *finite), 1.18 * top if top > 0 else None)
    axes.xaxis.set_major_formatter(tick)
    axes.yaxis.set_major_formatter(tick)
    axes.grid(axis="y")
