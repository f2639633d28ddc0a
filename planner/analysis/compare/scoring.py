"""Score one plan under the prices, rules and assumptions of many scenarios."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.value import SampleValue
from planner.analysis.compare.result import Score
from planner.analysis.planning.portfolio import broken_rules
from planner.solvers.heuristics.interval import real_precisions
from planner.solvers.model.money import decimal
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.robust.scenario_set import missing


def scores(purchases: Sequence[Purchase], problems: Sequence[Problem | None]) -> list[Score]:
    """Score a plan in each problem, matching studies by name. Shared parts are scored once."""
    known: dict[tuple, Any] = {}

    def once(figure: Callable[..., Any], problem: Problem, plan: Any, *parts: object) -> Any:
        key = (figure, id(problem.layout), *map(id, parts))
        if key not in known:
            known[key] = figure(problem, plan)
        return known[key]

    def score(problem: Problem) -> Score:
        if absent := once(missing, problem, purchases):
            return Score(broken=tuple(f"'{name}' is not on offer" for name in absent))
        counts = once(Problem.counts, problem, purchases)
        cost = once(_total, problem, counts, problem.prices)
        precision, net_value = once(_figures, problem, counts, problem.objective)
        return Score(
            precision=precision,
            net_value=net_value,
            cost=float(cost),
            within_budget=cost <= decimal(problem.budget),
            broken=once(_broken, problem, counts, problem.rules, problem.upper),
        )

    return [Score() if problem is None else score(problem) for problem in problems]


def cross_table(
    plans: Sequence[Sequence[Purchase] | None], problems: Sequence[Problem | None]
) -> list[list[Score]]:
    """Return a row of scores for each plan. Equal plans share theirs."""
    keys = [None if plan is None else tuple(plan) for plan in plans]
    rows = {key: scores(key, problems) for key in set(keys) if key is not None}
    return [[Score()] * len(problems) if key is None else rows[key] for key in keys]


def _total(problem: Problem, counts: Floats) -> Fraction:
    return problem.prices.total(counts)


def _figures(problem: Problem, counts: Floats) -> tuple[float, float | None]:
    """Return the precision and, if the objective is a net value, that at the real intervals."""
    partner = problem.pool.design.partner[: len(problem.layout.studies)]
    paired = np.flatnonzero((partner >= 0) & (partner < len(partner)))
    # A control cannot be run without the study that it pairs with.
    if (counts[paired] > counts[partner[paired]]).any():
        return math.nan, None
    objective = problem.objective
    if isinstance(objective, Precision):
        return objective.value(counts), None
    from planner.solvers.decisions.objective import Decisions

    assert isinstance(objective, Decisions)
    if not isinstance(objective.payoff, SampleValue):
        weight = sum(question.weight for question in problem.scenario.questions.values())
        return weight / -objective.value(counts), None
    each = objective.precisions(counts[None])[0]
    net_value = float(real_values(problem, counts[None])[0])
    return float(each[0]) if len(each) == 1 else math.nan, net_value


def real_values(problem: Problem, plans: Floats) -> Floats:
    """Return the objective of each plan, with every precision held to its real interval."""
    if isinstance(problem.objective, Precision):
        return real_precisions(problem, plans)
    # Most scenarios have one question and no stakes, and need none of this.
    from planner.solvers.decisions import outlook

    return outlook.real_values(problem, plans)


def _broken(problem: Problem, counts: Floats) -> tuple[str, ...]:
    return tuple(broken_rules(problem.with_budget_of(counts), counts))
