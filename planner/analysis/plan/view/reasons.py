"""The parts of a plan's report that answer a committee's questions."""

import math
from collections.abc import Iterator

from planner.analysis.plan.result import (
    LimitUse,
    PlanData,
    Reasons,
    Why,
)
from planner.analysis.planning.words import amount, change, differences, outcome
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import money, number, percent
from planner.solvers.model.scenario_rules import plain


def answers(plan: PlanData) -> Iterator[Block]:
    for answer in plan.answers:
        question = f"Why '{answer.name}'?" if answer.funded else f"Why not '{answer.name}'?"
        if answer.other is None:
            lead = "It cannot be dropped" if answer.funded else "It cannot be bought"
            yield Text(f"{question} {lead}: {answer.obstacle}", "lead")
            continue
        way, other = "without" if answer.funded else "with", answer.other
        if plan.target:
            extra = change(plan.cost, other.cost, "more", "less")
            cost = f"{amount(plan.scenario, other.cost)} ({extra})"
            yield Text(f"{question} To reach the target {way} it costs {cost}.", "lead")
        else:
            yield Text(f"{question} The best plan {way} it has {outcome(plan, other)}.", "lead")
        yield Text(f"{_clashes(answer)}That plan {differences(plan, other)}.")
        if family := answer.idle_family:
            yield Text(
                f"There it adds nothing: family '{family.name}' counts only with both a study and "
                f"a control. {_unused(plan, family)}"
            )


def reasons(plan: PlanData, found: Reasons) -> Iterator[Block]:
    scenario, items = plan.scenario, []
    if found.money_left:
        items.append(("Money left", found.money_left))
    if richer := found.more_budget:
        extra = amount(scenario, richer.budget - plan.budget)
        gain = "nothing better"
        if richer.se < plan.se or richer.width < plan.width:
            gain = f"{outcome(plan, richer)}. It {differences(plan, richer)}"
        more = percent(richer.budget / plan.budget - 1)
        items.append((f"{more} more budget", f"Another {extra} buys {gain}."))
    items += [(f"Not '{why.name}'", _unused(plan, why)) for why in found.unused_families]
    if items:
        yield Facts("Reasons", items)
    if uses := found.limits:
        columns = [
            Column("Limit", False),
            *map(Column, ("Used", "Min", "Max")),
            Column("Binds?", False),
        ]
        rows = [
            [
                use.name,
                plain(use.used),
                plain(use.least) if use.least else "",
                plain(use.most) if use.most < math.inf else "",
                _binding(plan, use),
            ]
            for use in uses
        ]
        yield Table("Limits", columns, rows)


def _unused(plan: PlanData, why: Why) -> str:
    if why.other is None and not why.finished:
        return "Not checked: the time ran out."
    if why.other is None:
        return why.obstacle[0].upper() + why.obstacle[1:]
    best = "For the same money, the best" if plan.target else "The best"
    return f"{_clashes(why)}{best} plan that uses it has {outcome(plan, why.other)}."


def _clashes(why: Why) -> str:
    return f"It cannot simply be added, as {' and '.join(why.clashes[:2])}. " * bool(why.clashes)


def _binding(plan: PlanData, use: LimitUse) -> str:
    if (lifted := use.lifted) is None:
        return "not checked" if use.binds is None else "no"
    gain = f"cost {money(lifted.cost)}" if plan.target else f"SE {number(lifted.se)}"
    return f"yes: {gain} without it"
