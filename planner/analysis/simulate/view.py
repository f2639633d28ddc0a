"""A simulation as a report and as JSON."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.own_plan import OwnPlan
from planner.analysis.planning.portfolio import Claim
from planner.analysis.planning.words import amount, change, effect_size, joined, mix, selected
from planner.analysis.simulate.replications import DEFAULT, UNGUARDED
from planner.analysis.simulate.result import MAX_STUDIES, Simulated, SimulationData
from planner.analysis.simulate.scoring import Performance
from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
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
# Coverage is called too low if it is below this by more than two Monte Carlo errors.
LEAST_COVERAGE = 0.935


def payload(simulation: SimulationData) -> dict[str, Any]:
    plans = {name: _fields(each) for name, each in simulation.plans.items()}
    return {
        "name": simulation.plan.scenario.name,
        "seed": simulation.seed,
        "effect": simulation.effect,
        "truth": vars(simulation.truth),
        **plans.pop("plan"),
        "plans": plans,
        "too_large": list(simulation.too_large),
        "interrupted": simulation.interrupted,
    }


def _fields(simulated: Simulated) -> dict[str, Any]:
    portfolio = simulated.portfolio
    claim = {"claimed_se": portfolio.claimed_se} if isinstance(portfolio, Claim) else {}
    return {
        "reps": simulated.reps,
        "cost": portfolio.cost,
        "selected": selected(portfolio),
        "predicted_se": portfolio.se,
        "predicted_width": portfolio.width,
        "predicted_power": simulated.predicted.power,
        **claim,
        "methods": {name: vars(figures) for name, figures in simulated.methods.items()},
    }


def rows(simulation: SimulationData) -> list[dict[str, Any]]:
    """Return a row for each plan and method."""
    return [
        {"plan": plan, "method": method, "reps": each.reps, **vars(figures)}
        for plan, each in simulation.plans.items()
        for method, figures in each.methods.items()
    ]


def report(simulation: SimulationData) -> Report:
    blocks: list[Block] = [*_verdict(simulation), _world(simulation)]
    shown: dict[str, Simulated] = {}
    for name, each in simulation.plans.items():
        title = PLANS[name]
        same = [at for at in shown if shown[at].portfolio.selected == each.portfolio.selected]
        if same:
            blocks.append(Text(f"{title}: the same studies as {same[0].lower()}.", "note"))
        elif not each.methods:
            blocks.append(Text(f"{title}: no method can estimate the effect from it.", "note"))
        else:
            shown[title] = each
            blocks.append(_table(title, each, simulation))
        if isinstance(each.portfolio, OwnPlan) and each.portfolio.broken:
            blocks.append(
                Text(f"Your plan breaks a rule: {joined(each.portfolio.broken)}.", "warning")
            )
    blocks += [
        Text(f"{PLANS[name]} has over {MAX_STUDIES:,} studies, and was not simulated.", "note")
        for name in simulation.too_large
    ]
    blocks.append(
        Text(
            "± is the Monte Carlo error. Default is the method of `estimate`. No guard is the same "
            "without its test for conflict. Plug-in is the published estimator. Experiments uses "
            "a plan's experiments alone.",
            "note",
        )
    )
    height = 1.2 + 0.3 * sum(len(_distinct(each)) for each in shown.values())
    blocks += [
        Figure(
            "Error (RMSE), and the predicted SE as a line", partial(_draw, shown, "rmse"), height
        ),
        Figure("Coverage of the 95% interval", partial(_draw, shown, "coverage"), height),
    ]
    return Report(
        f"{simulation.plan.scenario.name} (simulation)",
        blocks,
        assumptions(simulation.plan),
    )


def _verdict(simulation: SimulationData) -> Iterator[Block]:
    plan, default = simulation.plan, simulation.methods[DEFAULT]
    chance = "power" if simulation.effect else "rate of false positives"
    yield Text(
        f"In {count(simulation.reps, 'run')}, the plan's error (RMSE) was {number(default.rmse)}, "
        f"against a predicted SE of {number(plan.se)}. Its 95% interval held the truth "
        f"{percent(default.coverage, 1)} of the time. Its {chance} was "
        f"{percent(default.power, 1)}, against a predicted "
        f"{percent(simulation.plans['plan'].predicted.power, 1)}.",
        "lead",
    )
    if simulation.interrupted:
        yield Text("Interrupted: these figures are from the runs that had finished.", "warning")
    if default.coverage + 2 * default.coverage_mc_se < LEAST_COVERAGE:
        remedy = "Fund more controls, or fewer families."
        if not simulation.truth.as_assumed:
            remedy = "If this truth is plausible, allow for it in the scenario and plan again."
        yield Text(f"The interval misses the truth too often. {remedy}", "warning")
    if UNGUARDED in _distinct(simulation.plans["plan"]):
        unguarded = simulation.methods[UNGUARDED]
        yield Text(
            f"With the guard against conflict the error is {change(unguarded.rmse, default.rmse)} "
            f"than without it ({number(unguarded.rmse)})."
        )


def _world(simulation: SimulationData) -> Facts:
    truth = simulation.truth
    items = [("Effect", effect_size(simulation.plan.scenario, simulation.effect))]
    for key in ("bias_sd", "mismatch_sd", "experiment_sd"):
        if isinstance(given := getattr(truth, key), Mapping):
            items += [(f"{key}, {family}", number(value)) for family, value in given.items()]
        elif given is not None:
            items.append((key, number(given)))
    if truth.missed_bias:
        items.append(("Bias that controls miss", number(truth.missed_bias)))
    if truth.bias_shape != "normal":
        items.append(("Shape of the biases", truth.bias_shape))
    rest = "Biases and spreads" if truth.as_assumed else "All else"
    return Facts("The simulated truth", [*items, (rest, "as the scenario assumes")])


def _distinct(simulated: Simulated) -> dict[str, Performance]:
    """The methods, without those that only repeat the default on this plan."""
    default = simulated.methods.get(DEFAULT)
    return {
        name: figures
        for name, figures in simulated.methods.items()
        if name == DEFAULT or default is None or not _same(figures, default)
    }


def _same(first: Performance, second: Performance) -> bool:
    pairs = (first.rmse, second.rmse), (first.median_width, second.median_width)
    return all(math.isclose(*pair, rel_tol=1e-4) for pair in pairs)


def _table(title: str, simulated: Simulated, simulation: SimulationData) -> Table:
    portfolio = simulated.portfolio
    rows = []
    if math.isfinite(portfolio.width):
        power = percent(simulated.predicted.power, 1)
        rows.append(
            ["Predicted", number(portfolio.se), "0", "95.0%", number(portfolio.width), power]
        )
    for name, figures in _distinct(simulated).items():
        rows += [[METHODS[name], *_cells(figures, "")], ["  ±", *_cells(figures, "_mc_se")]]
    cost = amount(portfolio.scenario, portfolio.cost)
    notes = [f"It funds {mix(portfolio) or 'no new study'}, for {cost}."]
    if isinstance(portfolio, Claim):
        notes.append(f"The procedure claims an SE of {number(portfolio.claimed_se)}.")
    if simulated.reps != simulation.reps:
        notes.append(f"It was run {count(simulated.reps, 'time')}.")
    last = "Power" if simulation.effect else "False positives"
    columns = [Column("Method", numeric=False)]
    columns += map(Column, ("RMSE", "Bias", "Coverage", "Median width", last))
    return Table(title, columns, rows, note=" ".join(notes))


def _cells(figures: Performance, suffix: str) -> list[str]:
    keys = "rmse", "bias", "coverage", "median_width", "power"
    rmse, bias, coverage, width, power = (getattr(figures, key + suffix) for key in keys)
    sizes = _like(figures.rmse, rmse), _like(figures.rmse, bias)
    return [*sizes, percent(coverage, 1), _like(figures.median_width, width), percent(power, 1)]


def _like(reference: float, value: float) -> str:
    """A value with the decimals of the figure that it is read against."""
    shown = number(reference)
    if "e" in shown:
        return number(value, 3 if value == reference else 2)
    return f"{value:z,.{len(shown.partition('.')[2])}f}"


def _draw(plans: Mapping[str, Simulated], figure: str, ax: "Axes") -> None:
    labels: list[str] = []
    for colour, (title, simulated) in zip(COLOURS, plans.items(), strict=False):
        first = len(labels)
        for name, figures in _distinct(simulated).items():
            value, error = getattr(figures, figure), getattr(figures, f"{figure}_mc_se")
            ax.errorbar(value, len(labels), xerr=2 * error, fmt="o", color=colour)
            labels.append(f"{title}: {METHODS[name].lower()}")
        promised = 0.95 if figure == "coverage" else simulated.portfolio.se
        if math.isfinite(promised):
            ax.vlines(promised, first - 0.4, len(labels) - 0.6, color=GREY)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(0, None), ylim=(len(labels) - 0.5, -0.5), xlabel="Bars are 2 Monte Carlo errors")
    if figure == "coverage":
        ax.xaxis.set_major_formatter(lambda share, _: percent(share, 0))
