"""The parts of a plan's report that answer a committee's questions."""

import math
from collections.abc import Iterator

from planner.analysis import obstacles
from planner.analysis.plans import Plan
from planner.analysis.portfolio import Portfolio
from planner.analysis.reasons import MORE_BUDGET, Why, limit_uses, more_budget, unused_families
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import number, percent
from planner.report.plan_words import amount, change, differences
from planner.solvers.rulings import plain


def answers(plan: Plan) -> Iterator[Block]:
    for answer in plan.answers:
        question = f"Why '{answer.name}'?" if answer.funded else f"Why not '{answer.name}'?"
        if answer.other is None:
            lead = "It cannot be dropped" if answer.funded else "It cannot be bought"
            yield Text(f"{question} {lead}: {answer.obstacle}", "lead")
            continue
        yield Text(
            f"{question} The best plan {'without' if answer.funded else 'with'} it has "
            f"{_outcome(plan, answer.other)}.",
            "lead",
        )
        cause = "" if answer.funded else _clashes(plan, answer.other)
        yield Text(f"{cause}That plan {differences(plan, answer.other)}.")


def _outcome(plan: Plan, other: Portfolio) -> str:
    """Another plan's SE, and its interval too where that tells another story."""
    words = f"an SE of {number(other.se)} ({change(plan.se, other.se)})"
    if other.se < plan.se and plan.width < other.width:
        return f"{words}, but a real interval that is {change(plan.width, other.width, 'wider')}"
    return words


def reasons(plan: Plan) -> Iterator[Block]:
    if plan.claimed_se is not None:
        return
    scenario, items = plan.scenario, []
    if plan.money_left > 0:
        items.append(("Money left", obstacles.why_money_is_left(plan)))
    if plan.budget > 0 and not plan.target:
        richer = more_budget(plan)
        extra = amount(scenario, richer.budget - plan.budget)
        gain = "nothing better"
        if richer.se < plan.se or richer.width < plan.width:
            gain = f"{_outcome(plan, richer)}. It {differences(plan, richer)}"
        items.append((f"{percent(MORE_BUDGET)} more budget", f"Another {extra} buys {gain}."))
    items += [(f"Not '{why.name}'", _unused(plan, why)) for why in unused_families(plan)]
    if items:
        yield Facts("Reasons", items)
    if uses := limit_uses(plan):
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
                f"yes: SE {number(use.lifted.se)} without it" if use.lifted else "no",
            ]
            for use in uses
        ]
        yield Table("Limits", columns, rows)


def _unused(plan: Plan, why: Why) -> str:
    if why.other is None:
        return why.obstacle[0].upper() + why.obstacle[1:]
    return f"{_clashes(plan, why.other)}The best plan that uses it has {_outcome(plan, why.other)}."


def _clashes(plan: Plan, other: Portfolio) -> str:
    rules = obstacles.clashes(plan, other)
    return f"It cannot simply be added, as {' and '.join(rules[:2])}. " if rules else ""
