"""A plan as JSON."""

from typing import Any

from planner.analysis.plan.result import Checks, MoreBudget, PlanData, Reasons, Why
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.words import figures
from scenarios.readers.plans import PLAN_FORMAT

Fields = dict[str, Any]


def payload(plan: PlanData) -> Fields:
    """Return the plan's fields, with those of the explanations that it holds."""
    one = len(plan.prospects) == 1
    fields = {
        "format": PLAN_FORMAT,
        "name": plan.scenario.name,
        "status": plan.status,
        "objective": plan.settings.objective,
        "budget": plan.budget,
        **figures(plan),
        "detectable_effect": plan.detectable_effect if one else None,
        "bound": plan.bound,
        "gap": plan.gap,
        "seconds": plan.seconds,
        "stopped": plan.stopped,
        "bias_sd": plan.bias_sds,
        "bias_correlation": plan.bias_correlation,
        "bias_correlation_source": plan.correlation_source,
        "notes": [*plan.scenario.notes, *plan.revisions],
    }
    if plan.claimed_se is not None:
        fields["claimed_se"] = plan.claimed_se
    if plan.most_precise:
        fields["most_precise"] = figures(plan.most_precise)
    if plan.target:
        fields["target"] = vars(plan.target) | {"cost_bound": plan.cost_bound}
    if plan.own:
        fields["against"] = figures(plan.own) | {"broken": plan.own.broken}
    if plan.after:
        fields["after"] = plan.after._asdict()
    if plan.answers:
        fields["why"] = [_why(answer) for answer in plan.answers]
    for name, entry in fields.get("questions", {}).items():
        entry |= _question(plan, name)
    if one:
        fields |= _power(plan, plan.prospect.question)
    if plan.checks:
        fields |= _checks(plan, plan.checks)
    else:
        fields["experiments_only"] = _rival(plan.rival if plan.buys_observational else plan)
    if plan.checks and plan.reasons:
        fields["reasons"] = _reasons(plan.checks, plan.reasons)
    return fields


def _question(plan: PlanData, name: str) -> Fields:
    prospect = plan.prospects[name]
    fields = {
        "width_before": prospect.width_before,
        "width_after": prospect.width_after,
        "perfect_value": prospect.perfect_value,
        **_power(plan, name),
    }
    if checks := plan.checks:
        if name in checks.tipping_points:
            fields["tipping_missed_bias"] = checks.tipping_points[name]
        fields["unanswered"] = checks.unanswered.get(name)
    return fields


def _power(plan: PlanData, name: str) -> Fields:
    """Return the power at the target's effect or, without stakes, that to rule out a margin."""
    prospect = plan.prospects[name]
    effect = plan.target.effect if plan.target else None
    if effect is None and not (plan.has_margins and prospect.threshold):
        return {}
    fields: Fields = {"power": prospect.power(effect or 0.0)}
    if prospect.belief:
        fields["average_power"] = prospect.average_power(effect or 0.0)
    return fields


def _checks(plan: PlanData, checks: Checks) -> Fields:
    fields: Fields = {
        "experiments_only": _rival(checks.experiments_only)
        | {"finished": checks.experiments_proven},
        "tipping_missed_bias": checks.tipping_missed_bias,
        "if_independent": _optional(checks.independent, without=("selected", "setups")),
        "best_if_independent": _optional(checks.best_if_independent),
        "cheaper": _optional(checks.cheaper),
        "months": checks.schedule.months if checks.schedule else 0,
    }
    if checks.reliance:
        fields["reliance"] = checks.reliance._asdict()
    if plan.by_value:
        fields["value_tipping_missed_bias"] = checks.value_tipping_point
    if more := checks.more_budget:
        gain = (more.portfolio.net_value or 0.0) - (plan.net_value or 0.0)
        fields["marginal_return"] = (
            max(gain, 0.0) / more.extra if gain > 0 or more.finished else None
        )
    return fields


def _rival(rival: Portfolio | None) -> Fields:
    return figures(rival) if rival else {"se": None, "cost": None}


def _reasons(checks: Checks, reasons: Reasons) -> Fields:
    published, match = reasons.published, reasons.by_experiments
    return {
        "finished": reasons.finished,
        "contributions": [item._asdict() for item in reasons.breakdown.items],
        "money_left": checks.money_left or None,
        "more_budget": _more_budget(reasons.more_budget),
        "published": published and figures(published) | {"claimed_se": published.claimed_se},
        "by_experiments": match
        and figures(match.portfolio) | {"reached": match.reached, "finished": match.finished},
        "unused_families": [_why(why) for why in reasons.unused_families],
        "limits": [vars(use) | {"lifted": _optional(use.lifted)} for use in reasons.limits],
    }


def _more_budget(more: MoreBudget | None) -> Fields | None:
    return more and figures(more.portfolio) | {"extra": more.extra, "finished": more.finished}


def _why(why: Why) -> Fields:
    return {
        "name": why.name,
        "funded": why.funded,
        "other": _optional(why.other),
        "obstacle": why.obstacle or None,
        "finished": why.finished,
    }


def _optional(portfolio: Portfolio | None, without: tuple[str, ...] = ()) -> Fields | None:
    if portfolio is None:
        return None
    return {key: value for key, value in figures(portfolio).items() if key not in without}
