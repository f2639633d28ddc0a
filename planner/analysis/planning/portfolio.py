"""A set of studies as plain data: what it costs, and what it will tell."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from estimators import forecast, kernel
from estimators.arrays import Floats
from estimators.design import Design
from planner.solvers.heuristics.interval import TOLERATED, nominal_width
from planner.solvers.model.money import decimal
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.scenario_rules import plain
from scenarios.model import Scenario, Study

if TYPE_CHECKING:
    from estimators.forecast import PowerCurve


def standard_error(precision: float) -> float:
    return precision**-0.5 if precision > 0 else math.inf


class Funded(NamedTuple):
    """One funded candidate. `cost` is that of all its copies, and `se` that of one."""

    name: str
    kind: str
    family: str | None
    copies: int
    units: int | None
    cost: float
    se: float


@dataclass(frozen=True, eq=False, repr=False)
class Prospect:
    """What a design will tell about one effect. Each forecast is made once, on first use."""

    design: Design
    known_width: float | None = None
    known_detectable_effect: float | None = None

    @cached_property
    def precision(self) -> float:
        """1/SE², at the scenario's spreads."""
        return kernel.precision(self.design)

    @property
    def se(self) -> float:
        return standard_error(self.precision)

    @cached_property
    def width(self) -> float:
        """The width of the 95% interval that `estimate` would give on expected data."""
        if self.known_width is not None:
            return self.known_width
        return float(forecast.expected_widths(self.design, self.design.count[None])[0])

    @property
    def is_wide(self) -> bool:
        """Whether that interval has limits, but is markedly wider than the SE suggests."""
        return TOLERATED * nominal_width(self.precision) < self.width < math.inf

    @cached_property
    def power_curve(self) -> "PowerCurve":
        return forecast.power_curve(self.design)

    @cached_property
    def detectable_effect(self) -> float:
        """The effect at which `estimate` has 80% power."""
        if self.known_detectable_effect is not None:
            return self.known_detectable_effect
        return self.power_curve.detectable_effect(0.8)


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio:
    """A choice of studies under a scenario. `score` makes one.

    Attributes
    ----------
    counts
        The choice as the solvers state it: an amount for each column of the problem.
    selected, studies
        What is bought of each funded candidate, and those candidates, in the order of their names.
    setups
        The names of the set-ups to pay for.
    money_left
        Negative if the portfolio is over budget.
    families
        The names of the design's families, in order.
    """

    scenario: Scenario
    budget: float
    counts: Floats
    selected: list[Purchase]
    studies: list[Study]
    setups: list[str]
    cost: float
    money_left: float
    families: tuple[str, ...]
    prospect: Prospect

    def __repr__(self) -> str:
        figures = f"cost={self.cost:.15g}, se={self.se:.4g}, studies={len(self.selected)}"
        return f"{type(self).__name__}({figures})"

    @cached_property
    def funded(self) -> list[Funded]:
        """A line for each funded candidate, in the order of `selected`."""
        pairs = zip(self.studies, self.selected, strict=True)
        return [_funded(self.scenario, study, purchase) for study, purchase in pairs]

    @property
    def setup_costs(self) -> dict[str, float]:
        costs = {setup.name: setup.cost for setup in self.scenario.setups}
        return {name: costs[name] for name in self.setups}

    @property
    def buys_observational(self) -> bool:
        """Whether it funds anything but experiments."""
        return any(study.kind != "experiment" for study in self.studies)

    @property
    def design(self) -> Design:
        """The funded and the completed studies, as the estimators take them."""
        return self.prospect.design

    @property
    def bias_sds(self) -> dict[str, float]:
        """Each family's `bias_sd`: as given, or else learnt from its completed studies."""
        models = zip(self.families, self.design.families, strict=True)
        return {name: model.bias_sd for name, model in models}

    @property
    def precision(self) -> float:
        return self.prospect.precision

    @property
    def se(self) -> float:
        return self.prospect.se

    @property
    def width(self) -> float:
        return self.prospect.width

    @property
    def is_wide(self) -> bool:
        return self.prospect.is_wide

    @property
    def detectable_effect(self) -> float:
        return self.prospect.detectable_effect

    def power(self, effect: float) -> float:
        """Return the chance that the 95% interval excludes 0 at this true effect."""
        return float(self.prospect.power_curve.power(effect))


@dataclass(frozen=True, eq=False, repr=False)
class Claim(Portfolio):
    """The published procedure's plan, with the SE that it claims. `se` is the true one."""

    claimed_se: float


def score(
    problem: Problem,
    counts: Floats,
    width: float | None = None,
    detectable_effect: float | None = None,
) -> Portfolio:
    """Return the portfolio of these counts. Give the forecasts that are known already."""
    layout = problem.layout
    selected = problem.purchases(counts)
    paid = counts[len(layout.studies) : len(layout.names)]
    total = problem.prices.total(counts)
    design = problem.design(counts)
    money_left = math.inf
    if problem.budget < math.inf:
        money_left = float(decimal(problem.budget) - total)
    return Portfolio(
        scenario=problem.scenario,
        budget=problem.budget,
        counts=counts,
        selected=selected,
        studies=[layout.studies[layout.column[purchase.name]] for purchase in selected],
        setups=[layout.setups[index].name for index in np.flatnonzero(paid)],
        cost=float(total),
        money_left=money_left,
        families=problem.pool.families,
        prospect=Prospect(design.take(np.flatnonzero(design.count)), width, detectable_effect),
    )


def fields_of(portfolio: Portfolio) -> dict[str, Any]:
    """Return a portfolio's fields, from which to make an instance of a subclass."""
    return {field.name: getattr(portfolio, field.name) for field in fields(Portfolio)}


def broken_rules(problem: Problem, counts: Floats) -> list[str]:
    """Return the rules that these counts break, the budget included."""
    layout = problem.layout
    broken = []
    if not problem.prices.fit(counts, problem.budget):
        excess = float(problem.prices.total(counts) - decimal(problem.budget))
        broken.append(f"it is {plain(excess)} over the budget")
    for column in np.flatnonzero(counts > problem.upper):
        name = layout.names[layout.owner[column]]
        what, key = "copies", "max_count"
        if column >= len(layout.names):
            what, key = "units", "max_units"
        broken.append(f"'{name}' allows at most {plain(problem.upper[column])} new {what} ({key})")
    return broken + [rule.text for rule in problem.rules.broken(counts)]


def _funded(scenario: Scenario, study: Study, purchase: Purchase) -> Funded:
    if purchase.units is None:
        copy = scenario.copy_of(study)
        cost, se = copy.cost * purchase.copies, copy.se
    else:
        [sizing] = scenario.sizings(study)
        cost, se = sizing.cost(purchase.units), sizing.se(purchase.units)
    return Funded(
        name=study.name,
        kind=study.kind,
        family=scenario.family_of(study),
        copies=purchase.copies,
        units=purchase.units,
        cost=cost,
        se=se,
    )
