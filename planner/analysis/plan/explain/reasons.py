"""Answers for a committee: why not that study or family, and what more room would buy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from estimators.errors import InputError, NoAnswerError, suggestion
from planner.analysis.plan import refusals
from planner.analysis.plan.explain import obstacles
from planner.analysis.plan.optimum import best_plan
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan
from planner.solvers.conflicts import feasible, find_conflict
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule
from planner.solvers.model.scenario_rules import limit_terms

MORE_BUDGET = 0.10
# Each explanation is a solve of its own, so only this many of a sort are given unasked.
MOST_EXPLAINED = 8


@dataclass(frozen=True)
class Why:
    """The best plan that goes the other way on one candidate or family, or what bars that.

    Attributes
    ----------
    funded
        Whether the plan itself funds it. If so, `other` is the best plan without it. For a
        target, the best is the cheapest that reaches it.
    clashes
        The rules that simply adding it to the plan would break, the budget aside.
    idle_family
        If the candidate adds nothing to `other`, the answer for its family.
    """

    name: str
    funded: bool
    other: Portfolio | None = None
    obstacle: str = ""
    clashes: tuple[str, ...] = ()
    idle_family: "Why | None" = None


@dataclass(frozen=True)
class LimitUse:
    """How much of a limit a plan uses, and if the limit binds, the best plan without it."""

    name: str
    used: float
    least: float
    most: float
    lifted: Portfolio | None


def check_names(problem: Problem, names: Sequence[str]) -> None:
    known = {*problem.layout.names, *problem.prerequisites.met}
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            *(f"'{n}' is no candidate. {suggestion(n, sorted(known))}" for n in unknown)
        )


def why(plan: Plan, name: str) -> Why:
    """The best plan with a candidate that is not funded, or without one that is."""
    problem, layout = plan.problem, plan.problem.layout
    column = layout.column.get(name)
    if column is None or not problem.upper[column]:
        return Why(name, False, obstacle="it is done already, and counts at no cost.")
    funded = bool(plan.counts[column])
    columns = [column]
    if column >= len(layout.studies) and not funded:
        # A set-up is paid only for a study that requires it.
        users = problem.prerequisites.dependants(name) & set(layout.names[: len(layout.studies)])
        if not (columns := sorted(layout.column[user] for user in users)):
            return Why(name, False, obstacle="no study requires it.")
    variation = _asking(problem, dict.fromkeys(columns, -1.0 if funded else 1.0), 1.0 - funded)
    try:
        other = _best_of(variation, plan)
    except NoAnswerError:
        return Why(name, funded, obstacle=_obstacle(plan, variation, bool(plan.target)))
    bought = [column for column in columns if other.counts[column] and not funded]
    idle = set(problem.pool.design.family[bought].tolist()) & set(_idle_families(other))
    family = _why_family(plan, min(idle)) if idle else None
    return Why(name, funded, other, clashes=obstacles.clashes(plan, bought), idle_family=family)


def _best_of(variation: Problem, plan: Plan) -> Plan:
    """The answer to the plan's own question, under other rules."""
    solver = "exact" if plan.settings.solver == "plug-in" else plan.settings.solver
    settings, clock = replace(plan.settings, solver=solver), plan.aside_clock()
    if (target := plan.target) is None:
        return best_plan(variation, settings, clock)
    from planner.analysis.plan.targets import cheapest_plan

    goal = target.se, target.power, target.effect
    return cheapest_plan(variation.with_budget(math.inf), settings, clock, *goal)


def _asking(problem: Problem, terms: Mapping[int, float], least: float) -> Problem:
    return problem.with_floor(
        Rule(f"what was asked, {len(problem.rules.labels)}", "asked"), terms, least
    )


def _obstacle(plan: Plan, variation: Problem, at_any_cost: bool = False) -> str:
    if at_any_cost:
        variation = variation.with_budget(math.inf)
        if feasible(variation, plan.aside_clock()):
            return "no such plan was found that reaches the target."
    elif plan.most_precise_in(variation):
        return "no such plan within the budget would give an interval for the effect."
    return refusals.barred(variation, find_conflict(variation, plan.aside_clock()))


