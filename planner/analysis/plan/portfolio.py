"""Any set of studies, scored under a scenario: its cost, precision, interval and power."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from estimators.design import Design, Kind
from planner.solvers.heuristics import interval
from planner.solvers.model.money import decimal
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.scenario_rules import plain
from scenarios.model import Scenario

if TYPE_CHECKING:
    from estimators.forecast import PowerCurve


def standard_error(precision: float) -> float:
    return precision**-0.5 if precision > 0 else math.inf


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio:
    """A choice of studies. Each figure is computed when it is first asked for."""

    problem: Problem
    counts: Floats

    def __repr__(self) -> str:
        figures = f"cost={self.cost:.15g}, se={self.se:.4g}, studies={len(self.selected)}"
        return f"{type(self).__name__}({figures})"

    @property
    def scenario(self) -> Scenario:
        return self.problem.scenario

    @property
    def budget(self) -> float:
        return self.problem.budget

    @cached_property
    def selected(self) -> list[Purchase]:
        """The funded candidates, by name."""
        return self.problem.purchases(self.counts)

    @property
    def setups(self) -> list[str]:
        """The set-ups to pay for."""
        layout = self.problem.layout
        paid = self.counts[len(layout.studies) : len(layout.names)]
        return [layout.setups[index].name for index in np.flatnonzero(paid)]

    @cached_property
    def cost(self) -> float:
        return self.problem.cost(self.counts)

    @property
    def money_left(self) -> float:
        """Negative if the portfolio is over budget."""
        return float(decimal(self.budget) - self.problem.prices.total(self.counts))

    @cached_property
    def design(self) -> Design:
        """The funded and the completed studies, as the estimators take them."""
        design = self.problem.design(self.counts)
        return design.take(np.flatnonzero(design.count))

    @cached_property
    def precision(self) -> float:
        """1/SE², at the scenario's spreads."""
        return kernel.precision(self.design)

    @property
    def se(self) -> float:
        return standard_error(self.precision)

    @cached_property
    def width(self) -> float:
        """Of the 95% interval that `estimate` would give on expected data."""
        return interval.width(self.problem, self.counts)

    @property
    def is_wide(self) -> bool:
        """Whether that interval has limits, but is markedly wider than the SE suggests."""
        return interval.TOLERATED * interval.nominal_width(self.precision) < self.width < math.inf

    @cached_property
    def power_curve(self) -> "PowerCurve":
        from estimators.forecast import power_curve

        return power_curve(self.design)

    @cached_property
    def detectable_effect(self) -> float:
        """The effect at which `estimate` has 80% power."""
        return self.power_curve.detectable_effect(0.8)

    def power(self, effect: float) -> float:
        """The chance that the 95% interval excludes 0 at this true effect."""
        return float(self.power_curve.power(effect))

    @property
    def buys_observational(self) -> bool:
        """Whether it funds anything but experiments."""
        candidates = len(self.problem.layout.studies)
        kind = self.problem.pool.design.kind[:candidates]
        return bool(self.counts[:candidates][kind != Kind.EXPERIMENT].any())

    @cached_property
    def broken(self) -> list[str]:
        """The rules that it breaks, the budget included."""
        problem, broken = self.problem, []
        if not problem.prices.fit(self.counts, self.budget):
            broken.append(f"it is {plain(-self.money_left)} over the budget")
        for column in np.flatnonzero(self.counts > problem.upper):
            name = problem.layout.names[problem.layout.owner[column]]
            what, key = "copies", "max_count"
            if column >= len(problem.layout.names):
                what, key = "units", "max_units"
            broken.append(
                f"'{name}' allows at most {plain(problem.upper[column])} new {what} ({key})"
            )
        return broken + [rule.text for rule in problem.rules.broken(self.counts)]
