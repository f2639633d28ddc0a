"""A comparison as a report, as JSON and as CSV."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from planner.analysis.compare import figures as compare_figures
from planner.analysis.compare import tables as compare_tables
from planner.analysis.compare.result import ComparisonData, Compromise, ScenarioPlan, Score
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.words import amount, mix, selected
from planner.analysis.result import Row
from planner.analysis.sensitivity import view as sensitivity
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import caveats, mix_fields, trades, with_studies
from planner.report.document import Block, Facts, Report, Text
from planner.report.numbers import count, interval, money, number, percent

MOST_FAILURES = 8


def report(result: ComparisonData) -> Report:
    plans = [outcome.summary for outcome in result.scenarios if outcome.summary]
    first = next(outcome for outcome in result.scenarios if outcome.summary)
    blocks: list[Block] = [
        Text(_verdict(result), "lead"),
        *caveats(plans, result.interrupted),
        *trades(plans),
        *_warnings(result),
        *compare_tables.tables(result),
    ]
    if len(result.scenarios) > 1:
        blocks += compare_figures.figures(result)
    if result.sensitivity:
        if len(result.scenarios) > 1:
            blocks.append(
                Text(f"For '{first.cell.label}': {sensitivity.summary(result.sensitivity)}")
            )
        blocks += sensitivity.blocks(result.sensitivity)
    stated = [*_differences(result), *assumptions(result.first)]
    title = f"{result.grid.bases[0].name} ({count(len(result.scenarios), 'scenario')})"
    return Report(title if len(result.scenarios) > 1 else first.name, blocks, stated)


def payload(result: ComparisonData) -> dict[str, Any]:
    scenarios = []
    for outcome in result.scenarios:
        scenarios.append(
            {
                "name": outcome.name,
                "values": outcome.values,
                "weight": outcome.cell.weight,
                "plan": _plan_fields(outcome),
                "mix": mix_fields(outcome.mix),
                "error": outcome.error and str(outcome.error),
            }
        )
    cross = [[_score_fields(score) for score in row] for row in result.side_by_side]
    return {
        "scenarios": scenarios,
        "always_funded": [purchase.name for purchase in result.always_funded],
        "cross": cross or None,
        "robust": _compromise_fields(result.robust),
        "expected": _compromise_fields(result.expected),
        "obstacle": result.obstacle,
        "sensitivity": result.sensitivity and sensitivity.swing_fields(result.sensitivity),
        "interrupted": result.interrupted,
    }


def rows(result: ComparisonData) -> list[Row]:
    """Return a row for each scenario and each compromise; for a lone scenario, its sensitivity."""
    if result.sensitivity and len(result.scenarios) == 1:
        return sensitivity.rows(result.sensitivity)
    keys = [f"{key} (varied)" if key == "budget" else key for key in result.grid.axes]
    header = ["scenario", *keys, "status", "mix", "budget", "cost", "se", "width"]
    header += ["robust_cost", "robust_se", "robust_efficiency", "error"]
    table = []
    for index, outcome in enumerate(result.scenarios):
        row: Row = dict.fromkeys(header)
        row.update(scenario=outcome.name, status="no plan", error=str(outcome.error or ""))
        row.update(zip(keys, outcome.cell.values, strict=True))
        if plan := outcome.summary:
            row.update(status=plan.status, mix=plan.mix.kind, budget=plan.budget)
            row.update(cost=plan.cost, se=plan.se, width=plan.width)
        if robust := result.robust:
            row.update(robust_cost=robust.scores[index].cost, robust_se=robust.scores[index].se)
            row.update(robust_efficiency=float(robust.efficiencies[index]))
        table.append((row, plan))
    for name, found in compare_tables.compromises(result).items():
        plan = Summary.of(found.portfolio)
        row = dict.fromkeys(header)
        row.update(scenario=f"({name} plan)", status=found.status, mix=plan.mix.kind)
        table.append((row, plan))
    return with_studies(table)


def _plan_fields(outcome: ScenarioPlan) -> dict[str, Any] | None:
    fields = outcome.answer.fields
    if fields is None and (plan := outcome.plan):
        fields = plan.to_dict()
    return fields and fields | {"name": outcome.name}


def _score_fields(score: Score) -> dict[str, Any]:
    figures = {"se": score.se, "cost": score.cost, "within_budget": score.within_budget}
    return figures | {"feasible": score.feasible, "broken": score.broken}


def _compromise_fields(found: Compromise | None) -> dict[str, Any] | None:
    if found is None:
        return None
    scores = zip(found.scores, found.efficiencies.tolist(), strict=True)
    return {
        "selected": selected(found.portfolio),
        "setups": found.portfolio.setups,
        "worst_efficiency": found.worst_efficiency,
        "expected_efficiency": found.expected_efficiency,
        "status": found.status,
        "bound": found.bound,
        "gap": found.gap,
        "given_up": found.given_up,
        "scenarios": [_score_fields(score) | {"efficiency": share} for score, share in scores],
    }


def _verdict(result: ComparisonData) -> str:
    solved = [outcome.summary for outcome in result.scenarios if outcome.summary]
    if len(result.scenarios) == 1:
        plan = result.first
        words = f"Fund {mix(plan) or 'nothing more'} for {amount(plan.scenario, plan.cost)}"
        words += f", for an SE of {number(plan.se)}."
        return f"{words} {sensitivity.summary(result.sensitivity)}" if result.sensitivity else words
    if (robust := result.robust) is None:
        errors = [plan.se for plan in solved]
        words = f"The scenarios' own plans have SEs of {interval(min(errors), max(errors))}."
        return f"There is no robust plan: {result.obstacle} {words}" if result.obstacle else words
    which = "every scenario" + " that has a plan" * (len(solved) < len(result.scenarios))
    advice = f"Fund {mix(robust.portfolio) or 'nothing more'}"
    advice += f", for at most {amount(robust.portfolio.scenario, robust.portfolio.cost)}"
    errors = [s.se for s, o in zip(robust.scores, result.scenarios, strict=True) if o.summary]
    ends = dict.fromkeys(map(number, (min(errors), max(errors))))
    advice += f" and an SE of {' to '.join(ends)}."
    if robust.worst_efficiency >= 1 - 1e-9:
        return f"{advice} This one plan is the best in {which}."
    worst = result.scenarios[int(np.nanargmin(robust.efficiencies))].cell.label
    # Rounded down, since the sentence is a guarantee.
    kept = percent(int(robust.worst_efficiency * 1000 + 1e-6) / 1000, 1)
    return (
        f"{advice} This robust plan fits {which}, and keeps at least {kept} of the precision of "
        f"each one's own plan. Its worst case is '{worst}'."
    )


def _warnings(result: ComparisonData) -> Iterator[Block]:
    failed = [outcome for outcome in result.scenarios if outcome.error]
    for outcome in failed[:MOST_FAILURES]:
        yield Text(f"No plan for '{outcome.cell.label}': {outcome.error}", "warning")
    if more := len(failed[MOST_FAILURES:]):
        yield Text(f"{more:,} more have no plan. --output FILE.csv gives each reason.", "warning")
    for name, found in compare_tables.compromises(result).items():
        if found.given_up is not None:
            yield Text(
                f"Another {name} plan reaches an efficiency of {percent(found.given_up)}, but has "
                "too little from which to learn the spread of the bias. This one's real intervals "
                "are narrower."
            )


def _differences(result: ComparisonData) -> Iterator[Block]:
    """What sets the scenarios apart."""
    grid = result.grid
    items = [(base.name, origin) for base, origin in zip(grid.bases, grid.origins, strict=True)]
    for key, values in grid.axes.items():
        ends = f"{count(len(values), 'value')} from {money(min(values))} to {money(max(values))}"
        items.append((key, "; ".join(f"{v:,.15g}" for v in values) if len(values) <= 8 else ends))
    if len(result.scenarios) > 1:
        yield Facts("What differs", items[: compare_tables.MOST_ROWS])
        first = next(outcome for outcome in result.scenarios if outcome.summary)
        yield Text(f"What follows is for '{first.name}'.", "note")
