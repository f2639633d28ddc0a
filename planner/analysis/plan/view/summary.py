"""The parts of a plan's report that say what to do, what it delivers, and the alternatives."""

import math
from collections.abc import Iterator

from planner.analysis.plan.result import (
    Checks,
    PlanData,
    Reasons,
)
from planner.analysis.planning.portfolio import Portfolio, standard_error
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.words import amount, change, differences, effect_size, mix, outcome
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import money, number, percent
from planner.solvers.heuristics.interval import NOMINAL_SES, nominal_width


def verdict(plan: PlanData) -> Iterator[Block]:
    scenario = plan.scenario
    if plan.selected:
        advice = f"Fund {mix(plan)} for {amount(scenario, plan.cost)}."
    else:
        advice = "Fund nothing more."
    if target := plan.target:
        goal = f"an SE of {number(target.se)}"
        if target.effect is not None:
            size = effect_size(scenario, target.effect)
            goal = f"{percent(target.power)} power at an effect of {size}"
        advice = f"To reach {goal}: {advice[0].lower()}{advice[1:]}"
    offers_others = any(study.kind != "experiment" for study in scenario.studies)
    if plan.selected and offers_others and "observational stud" not in mix(plan):
        advice += " Buy no observational studies."
    logs = " on the log scale" if scenario.scale == "ratio" else ""
    advice += f" The effect's SE will be {number(plan.se)}{logs}."
    if plan.is_wide:
        advice += (
            " Since the spreads must be learnt, its interval will be as wide as that of an SE of "
            f"{number(plan.width / NOMINAL_SES)}."
        )
    yield Text(advice, "lead")
    if plan.stopped:
        reason = "was interrupted" if plan.stopped == "interrupted" else "reached its time limit"
        yield Text(f"The search {reason}. This is the best plan so far.", "warning")
    if plan.claimed_se is not None:
        yield Text(
            f"This is the published procedure's plan. Taking the mean bias as known, it claims an "
            f"SE of {number(plan.claimed_se)}. Its true SE is {number(plan.se)}.",
            "warning",
        )
    if first := plan.most_precise:
        real = f"be {number(first.width)} wide" if first.width < math.inf else "have no limits"
        yield Text(
            f"A plan with an SE of {number(first.se)} also fits, but has too little from which to "
            f"learn the spread of the bias: its real 95% interval would {real}, against "
            f"{number(plan.width)} here. This plan {differences(first, plan)}."
        )
    if own := plan.own:
        figures = f"{amount(scenario, own.cost)} and has {outcome(plan, own)}"
        yield Text(f"Your plan costs {figures}.", "lead")
        if own.broken:
            yield Text(f"Your plan breaks these rules: {'; '.join(own.broken[:20])}.", "warning")


def outlook(plan: PlanData) -> Facts:
    scenario = plan.scenario
    width, excess = number(plan.width), plan.width / nominal_width(plan.precision) - 1
    if math.isinf(plan.width):
        width = "no limits: too few studies to learn the spread of the bias"
    elif excess > 0.02:
        width += f" ({percent(excess)} more than at known spreads)"
    items = [
        ("Standard error", number(plan.se)),
        ("Width of the 95% interval", width),
        ("Effect seen with 80% power", effect_size(scenario, plan.detectable_effect)),
    ]
    if plan.target and plan.target.effect is not None:
        items.append(("Power at the target", percent(plan.power(plan.target.effect), 1)))
    if not plan.target:
        items.append(("Money left", f"{money(plan.money_left)} of {amount(scenario, plan.budget)}"))
    return Facts("What it delivers", [*items, ("Proof", _proof(plan))])


