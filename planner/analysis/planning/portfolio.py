"""A set of studies as plain data: what it costs, and what it will tell."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.design import Design
from estimators.distributions import NOMINAL_SES
from estimators.errors import InputError
from estimators.forecast import Programme
from planner.analysis.planning.funded import Funded, funded_line
from planner.analysis.planning.prospect import Prospect
from planner.solvers.model.money import decimal
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.scenario_rules import plain
from scenarios.model import Scenario, Study


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio:
    """A choice of studies under a scenario. `score` makes one.

    With several questions, `se`, `precision`, `width` and `detectable_effect` are NaN.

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
    programme
        The funded and the completed studies, as the estimators take them.
    prospects
        What they will tell about each question. A scenario that names none has one, "".
    correlation_source
        Whether `bias_correlation` is `stated` by the scenario, `learnt` from results or `assumed`.
    revisions
        Sentences that say what the results so far changed in the scenario's assumptions.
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
    programme: Programme
    prospects: dict[str, Prospect]
    correlation_source: str
    revisions: tuple[str, ...]

    def __repr__(self) -> str:
        measure = (
            f"se={self.se:.4g}" if len(self.prospects) == 1 else f"questions={len(self.prospects)}"
        )
        if self.net_value is not None:
            measure = f"net_value={self.net_value:.6g}"
        return (
            f"{type(self).__name__}(cost={self.cost:.15g}, {measure}, studies={len(self.selected)})"
        )

    @cached_property
    def funded(self) -> list[Funded]:
        """A line for each funded candidate, in the order of `selected`."""
        pairs = zip(self.studies, self.selected, strict=True)
        return [funded_line(self.scenario, study, purchase) for study, purchase in pairs]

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
        return self.programme.design

    @property
    def bias_correlation(self) -> float:
        return self.design.correlation

    @property
    def bias_sds(self) -> dict[str, float]:
        """Each family's `bias_sd`: as given, or else learnt from its completed studies."""
        models = zip(self.families, self.design.families, strict=True)
        return {name: model.bias_sd for name, model in models}

    @property
    def questions(self) -> dict[str, Prospect]:
        """The prospects of the questions that the scenario names."""
        return self.prospects if self.scenario.questions else {}

    @property
    def prospect(self) -> Prospect:
        """The prospect of the only question."""
        if len(self.prospects) > 1:
            raise InputError("The plan has several questions. Choose one, from its `questions`.")
        return next(iter(self.prospects.values()))

    @property
    def precision(self) -> float:
        return self.prospect.precision if len(self.prospects) == 1 else math.nan

    @property
    def se(self) -> float:
        return self.prospect.se if len(self.prospects) == 1 else math.nan

    @property
    def width(self) -> float:
        return self.prospect.width if len(self.prospects) == 1 else math.nan

    @property
    def detectable_effect(self) -> float:
        return self.prospect.detectable_effect if len(self.prospects) == 1 else math.nan

    @property
    def is_wide(self) -> bool:
        """Whether any question's real interval is markedly wider than its SE suggests."""
        return any(prospect.is_wide for prospect in self.prospects.values())

    @property
    def is_doubtful(self) -> bool:
        """Whether any question's interval is wide, or has no limits although it has an SE."""
        prospects = self.prospects.values()
        return self.is_wide or any(p.precision > 0 and math.isinf(p.width) for p in prospects)

    @property
    def typical_width(self) -> float:
        """The width for one question; for several, the weighted RMS of their `width_after`."""
        if len(self.prospects) == 1:
            return self.width
        return _mean_width(self.prospects.values())

    @property
    def answered(self) -> list[str]:
        """The questions whose 95% range will have limits."""
        return [name for name, each in self.prospects.items() if math.isfinite(each.width_after)]

    @property
    def answered_width(self) -> float:
        """The weighted RMS of `width_after` over the `answered` questions."""
        return _mean_width(self.prospects[name] for name in self.answered)

    @property
    def value(self) -> float | None:
        """The money that better decisions are expected to gain; None without stakes."""
        return _total(prospect.value for prospect in self.prospects.values())

    @property
    def perfect_value(self) -> float | None:
        return _total(prospect.perfect_value for prospect in self.prospects.values())

    @property
    def net_value(self) -> float | None:
        return None if self.value is None else self.value - self.cost

    def merit(self, objective: str) -> float:
        """Return the figure by which an objective ranks portfolios. More is better."""
        if objective == "value":
            return self.net_value or 0.0
        if objective == "variance" and len(self.prospects) == 1:
            return self.precision
        return -self.typical_width

    def beats(self, other: "Portfolio", objective: str) -> bool:
        """Return whether this is the better of two, also if neither answers every question."""
        if max(self.merit(objective), other.merit(objective)) > -math.inf:
            return self.merit(objective) > other.merit(objective)
        ours, theirs = ((len(each.answered), -each.answered_width) for each in (self, other))
        return ours > theirs

    def power(self, effect: float) -> float:
        """Return the chance that the 95% interval clears the threshold at this true effect."""
        return self.prospect.power(effect)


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
    funded = np.flatnonzero(counts[: len(layout.studies)])
    paid = counts[len(layout.studies) : len(layout.names)]
    total = problem.prices.total(counts)
    programme = _programme(problem, counts)
    prospects = _prospects(problem, counts, programme)
    if len(prospects) == 1:
        [(name, only)] = prospects.items()
        # Once results are in, the width to state is simulated, and no search has done that.
        known = width if programme.completed.sum() < 2 else None
        prospects[name] = replace(
            only, known_width=known, known_detectable_effect=detectable_effect
        )
    money_left = math.inf
    if problem.budget < math.inf:
        money_left = float(decimal(problem.budget) - total)
    return Portfolio(
        scenario=problem.scenario,
        budget=problem.budget,
        counts=counts,
        selected=selected,
        studies=[layout.studies[column] for column in funded.tolist()],
        setups=[layout.setups[index].name for index in np.flatnonzero(paid)],
        cost=float(total),
        money_left=money_left,
        families=problem.pool.families,
        programme=programme,
        prospects=prospects,
        correlation_source=problem.pool.so_far.correlation_source,
        revisions=problem.pool.so_far.changes,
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
        most = problem.upper[column]
        if entries := np.flatnonzero(layout.sized.steps == column).tolist():
            units = layout.sized.sizings[entries[0]].units(most)
            broken.append(f"'{name}' allows at most {plain(units)} new units (max_units)")
        else:
            broken.append(f"'{name}' allows at most {plain(most)} new copies (max_count)")
    return broken + [rule.text for rule in problem.rules.broken(counts)]


def _mean_width(prospects: Iterable[Prospect]) -> float:
    counted = [prospect for prospect in prospects if prospect.weight]
    squares = sum(prospect.weight * prospect.width_after**2 for prospect in counted)
    return math.sqrt(squares / (sum(prospect.weight for prospect in counted) or 1.0))


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return math.fsum(known) if known else None


def _programme(problem: Problem, counts: Floats) -> Programme:
    """Return the funded and completed studies. A design's SE follows the effect, by its formula."""
    design, ruled = problem.design(counts), problem.layout.ruled
    rows = np.flatnonzero(design.count)
    programme = problem.pool.programme(design).take(rows)
    if not ruled:
        return programme
    # Every study with a design is among the ruled ones, which in a large catalogue are few.
    studies = map(ruled.get, problem.pool.candidate[rows].tolist())
    scenario, bought = problem.scenario, {each.name: each for each in problem.purchases(counts)}
    formulas = []
    for study in studies:
        formula = scenario.design_of(study) if study else None
        if study and formula:
            clusters = funded_line(scenario, study, bought[study.name]).clusters
            formula = replace(formula, clusters=clusters)
        formulas.append(formula)
    return programme.with_formulas(formulas)


def _prospects(problem: Problem, counts: Floats, programme: Programme) -> dict[str, Prospect]:
    scenario, pool = problem.scenario, problem.pool
    prospects = {}
    for label, name in enumerate(pool.questions):
        prospect = Prospect(name, label, programme)
        if name:
            decision = scenario.decision(name)
            belief = pool.so_far.belief(name) if scenario.questions[name].belief else None
            prospect = replace(
                prospect, threshold=decision.threshold, weight=decision.weight, belief=belief
            )
        if finding := pool.so_far.answers.get(name):
            limits = finding.lower, finding.upper
            prospect = replace(prospect, interval_so_far=limits, width_before=limits[1] - limits[0])
        prospects[name] = prospect
    if len(prospects) == 1 and prospect.belief is None:
        return prospects
    # Most scenarios have one question and no belief, and need none of this.
    from planner.solvers.decisions.outlook import outlook

    seen = outlook(problem, counts)
    for label, (name, prospect) in enumerate(prospects.items()):
        figures: dict[str, Any] = {
            "known_precision": seen.precision[label],
            "known_width": seen.width[label],
        }
        if prospect.belief:
            figures["width_before"] = NOMINAL_SES * seen.belief_sd[label]
            figures["believed_width"] = NOMINAL_SES * seen.sd_after[label]
        if scenario.has_stakes:
            figures["value"] = seen.value[label]
            figures["perfect_value"] = seen.perfect_value[label]
        floats: dict[str, Any] = {key: float(figure) for key, figure in figures.items()}
        prospects[name] = replace(prospect, **floats)
    return prospects
