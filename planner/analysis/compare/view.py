"""A comparison as a report, as JSON and as rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from estimators.errors import option
from planner.analysis.compare import figures as compare_figures
from planner.analysis.compare import tables as compare_tables
from planner.analysis.compare.result import (
    MOST_SIDE_BY_SIDE,
    ComparisonData,
    Compromise,
    ScenarioPlan,
    Score,
)
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.words import amount, mix, selected
from planner.analysis.result import Row
from planner.analysis.sensitivity import view as sensitivity
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import caveats, mix_fields, notes, trades, with_studies
from planner.report.document import Block, Facts, Report, Text
from planner.report.numbers import count, money, percent

MOST_FAILURES = 3


def report(result: ComparisonData) -> Report:
    several, found = len(result.scenarios) > 1, result.sensitivity
    first = next(each for each in result.scenarios if each.summary)
    blocks: list[Block] = [
        Text(_verdict(result), "lead"),
        *caveats(result.solved, result.interrupted),
        *_warnings(result),
        *compare_tables.first_tables(result),
    ]
    details = [*compare_tables.detailed_tables(result), *trades(result.solved)]
    if several:
        blocks += compare_figures.figures(result)
        details += compare_figures.spending_bars(result)
    if found:
        if several:
            blocks.append(Text(f"For '{first.cell.label}': {sensitivity.summary(found)}"))
        blocks += sensitivity.blocks(found)
        details += sensitivity.details(found)
    if not several and not found:
        blocks, details = blocks + details, []
    blocks += notes(result.grid.bases)
    title = first.name
    if several:
        title = f"{result.grid.bases[0].name} ({count(len(result.scenarios), 'scenario')})"
    return Report(title, blocks, [*_differences(result), *assumptions(result.first)], details)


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
        "unreached": result.unreached,
        "interrupted": result.interrupted,
    }


def rows(result: ComparisonData) -> list[Row]:
    """Return a row for each scenario and each compromise; for a lone scenario, its sensitivity."""
    if result.sensitivity and len(result.scenarios) == 1:
        return sensitivity.rows(result.sensitivity)
    keys = [f"{key} (varied)" if key == "budget" else key for key in result.grid.axes]
    header = ["scenario", *keys, "status", "mix", "budget", "cost", "se", "width"]
    header += ["robust_cost", "robust_se", "robust_efficiency"]
    in_money = result.gauge.in_money
    if in_money:
        header[-1:] = ["net_value", "robust_net_value", "robust_regret"]
    header.append("error")
    table = []
    for index, outcome in enumerate(result.scenarios):
        row: Row = dict.fromkeys(header)
        row.update(scenario=outcome.name, status="no plan", error=str(outcome.error or ""))
        row.update(zip(keys, outcome.cell.values, strict=True))
        if plan := outcome.summary:
            row.update(status=plan.status, mix=plan.mix.kind, budget=plan.budget)
            row.update(cost=plan.cost, se=plan.se, width=plan.width)
            if in_money:
                row.update(net_value=plan.net_value)
        if robust := result.robust:
            row.update(robust_cost=robust.scores[index].cost, robust_se=robust.scores[index].se)
            if in_money:
                row.update(robust_net_value=robust.scores[index].net_value)
                row.update(robust_regret=float(robust.regrets[index]))
            else:
                row.update(robust_efficiency=float(robust.efficiencies[index]))
        table.append((row, plan))
    for name, found in result.compromises.items():
        plan = found.summary
        row = dict.fromkeys(header)
        row.update(scenario=f"({name} plan)", status=found.status, mix=plan.mix.kind)
        table.append((row, plan))
    return with_studies(table)


def _plan_fields(outcome: ScenarioPlan) -> dict[str, Any] | None:
    fields = outcome.attempt.fields
    if fields is None and (plan := outcome.plan):
        fields = plan.to_dict()
    return fields and fields | {"name": outcome.name}


def _score_fields(score: Score) -> dict[str, Any]:
    figures = {"se": score.se, "cost": score.cost, "within_budget": score.within_budget}
    if score.net_value is not None:
        figures["net_value"] = score.net_value
    return figures | {"feasible": score.feasible, "broken": score.broken}


def _compromise_fields(found: Compromise | None) -> dict[str, Any] | None:
    if found is None:
        return None
    scenarios = [
        _score_fields(score) | {"efficiency": efficiency, "regret": regret}
        for score, efficiency, regret in zip(
            found.scores, found.efficiencies.tolist(), found.regrets.tolist(), strict=True
        )
    ]
    return {
        "selected": selected(found.portfolio),
        "setups": found.portfolio.setups,
        "worst_efficiency": found.worst_efficiency,
        "expected_efficiency": found.expected_efficiency,
        "worst_regret": found.worst_regret,
        "expected_regret": found.expected_regret,
        "status": found.status,
        "stopped": found.stopped,
        "bound": found.bound,
        "gap": found.gap,
        "given_up": found.given_up,
        "scenarios": scenarios,
    }


def _verdict(result: ComparisonData) -> str:
    gauge = result.gauge
    if len(result.scenarios) == 1:
        words = f"{_advice(result.first, 'for')} Then {_range(gauge, result.solved)}."
        return f"{words} {sensitivity.summary(result.sensitivity)}" if result.sensitivity else words
    if (robust := result.robust) is None:
        words = f"With each scenario's own plan, {_range(gauge, result.solved)}."
        return f"There is no robust plan: {result.obstacle} {words}" if result.obstacle else words
    advice = _advice(robust.portfolio, "for at most")
    if len(result.scenarios) <= MOST_SIDE_BY_SIDE:
        advice += f" Then {_range(gauge, list(robust.shown.values()))}."
    which = "every scenario"
    if len(result.solved) < len(result.scenarios):
        which += " that has a plan"
    if all(plan.selected == robust.selected for plan in result.solved):
        return f"{advice} This one plan is the best in {which}."
    worst = result.scenarios[robust.worst_case].cell.label
    # Rounded to the safe side, since the sentence is a guarantee.
    if robust.worst_regret is not None:
        regret = gauge.words(math.ceil(max(robust.worst_regret, 0.0) - 1e-6))
        promise = f"gives up at most {regret} beside each one's own plan"
    else:
        share = min(robust.worst_efficiency or 0.0, 1.0)
        kept = percent(int(share * 1000 + 1e-6) / 1000, 1)
        promise = f"keeps at least {kept} of the precision of each one's own plan"
    return f"{advice} This robust plan fits {which}, and {promise}. Its worst case is '{worst}'."


def _advice(portfolio: Portfolio, price: str) -> str:
    if not portfolio.selected:
        return "Fund nothing more."
    return f"Fund {mix(portfolio)}, {price} {amount(portfolio.scenario, portfolio.cost)}."


def _range(gauge: Gauge, plans: Sequence[Summary]) -> str:
    figures = [gauge.read(plan) for plan in plans]
    least, most = min(figures), max(figures)
    if gauge.cell(least) == gauge.cell(most):
        return gauge.claim(gauge.words(most))
    return gauge.claim(f"{gauge.words(least, unit=False)} to {gauge.words(most)}")


def _warnings(result: ComparisonData) -> Iterator[Block]:
    remedy = f"Raise {option('time_limit')}."
    if result.unreached and not result.interrupted:
        left = count(result.unreached, "scenario")
        yield Text(f"The time ran out with {left} left. {remedy}", "warning")
    failed = [each for each in result.scenarios if each.error]
    for each in failed[:MOST_FAILURES]:
        yield Text(f"No plan for '{each.cell.label}': {each.error}", "warning")
    if more := len(failed[MOST_FAILURES:]):
        yield Text(f"{more:,} more have no plan. --output FILE.csv gives each reason.", "warning")
    for name, found in result.compromises.items():
        if found.stopped and not result.interrupted:
            yield Text(f"The time ran out before the {name} plan was proven. {remedy}", "warning")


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
