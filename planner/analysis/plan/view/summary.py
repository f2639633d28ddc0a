"""The sentences of a plan's first screen: what to do, what it gives, and what it rests on."""

import math
from collections.abc import Iterator

from estimators.design import Kind
from planner.analysis.plan.result import Checks, PlanData
from planner.analysis.planning.portfolio import Prospect
from planner.analysis.planning.words import (
    amount,
    level,
    mix,
    outcome,
    shift,
    subject,
    within,
    worth,
)
from planner.report.document import Block, Facts, Text
from planner.report.numbers import count, money, number, percent
from planner.solvers.heuristics.interval import NOMINAL_SES, nominal_width
from planner.solvers.model.scenario_rules import plain

_MOST_NOTES = 3
# Less than this share of the budget is not worth a line.
_LITTLE = 0.01
_SOURCES = {
    "stated": "as you state",
    "learnt": "as your results show",
    "assumed": "as in real data",
}


def advice(plan: PlanData) -> Text:
    """Say what to fund, and what it will tell or earn."""
    scenario = plan.scenario
    if plan.selected:
        words = f"Fund {mix(plan)} for {amount(scenario, plan.cost)}."
    else:
        words = "Fund nothing more." if scenario.results else "Fund nothing."
    if plan.target:
        words = f"To {_aim(plan)}: {words[0].lower()}{words[1:]}"
    offers_others = any(study.kind != "experiment" for study in scenario.studies)
    if plan.selected and offers_others and all(s.kind != "observational" for s in plan.studies):
        words += " Buy no observational studies."
    if plan.by_value:
        words += f" {_earnings(plan)}"
    else:
        words += f" {_knowledge(plan)}"
    return Text(words, "lead")


def _aim(plan: PlanData) -> str:
    scenario, target = plan.scenario, plan.target
    assert target is not None
    each = " for each question" if len(plan.prospects) > 1 else ""
    if target.effect is None:
        return f"reach an SE of {number(target.se)}{each}"
    power = f"{percent(target.power)} power"
    first = next(iter(plan.prospects.values()))
    if not any(prospect.threshold for prospect in plan.prospects.values()):
        what = "a ratio" if scenario.scale == "ratio" else "an effect"
        return f"reach {power} at {what} of {level(scenario, target.effect, first.question)}{each}"
    if each:
        return f"clear each question's threshold with {power}"
    return f"show with {power} that {_beyond(plan, first, target.effect)}"


def _beyond(plan: PlanData, prospect: Prospect, effect: float) -> str:
    """Such as "the hazard ratio is below 1.3"."""
    scenario, question = plan.scenario, prospect.question
    threshold = level(scenario, prospect.threshold, question)
    return f"{subject(scenario, question)} is {prospect.side(effect)} {threshold}"


def _knowledge(plan: PlanData) -> str:
    scenario = plan.scenario
    if len(plan.prospects) > 1:
        widest = max(plan.prospects.values(), key=lambda prospect: prospect.width_after)
        units = {scenario.unit_of(name) for name in plan.prospects}
        if math.isfinite(widest.width_after) and (len(units) == 1 or scenario.scale == "ratio"):
            interval = within(scenario, widest.width_after, widest.question)
            return f"You will then know each effect to within {interval} or better."
        answered = sum(math.isfinite(prospect.width) for prospect in plan.prospects.values())
        return f"The evidence will then answer {answered:,} of {len(plan.prospects):,} questions."
    question = plan.prospect.question
    if math.isinf(plan.width):
        return "Its 95% interval will have no limits: too few studies show how the biases vary."
    verb = "You will then know" if plan.selected else "You already know"
    interval = within(scenario, plan.width, question)
    return f"{verb} {subject(scenario, question)} to within {interval}, with 95% confidence."


def _earnings(plan: PlanData) -> str:
    assert plan.value is not None and plan.net_value is not None
    if not plan.selected:
        found = "that fits" if plan.status == "optimal" else "that was found"
        return f"No study {found} is worth its cost, so decide on what you know."
    beside = f"{worth(abs(plan.net_value))} {'more' if plan.net_value >= 0 else 'less'}"
    value = f"{worth(plan.value)} {plan.scenario.currency}".strip()
    return f"Better decisions should earn {value}, which is {beside} than they cost."


def cautions(plan: PlanData, checks: Checks) -> Iterator[Block]:
    """Yield what a reader must know before acting on the advice."""
    if plan.stopped:
        reason = "was interrupted" if plan.stopped == "interrupted" else "reached its time limit"
        yield Text(f"The search {reason}. This is the best plan so far.", "warning")
    if plan.claimed_se is not None:
        yield Text(
            "This is the published procedure's plan. Taking the mean bias as known, it claims an "
            f"SE of {number(plan.claimed_se)}. Its true SE is {number(plan.se)}.",
            "warning",
        )
    if plan.after:
        yield Text(plan.after.text)
    if plan.revisions:
        yield Text(" ".join(plan.revisions[:_MOST_NOTES]), "note")
    sentences = []
    if cheaper := checks.cheaper:
        gives = outcome(plan, cheaper, "interval")
        sentences.append(f"{amount(plan.scenario, cheaper.cost)} buys nearly as much: {gives}.")
    sentences += _missed_bias(plan, checks)
    if sentences:
        yield Text(" ".join(sentences), "warning" if cheaper else "plain")


