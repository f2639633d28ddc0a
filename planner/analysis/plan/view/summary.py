"""The sentences of a plan's first screen: what to do, what it gives, and what it rests on."""

import math
from collections.abc import Iterator

from estimators.design import Kind
from planner.analysis.plan.result import Checks, PlanData, Reliance
from planner.analysis.planning.words import (
    amount,
    an_effect,
    beyond,
    mix,
    outcome,
    shift,
    subject,
    within,
    worth,
)
from planner.report.document import Block, Text
from planner.report.numbers import count, number, percent

_MOST_NOTES = 3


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
        return f"reach {power} at {an_effect(scenario, target.effect, first.question)}{each}"
    if each:
        return f"clear each question's threshold with {power}"
    return f"show with {power} that {beyond(scenario, first, target.effect)}"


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
        more = plan.checks.more_budget if plan.checks else None
        if more and more.portfolio.beats(plan, "value"):
            return f"No study {found} is worth its cost, but a larger budget would pay."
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
    effect = (plan.target.effect if plan.target else None) or 0.0
    if len(plan.prospects) == 1 and not plan.by_value and plan.prospect.is_shown(effect):
        claim = beyond(plan.scenario, plan.prospect, effect)
        yield Text(f"The results so far already show that {claim}.")
    if plan.after:
        yield Text(plan.after.text)
    if plan.revisions:
        yield Text(" ".join(plan.revisions[:_MOST_NOTES]), "note")
    sentences = []
    if cheaper := checks.cheaper:
        gives = outcome(plan, cheaper, "interval")
        sentences.append(f"{amount(plan.scenario, cheaper.cost)} buys nearly as much: {gives}.")
    sentences += _missed_bias(plan, checks)
    if reliance := checks.reliance:
        sentences += _reliance(plan, reliance)
    if sentences:
        yield Text(" ".join(sentences), "warning" if cheaper else "plain")


def _missed_bias(plan: PlanData, checks: Checks) -> Iterator[str]:
    """Say how large a bias that the controls miss would undo the plan."""
    scenario, rival, points = plan.scenario, checks.experiments_only, checks.tipping_points
    if not points:
        return
    missed = "the controls miss" if _has_controls(plan) else "past comparisons miss"
    best = "Experiments alone" if checks.experiments_proven else "The best experiments found"
    if plan.target:
        best = f"For the same money, {best.lower()}"
    tipping = checks.tipping_missed_bias
    question = next(name for name, point in points.items() if point == tipping)
    where = f" for '{question}'" if len(plan.prospects) > 1 else ""
    if rival and plan.by_value:
        tipping, where = checks.value_tipping_point, ""
        yield f"{best} would give a net value of {worth(rival.net_value or 0.0)}."
    elif rival and math.isfinite(width := rival.prospects[question].width):
        own = within(scenario, plan.prospects[question].width, question)
        beside = f", against {own} here" if where else ""
        yield f"{best} would give {within(scenario, width, question)}{where}{beside}."
    else:
        if rival:
            yield f"{best} would give no answer{where}."
        elif checks.experiments_proven:
            yield "No plan of experiments alone meets the budget and the rules."
        yield f"A bias that {missed} would shift the answer unnoticed."
        return
    if tipping == 0:
        claim = "is no better" if plan.by_value else "comes no closer to the truth on average"
        yield f"Even with no hidden bias, this plan {claim}{where}."
    elif tipping < math.inf:
        bias = shift(scenario, tipping, question)
        lead = "lead there" if where else "lead"
        yield f"A bias of {bias} that {missed} would undo this plan's {lead}."


def _reliance(plan: PlanData, reliance: Reliance) -> Iterator[str]:
    scenario, question = plan.scenario, plan.prospect.question
    yield "This rests on completed observational studies."
    if math.isinf(reliance.experiments_width):
        yield "A bias that was missed there would shift the answer unnoticed."
        return
    yield f"The experiments alone give {within(scenario, reliance.experiments_width, question)}."
    if 0 < reliance.tipping_point < math.inf:
        bias = shift(scenario, reliance.tipping_point, question)
        yield f"A missed bias of {bias} would undo what the others add."


def _has_controls(plan: PlanData) -> bool:
    return bool((plan.design.kind == Kind.CALIBRATION).any())


def notes(plan: PlanData) -> Iterator[Block]:
    """Yield what was left out of the inputs: columns that were not read, and rows."""
    found = list(plan.scenario.notes)
    if len(found) > _MOST_NOTES:
        found[_MOST_NOTES:] = [
            f"And {count(len(found) - _MOST_NOTES, 'more note')} in the details."
        ]
    if found:
        yield Text("\n".join(found), "note")
