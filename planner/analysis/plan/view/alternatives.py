"""A plan beside its alternatives, in figures."""

import math
from collections.abc import Iterator

from planner.analysis.plan.result import Checks, MatchByExperiments, PlanData, Reasons
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.words import amount, change, differences, worth
from planner.report.document import Block, Column, Table, Text
from planner.report.numbers import money, number


def labelled(plan: PlanData, checks: Checks) -> dict[str, Portfolio]:
    """Return the plan and the alternatives that a reader would weigh against it."""
    plans: dict[str, Portfolio | None] = {"This plan": plan, "Your plan": plan.own}
    if plan.buys_observational and (rival := checks.experiments_only):
        forced = rival.buys_observational
        plans["Experiments, and what is forced" if forced else "Experiments only"] = rival
    plans["Cheaper plan"] = checks.cheaper
    return {label: other for label, other in plans.items() if other}


def beside(plan: PlanData, checks: Checks, reasons: Reasons) -> Iterator[Block]:
    """Yield a table of the alternatives, the published procedure among them."""
    plans = labelled(plan, checks)
    remarks = ["Every plan counts the results so far."] if plan.scenario.results else []
    if (published := reasons.published) and (published.counts != plan.counts).any():
        plans["Published procedure"] = published
        if published.claimed_se < 0.999 * published.se:
            remarks.append(
                f"The published procedure claims an SE of {number(published.claimed_se)} for its "
                "plan, because it takes the mean bias as known and the biases as independent."
            )
    one = len(plan.prospects) == 1
    if one and plan.scenario.scale == "ratio":
        remarks.append("SEs and widths are of the ratio's log.")
    titles = ["Cost", "SE", "95% width"] if one else ["Cost", "Typical 95% width"]
    if plan.value is not None:
        titles += ["Worth", "Net value"]
    rows = [[label, *_figures(other)] for label, other in plans.items()]
    columns = [Column("Plan", False), *map(Column, titles)]
    yield Table("Beside the alternatives", columns, rows, note=" ".join(remarks))
    if reasons.by_experiments:
        yield Text(_by_experiments(plan, reasons.by_experiments))
    if one and (first := plan.most_precise):
        real = f"be {number(first.width)} wide" if first.width < math.inf else "have no limits"
        yield Text(
            f"A plan with an SE of {number(first.se)} also fits, but has too little data to judge "
            f"its own noise by: its real 95% interval would {real}, against "
            f"{number(plan.width)} here. This plan {differences(first, plan)}."
        )


def _figures(other: Portfolio) -> list[str]:
    cells = [money(other.cost)]
    if len(other.prospects) == 1:
        cells += [number(other.se), number(other.width)]
    else:
        cells.append(number(other.answered_width) if other.answered else "")
        if missing := len(other.prospects) - len(other.answered):
            cells[-1] = f"{cells[-1]} ({missing:,} unanswered)".lstrip()
    if other.value is not None and other.net_value is not None:
        cells += [worth(other.value), worth(other.net_value)]
    return cells


def _by_experiments(plan: PlanData, match: MatchByExperiments) -> str:
    other = match.portfolio
    if match.reached:
        extra = change(plan.cost, other.cost, "more", "less")
        cost = f"{amount(plan.scenario, other.cost)} ({extra})"
        if not match.finished:
            return f"The same precision from experiments would cost at most {cost}."
        if plan.is_wide:
            return f"An interval as narrow from experiments would cost at least {cost}."
        return f"The same precision from experiments would cost {cost}."
    if not match.finished:
        return "What the same precision would cost in experiments was not checked in the time."
    if other.precision > 0:
        return f"At any budget, the experiments on offer reach an SE of only {number(other.se)}."
    return "No experiment is on offer to check the observational studies against."
