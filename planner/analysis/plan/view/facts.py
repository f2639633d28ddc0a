"""The facts under a plan's table: its power, value, assumptions and proof."""

import math
from collections.abc import Iterator

from estimators.distributions import NOMINAL_SES
from planner.analysis.plan.result import Checks, PlanData
from planner.analysis.planning.prospect import Prospect
from planner.analysis.planning.words import (
    amount,
    an_effect,
    beyond,
    level,
    mix,
    outcome,
    within,
    worth,
)
from planner.report.document import Block, Facts, Text
from planner.report.numbers import money, number, percent
from planner.solvers.heuristics.interval import nominal_width
from planner.solvers.model.scenario_rules import plain

# Less than this share of the budget is not worth a line.
_LITTLE = 0.01
_FEW_STUDIES = 10
_SHORT_REASON = 100
_SOURCES = {
    "stated": "as you state",
    "learnt": "as your results show",
    "assumed": "as in real data",
}


def facts(plan: PlanData, checks: Checks) -> Facts:
    """List what else a decision needs, a line or two for each."""
    items: list[tuple[str, str]] = []
    if len(plan.prospects) == 1 and math.isfinite(plan.width):
        items += _of_one_question(plan, plan.prospect)
    if plan.by_value:
        items += _of_value(plan, checks)
    elif not plan.target and plan.money_left > _LITTLE * plan.budget:
        unspent = f"{money(plan.money_left)} of {amount(plan.scenario, plan.budget)}."
        is_short = len(checks.money_left) <= _SHORT_REASON
        reason = checks.money_left if is_short else "The details say why."
        items.append(("Unspent", f"{unspent} {reason}".rstrip()))
    if checks.schedule:
        items.append(("Takes", f"{plain(checks.schedule.months)} months"))
    if checks.independent or checks.best_if_independent:
        items.append(("Assumes", _correlation(plan, checks)))
    return Facts("", [*items, ("Proof", proof(plan))])


def _of_one_question(plan: PlanData, prospect: Prospect) -> Iterator[tuple[str, str]]:
    scenario, question = plan.scenario, prospect.question
    if plan.selected and math.isfinite(prospect.width_before):
        source = "With your belief, you" if prospect.belief else "You"
        today = within(scenario, prospect.width_before, question)
        yield "Today", f"{source} know it to within {today}."
    if plan.is_wide:
        factor = plan.width / nominal_width(plan.precision)
        excess = f"{percent(factor - 1)} wider than"
        if factor >= 2:
            excess = f"{number(factor, 2)} times as wide as"
        cause = "the analysis must also learn how noisy the studies are"
        yield "Interval", f"{excess} its standard error implies, because {cause}."
    if not plan.selected or plan.by_value:
        return
    effect = plan.target.effect if plan.target else None
    if prospect.threshold:
        yield "Power", _power_at_margin(plan, prospect, effect or 0.0)
    elif effect is not None:
        yield "Power", f"{percent(plan.power(effect), 1)} at the target{_given_results(prospect)}"
    elif _shows_power_at_once(plan) and (words := _detectable(plan)):
        yield "Power", f"80% to detect {words}"


def _given_results(prospect: Prospect) -> str:
    """Return a caveat if completed studies of the effect make the power a conditional one."""
    programme = prospect.programme
    of_effect = programme.completed & (programme.design.question == 0)
    return ", given the results so far" if of_effect.any() else ""


def detectable(plan: PlanData) -> Iterator[Block]:
    """Yield the effect that the plan can detect, where the first screen has left it out."""
    if len(plan.prospects) > 1 or plan.prospect.threshold or not plan.selected:
        return
    if not _shows_power_at_once(plan) and (words := _detectable(plan)):
        yield Text(f"The plan has 80% power to detect {words}.")


def _shows_power_at_once(plan: PlanData) -> bool:
    """Power takes a simulation, which for a large plan is as slow as the search."""
    has_effect = plan.target is not None and plan.target.effect is not None
    return len(plan.selected) <= _FEW_STUDIES and not (plan.by_value or has_effect)


def _detectable(plan: PlanData) -> str:
    if not 0 < plan.detectable_effect < math.inf:
        return ""
    effect = an_effect(plan.scenario, plan.detectable_effect, plan.prospect.question)
    return effect + _given_results(plan.prospect)