def _missed_bias(plan: PlanData, checks: Checks) -> Iterator[str]:
    """Say how large a bias that the controls miss would undo the plan."""
    scenario, rival, points = plan.scenario, checks.experiments_only, checks.tipping_points
    if not points:
        return
    missed = "the controls miss" if _has_controls(plan) else "past comparisons miss"
    best = "Experiments alone" if checks.experiments_proven else "The best experiments found"
    tipping = checks.tipping_missed_bias
    question = next(name for name, point in points.items() if point == tipping)
    where = f" for '{question}'" if len(plan.prospects) > 1 else ""
    if rival and plan.by_value:
        tipping, where = checks.value_tipping_point, ""
        yield f"{best} would give a net value of {worth(rival.net_value or 0.0)}."
    elif rival and math.isfinite(width := rival.prospects[question].width):
        yield f"{best} would give {within(scenario, width, question)}{where}."
    else:
        found = "can" if checks.experiments_proven else "were found that can"
        yield f"No experiments {found} answer alone{where} within the budget and the rules."
        yield f"A bias that {missed} passes into the answer."
        return
    if tipping == 0:
        better = "better" if plan.by_value else "more accurate"
        yield f"Even with no hidden bias, this plan is no {better}{where}."
    elif tipping < math.inf:
        bias = shift(scenario, tipping, question)
        yield f"A bias of {bias} that {missed} would undo this plan's lead{where and ' there'}."


def _has_controls(plan: PlanData) -> bool:
    return bool((plan.design.kind == Kind.CALIBRATION).any())


def facts(plan: PlanData, checks: Checks) -> Facts:
    """List what else a decision needs, a line or two for each."""
    items: list[tuple[str, str]] = []
    if len(plan.prospects) == 1 and math.isfinite(plan.width):
        items += _of_one_question(plan, plan.prospect)
    if plan.by_value:
        items += _of_value(plan, checks)
    elif not plan.target and plan.money_left > _LITTLE * plan.budget:
        items.append(
            ("Unspent", f"{money(plan.money_left)} of {amount(plan.scenario, plan.budget)}")
        )
    if checks.schedule:
        items.append(("Takes", f"{plain(checks.schedule.months)} months"))
    if checks.independent or checks.best_if_independent:
        items.append(("Assumes", _correlation(plan, checks)))
    return Facts("", [*items, ("Proof", proof(plan))])


def _of_one_question(plan: PlanData, prospect: Prospect) -> Iterator[tuple[str, str]]:
    scenario, question = plan.scenario, prospect.question
    if plan.selected and math.isfinite(prospect.width_before):
        yield "Today", f"You know it to within {within(scenario, prospect.width_before, question)}."
    if plan.is_wide:
        excess = percent(plan.width / nominal_width(plan.precision) - 1)
        cause = "the analysis must also learn how noisy the studies are"
        yield "Interval", f"{excess} wider than its standard error implies, as {cause}."
    if not plan.selected or plan.by_value:
        return
    effect = plan.target.effect if plan.target else None
    if prospect.threshold:
        yield "Power", _power_at_margin(plan, prospect, effect or 0.0)
    elif effect is not None:
        yield "Power", f"{percent(plan.power(effect), 1)} at the target"


def detectable(plan: PlanData) -> Iterator[Block]:
    """Yield the effect that the plan can detect. It takes a simulation, so it is a detail."""
    if len(plan.prospects) > 1 or plan.prospect.threshold or not plan.selected:
        return
    if 0 < plan.detectable_effect < math.inf:
        what = "a ratio" if plan.scenario.scale == "ratio" else "an effect"
        size = level(plan.scenario, plan.detectable_effect, plan.prospect.question)
        yield Text(f"The plan has 80% power to detect {what} of {size}.")


def _power_at_margin(plan: PlanData, prospect: Prospect, effect: float) -> str:
    truth = (
        f"it is {level(plan.scenario, effect, prospect.question)}"
        if effect
        else "there is no effect"
    )
    words = f"{percent(prospect.power(effect))} to show that {_beyond(plan, prospect, effect)}"
    words += f", if {truth}"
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
    elif not math.isclose(other.typical_width, plan.typical_width, rel_tol=0.005):
        changed = f"With independent biases, these would give {gives}."
    elif checks.best_if_independent:
        changed = "Independent biases would change little here."
    else:
        changed = "Whether independent biases would change the plan was not checked."
    return f"Studies of one question share their bias ({used}). {changed}"


def proof(plan: PlanData) -> str:
    """Say how much better any plan could be."""
    if plan.target:
        # A design may have more power than the usual formula says, so the proof is of the SE.
        formula = "has the SE that the usual formula asks for"
        if plan.status == "optimal":
            enough = formula if plan.target.power else "reaches the target"
            return f"No cheaper plan {enough}{_tolerance(plan.cost, plan.cost_bound)}."
        enough = formula if plan.target.power else "reaches that SE"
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
        variance = sum(p.weight * (p.width_after / NOMINAL_SES) ** 2 for p in counted)
        narrower = percent(1 - math.sqrt(min(plan.bound / variance, 1.0)))
        return f"No plan that fits has intervals more than {narrower} narrower on average."
    best = within(plan.scenario, nominal_width(plan.bound), plan.prospect.question)
    if plan.stopped or not plan.most_precise:
        return f"No plan that fits can do better than {best} (gap {percent(plan.gap)})."
    return f"No narrower interval was found, and no plan that fits can do better than {best}."


def _tolerance(cost: float, bound: float | None) -> str:
    return f", to within {percent(1 - bound / cost)}" if bound and bound < cost else ""


def notes(plan: PlanData) -> Iterator[Block]:
    """Yield what was left out of the inputs: columns that were not read, and rows."""
    found = list(plan.scenario.notes)
    if len(found) > _MOST_NOTES:
        found[_MOST_NOTES:] = [
            f"And {count(len(found) - _MOST_NOTES, 'more note')} in the details."
        ]
    if found:
        yield Text("\n".join(found), "note")
