"""The details of a simulation: every method on every plan, with Monte Carlo errors."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from planner.analysis.planning.portfolio import Claim
from planner.analysis.planning.words import amount, change, mix
from planner.analysis.simulate.result import Simulated, SimulatedQuestion, SimulationData
from planner.analysis.simulate.scoring import Performance
from planner.analysis.simulate.trial import DEFAULT, UNGUARDED
from planner.report.document import Block, Column, Figure, Table, Text
from planner.report.drawing import COLOURS, GREY
from planner.report.numbers import count, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLANS = {
    "plan": "This plan",
    "experiments_only": "Experiments only",
    "published": "The published procedure",
    "against": "Your plan",
}
METHODS = {
    DEFAULT: "Default",
    UNGUARDED: "No guard",
    "plug-in": "Plug-in",
    "experiments": "Experiments",
}
# A picture of more questions than this shows the first of them.
MAX_DRAWN = 24


def details(simulation: SimulationData) -> Iterator[Block]:
    shown: dict[str, Simulated] = {}
    for name, each in simulation.plans.items():
        title = PLANS[name]
        same = [at for at in shown if shown[at].portfolio.selected == each.portfolio.selected]
        if same:
            yield Text(f"{title}: the same studies as {same[0].lower()}.", "note")
        elif not any(question.methods for question in each.questions.values()):
            yield Text(f"{title}: no method can estimate the effect from it.", "note")
        else:
            shown[title] = each
            yield _table(title, each, simulation.reps)
    if not shown:
        return
    only = simulation.plans["plan"].only
    if only and UNGUARDED in _distinct(only):
        guarded, unguarded = only.methods[DEFAULT].rmse, only.methods[UNGUARDED].rmse
        yield Text(
            f"With the guard against conflict the error is {change(unguarded, guarded)} "
            f"than without it ({number(unguarded)})."
        )
    legend = "± is the Monte Carlo error. Default is the method of `estimate`."
    if only:
        legend += (
            " No guard is the same without its test for conflict. Plug-in is the published "
            "estimator. Experiments uses a plan's experiments alone."
        )
    if simulation.plan.scenario.scale == "ratio":
        legend += " Errors and widths are those of the log ratio."
    yield Text(legend, "note")

    drawn = {title: each.only for title, each in shown.items() if each.only}
    if not only:
        answered = [item for item in simulation.questions.items() if item[1].methods]
        drawn = dict(answered[:MAX_DRAWN])
    height = 1.2 + 0.3 * sum(len(_distinct(question)) for question in drawn.values())
    yield Figure("Error (RMSE), and the predicted SE", partial(_draw, drawn, "rmse"), height)
    yield Figure("Coverage of the 95% interval", partial(_draw, drawn, "coverage"), height)


def _distinct(question: SimulatedQuestion) -> dict[str, Performance]:
    """Return the methods, without those that only repeat the default on this plan."""
    default = question.methods.get(DEFAULT)
    return {
        name: figures
        for name, figures in question.methods.items()
        if name == DEFAULT or default is None or not _same(figures, default)
    }


def _same(first: Performance, second: Performance) -> bool:
    pairs = (first.rmse, second.rmse), (first.median_width, second.median_width)
    return all(math.isclose(*pair, rel_tol=1e-4) for pair in pairs)


def _table(title: str, simulated: Simulated, usual_reps: int) -> Table:
    rows = []
    for name, question in simulated.questions.items():
        se, width, power, _ = question.predicted
        if math.isfinite(width):
            label = "Predicted" if simulated.only else f"{name}: predicted"
            rows.append([label, number(se), "0", "95.0%", number(width), percent(power, 1)])
        for method, figures in _distinct(question).items():
            rows += [[METHODS[method], *_cells(figures, "")], ["  ±", *_cells(figures, "_mc_se")]]
    portfolio = simulated.portfolio
    cost = amount(portfolio.scenario, portfolio.cost)
    notes = [f"It funds {mix(portfolio) or 'no new study'}, for {cost}."]
    if isinstance(portfolio, Claim):
        notes.append(f"The procedure claims an SE of {number(portfolio.claimed_se)}.")
    if simulated.reps != usual_reps:
        notes.append(f"It was run {count(simulated.reps, 'time')}.")
    no_effect = all(each.effect == each.threshold for each in simulated.questions.values())
    titles = "RMSE", "Bias", "Coverage", "Median width", "False positives" if no_effect else "Power"
    columns = [Column("Method", numeric=False), *map(Column, titles)]
    return Table(title, columns, rows, note=" ".join(notes))


def _cells(figures: Performance, suffix: str) -> list[str]:
    keys = "rmse", "bias", "coverage", "median_width", "power"
    rmse, bias, coverage, width, power = (getattr(figures, key + suffix) for key in keys)
    sizes = _like(figures.rmse, rmse), _like(figures.rmse, bias)
    return [*sizes, percent(coverage, 1), _like(figures.median_width, width), percent(power, 1)]


def _like(reference: float, value: float) -> str:
    """Format a value with the decimals of the figure that it is read against."""
    shown = number(reference)
    if "e" in shown:
        return number(value, 3 if value == reference else 2)
    return f"{value:z,.{len(shown.partition('.')[2])}f}"


def _draw(groups: Mapping[str, SimulatedQuestion], figure: str, ax: "Axes") -> None:
    labels: list[str] = []
    for index, (title, question) in enumerate(groups.items()):
        first, methods = len(labels), _distinct(question)
        for name, figures in methods.items():
            value, error = getattr(figures, figure), getattr(figures, f"{figure}_mc_se")
            colour = COLOURS[index % len(COLOURS)]
            ax.errorbar(value, len(labels), xerr=2 * error, fmt="o", color=colour)
            short = title.replace("The published procedure", "Published")
            labels.append(short if name == DEFAULT else f"{short}: {METHODS[name].lower()}")
        promised = 0.95 if figure == "coverage" else question.predicted.se
        if math.isfinite(promised):
            ax.vlines(promised, first - 0.4, len(labels) - 0.6, color=GREY)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(0, None), ylim=(len(labels) - 0.5, -0.5), xlabel="Bars: 2 Monte Carlo errors")
    if figure == "coverage":
        ax.xaxis.set_major_formatter(lambda share, _: percent(share, 0))