def _power_at_margin(plan: PlanData, prospect: Prospect, effect: float) -> str:
    truth = "there is no effect"
    if effect:
        truth = f"it is {level(plan.scenario, effect, prospect.question)}"
    claim = beyond(plan.scenario, prospect, effect)
    words = f"{percent(prospect.power(effect))} to show that {claim}, if {truth}"
    words += _given_results(prospect)
    if (average := prospect.average_power(effect)) is not None:
        words += f"; {percent(average)} averaged over your belief"
    return words


def _of_value(plan: PlanData, checks: Checks) -> Iterator[tuple[str, str]]:
    assert plan.perfect_value is not None and plan.net_value is not None
    yield "Ceiling", f"Perfect information would be worth {worth(plan.perfect_value)}."
    sentences = []
    if plan.money_left > 0:
        sentences.append(
            f"The plan leaves {money(plan.money_left)} of {money(plan.budget)} unspent."
        )
    if more := checks.more_budget:
        gain = (more.portfolio.net_value or 0.0) - plan.net_value
        if gain > 0:
            sentences.append(
                f"Another {money(more.extra)} would add {worth(gain)} of net value, or "
                f"{number(gain / more.extra, 2)} for each {plan.scenario.currency or 'unit'}."
            )
        elif more.finished:
            sentences.append(f"Another {money(more.extra)} would return nothing.")
    if sentences:
        yield "Budget", " ".join(sentences)


def _correlation(plan: PlanData, checks: Checks) -> str:
    """Say which correlation of biases was used, why, and what independence would change."""
    scenario, other = plan.scenario, checks.best_if_independent or checks.independent
    assert other is not None
    used = f"correlation {plan.bias_correlation:.2g}, {_SOURCES[plan.correlation_source]}"
    if plan.by_value:
        gives = f"a net value of {worth(other.net_value or 0.0)}"
    elif len(plan.prospects) > 1 or math.isinf(other.width):
        gives = outcome(plan, other, "interval")
    else:
        gives = within(scenario, other.width, plan.prospect.question, cell=True)
    if other.selected != plan.selected:
        changed = f"With independent biases, {mix(other) or 'no study'} would give {gives}."
    elif not math.isclose(other.answered_width, plan.answered_width, rel_tol=0.005):
        changed = f"With independent biases, these would give {gives}."
    elif checks.best_if_independent:
        changed = "Independent biases would give about the same."
    else:
        changed = "Whether independent biases would change the plan was not checked."
    return f"Studies of one question share their bias ({used}). {changed}"


def proof(plan: PlanData) -> str:
    """Say how much better any plan could be."""
    if plan.target and not plan.cost:
        return "No plan costs less."
    if plan.target:
        # A design may have more power than the usual formula says, so the proof is of the SE.
        enough = "has that power by the textbook formula"
        if plan.target.power is None:
            enough = "reaches that SE"
        if plan.status == "optimal":
            return f"No cheaper plan {enough}{_tolerance(plan.cost, plan.cost_bound)}."
        return f"No plan below {amount(plan.scenario, plan.cost_bound or 0.0)} {enough}."
    if math.isinf(plan.bound):
        return "None: the search stopped before it had a bound."
    if plan.by_value:
        net_value = plan.net_value or 0.0
        if plan.bound - net_value <= max(plan.settings.gap, 1e-9) * abs(net_value):
            return "No plan that fits has a greater net value."
        return f"No plan that fits has a net value above {worth(plan.bound, upwards=True)}."
    if plan.status == "optimal":
        tolerance = f", to within {percent(plan.settings.gap)}" if plan.gap else ""
        better = "is more precise" if len(plan.prospects) == 1 else "does better over all questions"
        return f"No plan that fits the budget and the rules {better}{tolerance}."
    if plan.is_narrowest:
        return "No plan that fits the budget and the rules has a narrower interval."
    if len(plan.prospects) > 1:
        counted = [prospect for prospect in plan.prospects.values() if prospect.weight]
        if math.isinf(plan.typical_width):
            return "None: some questions get no interval, so plans are hard to compare."
        variance = sum(p.weight * (p.width_after / NOMINAL_SES) ** 2 for p in counted)
        narrower = percent(1 - math.sqrt(min(plan.bound / variance, 1.0)))
        return f"No plan that fits has intervals more than {narrower} narrower on average."
    best = within(plan.scenario, nominal_width(plan.bound), plan.prospect.question)
    if plan.stopped or not plan.most_precise:
        return f"No plan that fits can do better than {best} (gap {percent(plan.gap)})."
    return f"No narrower interval was found, and no plan that fits can do better than {best}."


def _tolerance(cost: float, bound: float | None) -> str:
    return f", to within {percent(1 - bound / cost)}" if bound and bound < cost else ""