def _proof(plan: PlanData) -> str:
    if plan.target:
        if plan.status == "optimal":
            within = f", to within {percent(plan.settings.gap)}" * (plan.cost_bound != plan.cost)
            return f"optimal: no cheaper plan reaches the target{within}"
        least = amount(plan.scenario, plan.cost_bound or 0.0)
        return f"no plan below {least} reaches the target, even at known spreads"
    if plan.gap == 0:
        return "optimal: no plan that fits is more precise (gap 0%)"
    best = f"no plan that fits has an SE below {number(standard_error(plan.bound), 4)}"
    return f"{'optimal: ' * (plan.status == 'optimal')}{best} (gap {percent(plan.gap)})"


def trade_off(plan: PlanData, checks: Checks, reasons: Reasons) -> Iterator[Block]:
    rival, published = checks.experiments_only, reasons.published
    others: list[tuple[str, Portfolio | None]] = [("This plan", plan), ("Your plan", plan.own)]
    if plan.buys_observational:
        forced = rival is not None and rival.buys_observational
        others.append(("Experiments, and what is forced" if forced else "Experiments only", rival))
    remarks = ["Every plan counts the results so far."] * bool(plan.scenario.results)
    if published and plan.claimed_se is None and (published.counts != plan.counts).any():
        others.append(("Published procedure", published))
        if published.claimed_se < 0.999 * published.se:
            remarks.append(
                f"The published procedure claims an SE of {number(published.claimed_se)} for its "
                "plan, because it takes the mean bias as known."
            )
    shown = [(label, other) for label, other in others if other]
    if len(shown) > 1:
        columns = [Column("Plan", False), *map(Column, ("Cost", "SE", "95% width"))]
        rows = [[label, money(p.cost), number(p.se), number(p.width)] for label, p in shown]
        yield Table("Beside the alternatives", columns, rows, note=" ".join(remarks))
    if plan.buys_observational:
        yield Text(" ".join(_against_experiments(plan, rival, reasons)))


def _against_experiments(
    plan: PlanData, rival: Portfolio | None, reasons: Reasons
) -> Iterator[str]:
    if rival is None:
        budget = amount(plan.scenario, plan.budget)
        yield f"No plan of experiments alone meets the rules for {budget}."
    match reasons.by_experiments and (
        reasons.by_experiments.portfolio,
        reasons.by_experiments.reached,
    ):
        case (same, True):
            extra = change(plan.cost, same.cost, "more", "less")
            cost = f"{amount(plan.scenario, same.cost)} ({extra})"
            if plan.is_wide:
                yield f"An interval as narrow from experiments would cost at least {cost}."
            else:
                yield f"The same precision from experiments would cost {cost}."
        case (best, False) if best.precision > 0:
            yield f"At any budget, the experiments on offer reach an SE of only {number(best.se)}."
        case (_, False):
            yield "No experiment is on offer to check the observational studies against."
    if rival is None or rival.precision <= 0:
        return
    mismatch = reasons.break_even_mismatch
    if mismatch == math.inf:
        yield "This plan is no worse than experiments only, whatever bias the controls miss."
    elif mismatch is not None:
        used = set(plan.design.family.tolist()) - {-1}
        assumed = [plan.design.families[family].mismatch_sd for family in used]
        ends = dict.fromkeys(f"{value:g}" for value in (min(assumed), max(assumed)))
        yield (
            "This plan stops beating experiments only if the bias that controls miss (mismatch_sd) "
            f"is above {number(mismatch)}. The scenario assumes {' to '.join(ends)}."
        )


def notes(plan: PlanData, reasons: Reasons) -> Iterator[Block]:
    scenario = plan.scenario
    for name, spread in plan.bias_sds.items():
        if scenario.all_families[name].bias_sd is None and spread:
            yield Text(
                f"Family '{name}': bias_sd {number(spread)} is learnt from the results.", "note"
            )
    if idle := [f"'{name}'" for name in reasons.unused_setups]:
        yield Text(
            f"Nothing requires these set-ups, so no plan pays for them: {listed(idle)}.", "note"
        )
    for note in scenario.notes[:10]:
        yield Text(note, "note")
