"""The parts of a plan's report that answer a committee: why not that, and what would change it."""

import math
from collections.abc import Iterator

from planner.analysis.plan.result import Checks, LimitUse, PlanData, Reasons, Why
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.refusals import family_name
from planner.analysis.planning.words import amount, change, differences, outcome, within, worth
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import money, number
from planner.solvers.model.scenario_rules import plain
from scenarios.evidence.copies import DEFAULT_FAMILY

_MOST_BROKEN = 20
_OUT_OF_TIME = "Not checked: the search was cut short."


def own_plan(plan: PlanData) -> Iterator[Block]:
    if own := plan.own:
        cost = amount(plan.scenario, own.cost)
        yield Text(f"Your plan costs {cost} and has {_outcome(plan, own)}.", "lead")
        if own.broken:
            rules = "; ".join(own.broken[:_MOST_BROKEN])
            yield Text(f"Your plan breaks these rules: {rules}.", "warning")
        yield from (Text(note, "note") for note in own.notes)


def answers(plan: PlanData) -> Iterator[Block]:
    """Yield the answer to each --why."""
    for answer in plan.answers:
        question = f"Why '{answer.name}'?" if answer.funded else f"Why not '{answer.name}'?"
        if (other := answer.other) is None:
            barred = "It cannot be dropped" if answer.funded else "It cannot be bought"
            reply = f"{barred}: {answer.obstacle}" if answer.finished else _OUT_OF_TIME
            yield Text(f"{question} {reply}", "lead")
            continue
        way = "without" if answer.funded else "with"
        if plan.target:
            extra = change(plan.cost, other.cost, "more", "less")
            verb = "costs" if answer.finished else "costs at most"
            cost = amount(plan.scenario, other.cost)
            reply = f"To reach the target {way} it {verb} {cost} ({extra})."
        else:
            reply = f"The {_best(answer)} {way} it has {_outcome(plan, other)}."
        yield Text(f"{question} {reply}", "lead")
        yield Text(f"{_clashes(answer)}That plan {differences(plan, other)}.")
        if family := answer.idle_family:
            yield Text(
                f"There it adds nothing: {family_name(family.name)} counts only with both a study "
                f"and a control. {_unused(plan, family)}"
            )


def what_would_change(plan: PlanData, checks: Checks, reasons: Reasons) -> Iterator[Block]:
    """Yield what more or less money, other assumptions or looser limits would do."""
    if items := list(_changes(plan, checks, reasons)):
        yield Facts("What would change the recommendation", items)
    if reasons.limits:
        columns = [Column("Limit", False), *map(Column, ("Used", "Min", "Max"))]
        rows = [_limit_row(plan, use) for use in reasons.limits]
        yield Table("Limits", [*columns, Column("Binds?", False)], rows)
    if not reasons.finished:
        yield Text("The time limit or Ctrl-C came before every reason was checked.", "note")


def _changes(plan: PlanData, checks: Checks, reasons: Reasons) -> Iterator[tuple[str, str]]:
    scenario = plan.scenario
    if checks.money_left:
        yield "Money left", checks.money_left
    if more := reasons.more_budget:
        richer = more.portfolio
        gain = "nothing better" if more.finished else "nothing better that was found in the time"
        if richer.beats(plan, plan.settings.objective):
            gain = f"{_outcome(plan, richer)}. It {differences(plan, richer)}"
        yield "More budget", f"Another {amount(scenario, more.extra)} buys {gain}."
    if cheaper := checks.cheaper:
        gives = f"{amount(scenario, cheaper.cost)} buys {_outcome(plan, cheaper)}"
        yield "Less budget", f"{gives}. It {differences(plan, cheaper)}."
    if (other := checks.best_if_independent) and other.selected != plan.selected:
        gives = f"The same budget would buy {_outcome(plan, other)}"
        yield "Independent biases", f"{gives}. That plan {differences(plan, other)}."
    for why in reasons.unused_families:
        is_named = why.name != DEFAULT_FAMILY
        yield f"Not '{why.name}'" if is_named else "No observational study", _unused(plan, why)


def _outcome(plan: PlanData, other: Portfolio) -> str:
    return outcome(plan, other, plan.settings.objective)


def _best(why: Why) -> str:
    return "best plan" if why.finished else "best plan found in the time"


def _unused(plan: PlanData, why: Why) -> str:
    if why.other is None:
        return why.obstacle[0].upper() + why.obstacle[1:] if why.finished else _OUT_OF_TIME
    used = "one" if why.name == DEFAULT_FAMILY else "it"
    lead = "For the same money, the" if plan.target else "The"
    return f"{_clashes(why)}{lead} {_best(why)} that uses {used} has {_outcome(plan, why.other)}."


def _clashes(why: Why) -> str:
    if not why.clashes:
        return ""
    return f"It cannot simply be added, as {' and '.join(why.clashes[:2])}. "


def _limit_row(plan: PlanData, use: LimitUse) -> list[str]:
    return [
        "deadline, in months" if use.name == "deadline_months" else use.name,
        plain(use.used),
        plain(use.least) if use.least else "",
        plain(use.most) if use.most < math.inf else "",
        _binding(plan, use),
    ]


def _binding(plan: PlanData, use: LimitUse) -> str:
    if (lifted := use.lifted) is None:
        return "not checked" if use.binds is None else "no"
    if plan.target:
        gain = f"cost {money(lifted.cost)}"
    elif plan.by_value:
        gain = f"net value {worth(lifted.net_value or 0.0)}"
    elif len(plan.prospects) > 1:
        gain = change(plan.answered_width, lifted.answered_width, "wider", "narrower")
        if lifted.answered != plan.answered:
            gain = f"{len(lifted.answered):,} answered"
    elif plan.settings.objective == "interval" and lifted.width < plan.width:
        gain = within(plan.scenario, lifted.width, plan.prospect.question, cell=True)
    else:
        gain = f"SE {number(lifted.se)}"
    return f"yes: {gain} without it"
