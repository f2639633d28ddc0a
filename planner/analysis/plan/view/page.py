"""A plan as a report and as JSON."""

from typing import Any

from planner.analysis.plan.result import PlanData
from planner.analysis.plan.view import reasons, summary, tables
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.portfolio import Portfolio
from planner.report.document import Report
from scenarios.readers.plans import PLAN_FORMAT


def report(plan: PlanData) -> Report:
    assert plan.checks and plan.reasons
    blocks = [
        *summary.verdict(plan),
        *reasons.answers(plan),
        *tables.funding(plan, plan.reasons.breakdown),
        summary.outlook(plan),
        *summary.trade_off(plan, plan.checks, plan.reasons),
        *reasons.reasons(plan, plan.reasons),
        *tables.schedule(plan, plan.checks.schedule),
        *summary.notes(plan, plan.reasons),
    ]
    return Report(plan.scenario.name, blocks, assumptions(plan))


def selected(portfolio: Portfolio) -> list[dict[str, Any]]:
    return [
        {"name": name, "count": copies} | ({} if units is None else {"units": units})
        for name, copies, units in portfolio.selected
    ]


def _scored(portfolio: Portfolio) -> dict[str, Any]:
    figures = {"cost": portfolio.cost, "se": portfolio.se, "precision": portfolio.precision}
    names = {"selected": selected(portfolio), "setups": portfolio.setups}
    return figures | {"width": portfolio.width} | names


def payload(plan: PlanData) -> dict[str, Any]:
    rival = plan.checks.experiments_only if plan.checks else None
    fields = {
        "format": PLAN_FORMAT,
        "name": plan.scenario.name,
        "status": plan.status,
        "budget": plan.budget,
        **_scored(plan),
        "detectable_effect": plan.detectable_effect,
        "bound": max(plan.bound, plan.precision),
        "gap": plan.gap,
        "seconds": plan.seconds,
        "stopped": plan.stopped,
        "experiments_only": {"se": rival and rival.se, "cost": rival and rival.cost},
        "bias_sd": plan.bias_sds,
    }
    if plan.claimed_se is not None:
        fields["claimed_se"] = plan.claimed_se
    if plan.most_precise:
        fields["most_precise"] = _scored(plan.most_precise)
    if target := plan.target:
        fields["target"] = vars(target) | {"cost_bound": plan.cost_bound}
        if target.effect is not None:
            fields["power"] = plan.power(target.effect)
    if plan.own:
        fields["against"] = _scored(plan.own) | {"broken": plan.own.broken}
    if plan.answers:
        fields["why"] = [
            {
                "name": answer.name,
                "funded": answer.funded,
                "other": answer.other and _scored(answer.other),
                "obstacle": answer.obstacle or None,
            }
            for answer in plan.answers
        ]
    return fields
