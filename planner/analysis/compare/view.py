"""A comparison as a report, as JSON and as CSV."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from planner.analysis.compare import figures as compare_figures
from planner.analysis.compare import tables as compare_tables
from planner.analysis.compare.call import Comparison
from planner.analysis.compare.compromises import Compromise
from planner.analysis.compare.scoring import Score
from planner.analysis.plan.view import page as plan_report
from planner.analysis.plan.view.assumptions import assumptions
from planner.analysis.plan.view.words import amount, mix
from planner.analysis.sensitivity import view as sensitivity
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.view import caveats, mix_fields, plans_csv
from planner.report.document import Block, Facts, Report, Text
from planner.report.numbers import count, interval, money, number, percent

MOST_FAILURES = 8


def report(result: Comparison) -> Report:
    plans = [outcome.lean_plan for outcome in result.scenarios if outcome.lean_plan]
    first = next(outcome for outcome in result.scenarios if outcome.lean_plan)
    blocks: list[Block] = [
        Text(_verdict(result), "lead"),
        *caveats(plans, result.interrupted),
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
    assert first.plan is not None
    stated = [*_differences(result), *assumptions(first.plan.problem)]
    title = f"{result.grid.bases[0].name} ({count(len(result.scenarios), 'scenario')})"
    return Report(title if len(result.scenarios) > 1 else first.name, blocks, stated)


def payload(result: Comparison) -> dict[str, Any]:
    scenarios = []
    for outcome in result.scenarios:
        plan = outcome.lean_plan
        scenarios.append(
            {
                "name": outcome.name,
                "values": outcome.values,
                "weight": outcome.cell.weight,
                "plan": plan and plan_report.payload(plan) | {"name": outcome.name},
                "mix": mix_fields(outcome.mix),
                "error": outcome.error and str(outcome.error),
            }
        )
    return {
        "scenarios": scenarios,
        "always_funded": [purchase.name for purchase in result.always_funded],
        "cross": result.cross and [[_score_fields(score) for score in row] for row in result.cross],
        "robust": _compromise_fields(result.robust),
        "expected": _compromise_fields(result.expected),
        "obstacle": result.obstacle,
        "sensitivity": result.sensitivity and sensitivity.rows(result.sensitivity),
        "interrupted": result.interrupted,
    }


def csv(result: Comparison) -> str:
    """A row for each scenario and each compromise; for a lone scenario, its sensitivity."""
    if result.sensitivity and len(result.scenarios) == 1:
        return sensitivity.csv(result.sensitivity)
    keys = [f"{key} (varied)" if key == "budget" else key for key in result.grid.axes]
    header = ["scenario", *keys, "status", "mix", "budget", "cost", "se", "width"]
    header += ["robust_cost", "robust_se", "robust_efficiency", "error"]
    robust, rows = result.robust, []
    for i, outcome in enumerate(result.scenarios):
        own: list[object] = ["no plan", *[None] * 5]
        if plan := outcome.lean_plan:
            own = [plan.status, Mix.of(plan).kind, plan.budget, plan.cost, plan.se, plan.width]
        shared: list[object] = [None] * 3
        if robust:
            shared = [robust.scores[i].cost, robust.scores[i].se, robust.efficiencies[i]]
        cells = [outcome.name, *outcome.cell.values, *own, *shared, str(outcome.error or "")]
        rows.append((cells, plan))
    extra = [
        (
            [f"({name} plan)", *[None] * len(keys), found.status, Mix.of(found.portfolio).kind]
            + [None] * 8,
            found.portfolio,
        )
        for name, found in compare_tables.compromises(result).items()
    ]
    return plans_csv(header, [*rows, *extra])


def _score_fields(score: Score) -> dict[str, Any]:
    figures = {"se": score.se, "cost": score.cost, "within_budget": score.within_budget}
    return figures | {"feasible": score.feasible, "broken": score.broken}


def _compromise_fields(found: Compromise | None) -> dict[str, Any] | None:
    if found is None:
        return None
    scores = zip(found.scores, found.efficiencies.tolist(), strict=True)
    return {
        "selected": plan_report.selected(found.portfolio),
        "setups": found.portfolio.setups,
        "worst_efficiency": found.worst_efficiency,
        "expected_efficiency": found.expected_efficiency,
        "status": found.status,
        "bound": found.bound,
        "gap": found.gap,
        "given_up": found.given_up,
        "scenarios": [_score_fields(score) | {"efficiency": share} for score, share in scores],
    }


def _verdict(result: Comparison) -> str:
    solved = [outcome.lean_plan for outcome in result.scenarios if outcome.lean_plan]
    if len(result.scenarios) == 1:
        plan = solved[0]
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
    errors = [s.se for s, o in zip(robust.scores, result.scenarios, strict=True) if o.lean_plan]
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


def _warnings(result: Comparison) -> Iterator[Block]:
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


def _differences(result: Comparison) -> Iterator[Block]:
    """What sets the scenarios apart."""
    grid = result.grid
    items = [(base.name, origin) for base, origin in zip(grid.bases, grid.origins, strict=True)]
    for key, values in grid.axes.items():
        ends = f"{count(len(values), 'value')} from {money(min(values))} to {money(max(values))}"
        items.append((key, "; ".join(f"{v:,.15g}" for v in values) if len(values) <= 8 else ends))
    if len(result.scenarios) > 1:
        yield Facts("What differs", items[: compare_tables.MOST_ROWS])
        first = next(outcome for outcome in result.scenarios if outcome.lean_plan)
        yield Text(f"What follows is for '{first.name}'.", "note")
