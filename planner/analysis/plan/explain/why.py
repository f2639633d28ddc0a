"""Why a candidate or a family is funded or not: the best plan that goes the other way."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimators.design import Kind
from estimators.errors import InputError, suggestion
from planner.analysis.plan.explain.variations import Variations
from planner.analysis.plan.result import Why
from planner.analysis.planning import obstacles, refusals
from planner.analysis.planning.portfolio import Portfolio, score
from planner.solvers.conflicts import feasible, find_conflict
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule

# Each explanation is a solve of its own, so only this many of a sort are given unasked.
MOST_EXPLAINED = 8


def check_names(problem: Problem, names: Sequence[str]) -> None:
    if not names:
        return
    known = {*problem.layout.names, *problem.prerequisites.met}
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            *(f"'{n}' is no candidate. {suggestion(n, sorted(known))}" for n in unknown)
        )


def answers(names: Sequence[str], variations: Variations) -> tuple[Why, ...]:
    return tuple(why(variations, name) for name in names)


def why(variations: Variations, name: str) -> Why:
    """Find the best plan with a candidate that is not funded, or without one that is."""
    problem, plan = variations.problem, variations.plan
    layout = problem.layout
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
    if funded:
        variation = _asking(problem, dict.fromkeys(columns, -1.0), 0.0)
    else:
        variation = _asking(problem, dict.fromkeys(columns, 1.0), 1.0)
    other, finished = variations.best(variation, asked=True)
    if other is None:
        if plan.target:
            variation = variation.with_budget(math.inf)
        return _barred(variations, variation, name, funded, finished)
    bought = [column for column in columns if other.counts[column] and not funded]
    families = {plan.scenario.family_of(layout.studies[column]) for column in bought}
    idle = [family for family in _idle_families(other) if plan.families[family] in families]
    return Why(
        name,
        funded,
        other,
        clashes=obstacles.clashes(problem, plan.counts, bought),
        idle_family=_why_family(variations, idle[0]) if idle else None,
        finished=finished,
    )


def unused_families(variations: Variations) -> list[Why]:
    """For each family that adds nothing to the plan, find the best plan in which it does."""
    idle = _idle_families(variations.plan)
    return [_why_family(variations, family) for family in idle[:MOST_EXPLAINED]]


def _asking(problem: Problem, terms: Mapping[int, float], least: float) -> Problem:
    rule = Rule(f"what was asked, {len(problem.rules.labels)}", "asked")
    return problem.with_floor(rule, terms, least)


def _barred(
    variations: Variations, variation: Problem, name: str, funded: bool, finished: bool
) -> Why:
    """Say why a variation has no plan, unless time ran out before that was known."""
    if not finished:
        return Why(name, funded, finished=False)
    clock = variations.turn()
    if not feasible(variation, clock):
        obstacle = refusals.barred(variation, find_conflict(variation, clock))
    elif clock.expired:
        return Why(name, funded, finished=False)
    elif math.isinf(variation.budget):
        obstacle = "no such plan was found that reaches the target."
    else:
        obstacle = "no such plan within the budget would give an interval for the effect."
    return Why(name, funded, obstacle=obstacle)


def _idle_families(portfolio: Portfolio) -> list[int]:
    families = range(len(portfolio.families))
    return [family for family in families if not all(_sides(portfolio, family))]


def _sides(portfolio: Portfolio, family: int) -> tuple[bool, bool]:
    """Return whether a family has a study of an effect, and something that measures its bias."""
    design = portfolio.design
    members = design.family == family
    observed = set(design.question[members & (design.kind == Kind.OBSERVATIONAL)].tolist())
    asked = {question for question in observed if question < len(portfolio.prospects)}
    benchmarks = observed & set(design.question[design.kind == Kind.EXPERIMENT].tolist())
    measured = (
        bool((members & (design.kind == Kind.CALIBRATION)).any())
        or design.families[family].bias_mean_se < math.inf
        or any(benchmarks - {question} for question in asked or {0})
    )
    return bool(asked), measured


def _why_family(variations: Variations, family: int) -> Why:
    """Find the best plan in which a family has both of its sides."""
    problem, plan = variations.problem, variations.plan
    name, counts = plan.families[family], plan.counts
    members = [
        (column, study.kind)
        for column, study in enumerate(problem.layout.studies)
        if plan.scenario.family_of(study) == name
    ]
    observed, measured = _sides(score(problem, np.zeros_like(counts)), family)
    studies = np.array([column for column, kind in members if kind == "observational"], dtype=int)
    controls = np.array([column for column, kind in members if kind == "calibration"], dtype=int)
    if not observed and not studies.size:
        return Why(name, False, obstacle="it has no observational study.")
    # With several questions, an experiment on one can measure the bias for the others.
    if not measured and not controls.size and len(plan.prospects) == 1:
        lack = "it has no control and no bias_mean_se, so its bias cannot be measured."
        return Why(name, False, obstacle=lack)
    needed = [
        side for side, has in ((studies, observed), (controls, measured)) if side.size and not has
    ]
    variation = problem
    for side in needed:
        variation = _asking(variation, dict.fromkeys(side.tolist(), 1.0), 1.0)
    if variations.clock.expired:
        return Why(name, False, finished=False)
    other, finished = variations.nominal(variation)
    # The optimum at the stated spreads is not the best plan if its real intervals are wider.
    if other and other.is_doubtful and not plan.target:
        narrowest, finished = variations.best(variation)
        other = narrowest or other
    if other is None:
        return _barred(variations, variation, name, False, finished)
    lacking = [side[other.counts[side] > 0] for side in needed if not counts[side].any()]
    rules = [rule for side in lacking for rule in obstacles.clashes(problem, counts, side.tolist())]
    return Why(name, False, other, clashes=tuple(dict.fromkeys(rules)), finished=finished)
