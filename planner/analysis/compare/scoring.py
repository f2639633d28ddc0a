"""One plan under the prices, rules and assumptions of many scenarios."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimators.arrays import Floats
from planner.analysis.plan.portfolio import Portfolio, standard_error
from planner.solvers.model.money import decimal
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.robust.scenario_set import missing


@dataclass(frozen=True, slots=True)
class Score:
    """A plan in one scenario. Its figures are NaN where the scenario cannot run it at all.

    Attributes
    ----------
    broken
        The rules that it breaks there, apart from the budget.
    """

    precision: float = math.nan
    cost: float = math.nan
    within_budget: bool = False
    broken: tuple[str, ...] = ()

    @property
    def se(self) -> float:
        return math.nan if math.isnan(self.precision) else standard_error(self.precision)

    @property
    def feasible(self) -> bool:
        return self.within_budget and not self.broken


def scores(purchases: Sequence[Purchase], problems: Sequence[Problem | None]) -> list[Score]:
    """Score a plan in each problem, matching studies by name. Shared parts are scored once."""
    known: dict[tuple, Any] = {}

    def once(
        figure: Callable[[Problem, Any], Any], problem: Problem, plan: Any, *parts: Any
    ) -> Any:
        key = (figure, id(problem.layout), *map(id, parts))
        if key not in known:
            known[key] = figure(problem, plan)
        return known[key]

    def score(problem: Problem) -> Score:
        if absent := once(missing, problem, purchases):
            return Score(broken=tuple(f"'{name}' is not on offer" for name in absent))
        counts = once(Problem.counts, problem, purchases)
        cost = once(_total, problem, counts, problem.prices)
        return Score(
            once(_precision, problem, counts, problem.objective),
            float(cost),
            cost <= decimal(problem.budget),
            once(_broken, problem, counts, problem.rules, problem.upper),
        )

    return [Score() if problem is None else score(problem) for problem in problems]


def _total(problem: Problem, counts: Floats) -> Any:
    return problem.prices.total(counts)


def _precision(problem: Problem, counts: Floats) -> float:
    partner = problem.pool.design.partner[: len(problem.layout.studies)]
    paired = np.flatnonzero((partner >= 0) & (partner < len(partner)))
    # A control cannot be run without the study that it pairs with.
    if (counts[paired] > counts[partner[paired]]).any():
        return math.nan
    return problem.objective.precision(counts)


def _broken(problem: Problem, counts: Floats) -> tuple[str, ...]:
    return tuple(Portfolio(problem.with_budget(problem.cost(counts) * 2), counts).broken)
