"""A scenario as arrays: the one problem that every solver takes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat, starmap
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import Design
from planner.solvers.model.layout import Layout
from planner.solvers.model.money import Prices, at_least
from planner.solvers.model.objective import Objective
from planner.solvers.model.precision import Precision
from planner.solvers.model.rules import Rule, RuleBook, Rules
from planner.solvers.model.subproblem import Subproblem, affordable
from scenarios.evidence.pool import Pool
from scenarios.model import Scenario
from scenarios.prerequisites import Prerequisites
from scenarios.sizing import Sizing
from scenarios.validation.fields import MAX_COUNT


class Purchase(NamedTuple):
    """Copies of one candidate, and the size of a sized study, whose `units` are individuals."""

    name: str
    copies: int
    units: int | None = None
    clusters: int | None = None
    cluster_size: int | None = None


@dataclass(frozen=True)
class Problem:
    """Maximise `objective` over whole counts up to `upper`, within `budget` and `rules`.

    Attributes
    ----------
    pool
        The candidates, in the order of their columns, and the completed studies.
    """

    scenario: Scenario
    prerequisites: Prerequisites
    layout: Layout
    pool: Pool
    prices: Prices
    upper: Floats
    budget: float
    rules: Rules
    objective: Objective

    @property
    def precision(self) -> Precision:
        """The objective of a problem that asks for the precision of one question."""
        assert isinstance(self.objective, Precision)
        return self.objective

    def with_budget(self, budget: float) -> "Problem":
        return replace(self, budget=budget)

    def with_budget_of(self, counts: Floats) -> "Problem":
        """Return the same problem with just the money that this plan costs."""
        return self.with_budget(at_least(self.prices.total(counts)))

    def capped(self, columns: Ints, most: Floats | float) -> "Problem":
        """Return the same problem with lower caps on these columns."""
        upper = self.upper.copy()
        upper[columns] = most
        return replace(self, upper=upper)

    def with_floor(self, rule: Rule, terms: Mapping[int, float], least: float) -> "Problem":
        """Return the same problem with one more rule: Σ term·count ≥ least."""
        book = RuleBook(self.rules)
        book.at_least(rule, terms, least)
        return replace(self, rules=book.rules())

    @cached_property
    def subproblem(self) -> Subproblem | None:
        """The choices that are open; None if it is already plain that no plan meets the rules."""
        return self.whole_subproblem().narrowed()

    def whole_subproblem(self) -> Subproblem:
        """Return the subproblem of every column and every rule, with nothing fixed."""
        budget, slop = self.prices.scale(self.budget)
        cost, columns = self.prices.scaled, len(self.upper)
        upper = np.minimum(np.minimum(self.upper, MAX_COUNT), affordable(budget, cost))
        switch = np.full(columns, -1)
        switch[self.layout.sized.steps] = self.layout.sized.switch
        rows = self.rules.rows(upper)
        numbers, fixed, row_ids = np.arange(columns), np.zeros(columns), np.arange(len(rows))
        return Subproblem(
            numbers, fixed, upper, switch, cost, budget, slop, rows, row_ids, self.objective
        )

    def fits(self, counts: Floats) -> bool:
        """Return whether a plan keeps the caps, the rules and the budget, in exact arithmetic."""
        if ((counts < 0) | (counts > self.upper) | (counts != np.rint(counts))).any():
            return False
        if self.rules.labels and self.rules.broken_rows(counts).size:
            return False
        return self.prices.fit(counts, self.budget)

    def cost(self, counts: Floats) -> float:
        return float(self.prices.total(counts))

    def design(self, counts: Floats) -> Design:
        """Return the pool's design, with the copies, sizes and degrees of freedom of a plan."""
        design, sized = self.pool.design, self.layout.sized
        se, dof = design.se.copy(), design.dof.copy()
        for entry in np.flatnonzero(counts[sized.steps]).tolist():
            sizing, steps = sized.sizings[entry], counts[sized.steps[entry]]
            se[sized.study[entry]], dof[sized.study[entry]] = sizing.se(steps), _dof(sizing, steps)
        count = self.pool.counts(counts[: len(self.layout.studies)])
        return design.replace(count=count, se=se, dof=dof)

    def designs(self, plans: Floats) -> tuple[Design, Floats, Ints]:
        """Return one design for a (plans, columns) matrix, its counts, and its rows of the pool.

        The pool's rows come first. Each size that some plan gives a sized study then has a row of
        its own. The counts have the shape (plans, rows).
        """
        design, sized = self.pool.design, self.layout.sized
        counts = self.pool.counts(plans[:, : len(self.layout.studies)])
        counts[:, sized.study] = 0.0
        rows: list[int] = []
        se: list[float] = []
        dof: list[float] = []
        chosen = [counts]
        for entry in np.flatnonzero(plans[:, sized.steps].any(axis=0)).tolist():
            sizing, column = sized.sizings[entry], plans[:, sized.steps[entry]]
            steps = np.unique(column[column > 0])
            rows += [sized.study[entry]] * len(steps)
            se += map(sizing.se, steps.tolist())
            dof += (_dof(sizing, each) for each in steps.tolist())
            chosen.append(column[:, None] == steps)
        row = np.append(np.arange(len(design.se)), np.array(rows, dtype=np.int64))
        counts = np.hstack(chosen)
        design = design.take(row).replace(
            se=np.append(design.se, se), dof=np.append(design.dof, dof), count=counts[0]
        )
        return design, counts, row

    def purchases(self, counts: Floats) -> list[Purchase]:
        layout, sized = self.layout, self.layout.sized
        funded = np.flatnonzero(counts[: len(layout.studies)])
        names = map(layout.names.__getitem__, funded.tolist())
        rows = zip(names, counts[funded].astype(int).tolist(), *[repeat(None)] * 3, strict=False)
        # As `Purchase._make`, without a Python call for each of thousands of studies.
        purchases: list[Purchase] = list(map(tuple.__new__, repeat(Purchase), rows))
        for entry in np.flatnonzero(counts[sized.switch] * counts[sized.study]).tolist():
            sizing, steps = sized.sizings[entry], int(counts[sized.steps[entry]])
            clusters = steps if sizing.cluster_size else None
            place = int(np.searchsorted(funded, sized.study[entry]))
            name, copies = purchases[place][:2]
            purchases[place] = Purchase(
                name, copies, sizing.units(steps), clusters, sizing.cluster_size
            )
        return purchases

    def sizing(self, purchase: Purchase) -> tuple[Sizing, int] | None:
        """Return the sizing and the steps of a sized study or a fixed design; None for an `se`."""
        study = self.layout.studies[self.layout.column[purchase.name]]
        if study.is_sized:
            entry, steps = self._size_of(purchase)
            return self.layout.sized.sizings[entry], steps
        fixed = self.scenario.sizings(study)
        return (fixed[0], int(fixed[0].min_steps)) if fixed else None

    def _size_of(self, purchase: Purchase) -> tuple[int, int]:
        """Return a sized study's entry of `layout.sized`, and its steps.

        Without a cluster size on offer, it takes the one that is best for the money.
        """
        sized = self.layout.sized
        entries = sized.of(self.layout.column[purchase.name])
        wanted = purchase.cluster_size
        if not wanted and purchase.units and purchase.clusters:
            wanted = round(purchase.units / purchase.clusters)

        own = slice(entries.start, entries.stop)
        misfit = sized.sizings.step_cost[own] * sized.sizings.step_sd[own] ** 2
        if wanted:
            misfit = np.abs(sized.sizings.cluster_size[own] - wanted)
        entry = entries[int(misfit.argmin())]
        sizing = sized.sizings[entry]
        if sizing.cluster_size and purchase.clusters:
            return entry, purchase.clusters
        return entry, math.ceil((purchase.units or 0) / sizing.step_units)

    def smallest(self, name: str) -> Purchase:
        """Return one copy of a candidate, at its cheapest size if it is sized."""
        sized = self.layout.sized
        sizings = [sized.sizings[entry] for entry in sized.of(self.layout.column[name])]
        if not sizings:
            return Purchase(name, 1)
        sizing = min(sizings, key=lambda sizing: sizing.step_cost * sizing.min_steps)
        return Purchase(name, 1, sizing.units(sizing.min_steps), None, sizing.cluster_size)

    def tidied(self, counts: Floats) -> Floats:
        """Return the same studies, with no set-up that none of them requires."""
        return self.counts(self.purchases(counts)) if self.layout.setups else counts

    def counts(self, purchases: Iterable[Purchase]) -> Floats:
        """Return the counts of a plan given by name, with the set-ups that it requires."""
        layout = self.layout
        counts = np.zeros(len(layout))
        waiting = []
        for purchase in starmap(Purchase, purchases):
            column = layout.column[purchase.name]
            counts[column] = purchase.copies
            if purchase.copies:
                waiting.append(purchase.name)
                if column in layout.ruled and layout.ruled[column].is_sized:
                    entry, steps = self._size_of(purchase)
                    counts[layout.sized.switch[entry]] = purchase.copies
                    counts[layout.sized.steps[entry]] = steps
                if column in layout.flags:
                    counts[layout.flags[column]] = 1
        while waiting:
            for name in self.prerequisites.waits_for(waiting.pop()):
                column = layout.column[name]
                if column >= len(layout.studies) and not counts[column]:
                    counts[column] = 1
                    waiting.append(name)
        return counts


def _dof(sizing: Sizing, steps: float) -> float:
    """Return the degrees of freedom: at least 1, even where a user's own plan is too small."""
    return max(sizing.dof(steps), 1.0)