def unused_families(plan: Plan) -> list[Why]:
    """For each family that adds nothing to the plan, the most precise plan in which it does."""
    return [_why_family(plan, family) for family in _idle_families(plan)[:MOST_EXPLAINED]]


def _idle_families(portfolio: Portfolio) -> list[int]:
    objective = portfolio.problem.objective
    precisions = objective.group_precisions(objective.information(portfolio.counts))
    return np.flatnonzero(precisions[:-1] == 0).tolist()


def _why_family(plan: Plan, family: int) -> Why:
    problem, candidates = plan.problem, len(plan.problem.layout.studies)
    name, design, variation = problem.pool.families[family], problem.pool.design, problem
    members = design.family[:candidates] == family
    sides = ((Kind.OBSERVATIONAL, "no observational study"), (Kind.CALIBRATION, "no control"))
    needed = []
    for side, (kind, lack) in enumerate(sides):
        offered: Ints = np.flatnonzero(members & (design.kind[:candidates] == kind))
        if problem.objective.base[side, family] > 0:
            continue
        if not offered.size:
            also = " and no bias_mean_se, so its bias cannot be measured" * side
            return Why(name, False, obstacle=f"it has {lack}{also}.")
        variation = _asking(variation, dict.fromkeys(offered.tolist(), 1.0), 1.0)
        needed.append(offered)
    if (other := plan.most_precise_in(variation)) is None:
        return Why(name, False, obstacle=_obstacle(plan, variation))
    lacking = (side[other.counts[side] > 0] for side in needed if not plan.counts[side].any())
    rules = (rule for side in lacking for rule in obstacles.clashes(plan, side.tolist()))
    return Why(name, False, other, clashes=tuple(dict.fromkeys(rules)))


def more_budget(plan: Plan) -> Portfolio:
    """The plan of a budget a tenth larger."""
    problem = plan.problem.with_budget(float(f"{plan.budget * (1 + MORE_BUDGET):.14g}"))
    settings = replace(plan.settings, solver="exact")
    return best_plan(problem, settings, plan.aside_clock(), (plan.most_precise or plan).counts)


def limit_uses(plan: Plan) -> list[LimitUse]:
    """Each limit and the deadline, and every resource that the plan uses without a limit."""
    problem, scenario = plan.problem, plan.scenario
    layout, uses = problem.layout, []
    free = {name for p in plan.selected for name in layout.studies[layout.column[p.name]].uses}
    for name in [*scenario.limits, *sorted(free - set(scenario.limits))]:
        terms, returned = limit_terms(scenario, layout, name)
        used = returned + math.fsum(plan.counts[column] * each for column, each in terms.items())
        limit = scenario.limits.get(name)
        least, most = (limit.min, limit.max) if limit else (0.0, math.inf)
        uses.append(LimitUse(name, used, least, most, None))
    if (deadline := scenario.deadline_months) is not None:
        ends = map(problem.prerequisites.finish, (purchase.name for purchase in plan.selected))
        uses.append(LimitUse("deadline_months", max(ends, default=0.0), 0.0, deadline, None))
    for index, use in enumerate(uses[:MOST_EXPLAINED]):
        key = use.name if use.name not in scenario.limits else f"limits.{use.name}"
        kept = np.array([rule.key != key for rule in problem.rules.labels], dtype=bool)
        if not kept.all():
            uses[index] = replace(use, lifted=_gain_without(plan, kept))
    return uses


def _gain_without(plan: Plan, kept: np.ndarray) -> Portfolio | None:
    freer = replace(plan.problem, rules=plan.problem.rules.only(kept))
    if plan.target is None:
        lifted = plan.most_precise_in(freer)
        return lifted if lifted and lifted.precision > plan.bound * (1 + 1e-9) else None
    try:
        lifted = _best_of(freer, plan)
    except NoAnswerError:
        return None
    # Two searches for a target can end a little apart, so the saving must come from the limit.
    return lifted if lifted.cost < plan.cost and plan.problem.rules.broken(lifted.counts) else None
