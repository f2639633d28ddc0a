"""A plan as a report and as JSON."""

from typing import TYPE_CHECKING, Any

from planner.analysis.plan.portfolio import Portfolio
from scenarios.readers.plans import PLAN_FORMAT

if TYPE_CHECKING:
    from planner.analysis.plan.result import Plan
    from planner.report.document import Report


def report(plan: "Plan") -> "Report":
    from planner.analysis.plan.view import reasons as plan_reasons
    from planner.analysis.plan.view import summary as plan_summary
    from planner.analysis.plan.view import tables as plan_tables
    from planner.analysis.plan.view.assumptions import assumptions
    from planner.report.document import Report

    blocks = [
        *plan_summary.verdict(plan),
        *plan_reasons.answers(plan),
        *plan_tables.funding(plan),
        plan_summary.outlook(plan),
        *plan_summary.trade_off(plan),
        *plan_reasons.reasons(plan),
        *plan_tables.schedule(plan),
        *plan_summary.notes(plan),
    ]
    return Report(plan.scenario.name, blocks, assumptions(plan.problem))


def selected(portfolio: Portfolio) -> list[dict[str, Any]]:
    return [
        {"name": name, "count": copies} | ({} if units is None else {"units": units})
        for name, copies, units in portfolio.selected
    ]


def _scored(portfolio: Portfolio) -> dict[str, Any]:
    figures = {"cost": portfolio.cost, "se": portfolio.se, "precision": portfolio.precision}
    names = {"selected": selected(portfolio), "setups": portfolio.setups}
    return figures | {"width": portfolio.width} | names


def payload(plan: "Plan") -> dict[str, Any]:
    rival = plan.experiments_only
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
        "bias_sd": plan.problem.pool.bias_sds,
    }
    if plan.claimed_se is not None:
        fields["claimed_se"] = plan.claimed_se
    if plan.most_precise:
        fields["most_precise"] = _scored(plan.most_precise)
    if target := plan.target:
        fields["target"] = vars(target)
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
