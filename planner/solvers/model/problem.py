"""A scenario as arrays: the one problem that every solver takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import Design
from planner.solvers.model.money import Prices, at_least
from planner.solvers.model.objective import Objective
from planner.solvers.model.precision import Precision
from planner.solvers.model.rules import Rule, RuleBook, Rules
from planner.solvers.model.subproblem import Subproblem, affordable
from scenarios.evidence.pool import Pool
from scenarios.model import Scenario, Setup, Study
from scenarios.prerequisites import Prerequisites
from scenarios.validation.fields import MAX_COUNT


class Purchase(NamedTuple):
    """Copies of one candidate; `units` is the size of a sized study."""

    name: str
    copies: int
    units: int | None = None


@dataclass(frozen=True)
class Layout:
    """What each column counts.

    First come the new copies of each study, in the order of their names so that no plan depends
    on the order of rows. The unpaid set-ups follow, and then the helper columns.

    Attributes
    ----------
    units
        For a sized study's column, the column of its units.
    flags
        For a study of several copies that an exclusion names, a column that is 1 if any is funded.
    ruled
        By column, the studies that have a count, a partner, a size or an exclusion. In a
        large catalogue they are few, and each pass over all the studies is dear.
    """

    studies: tuple[Study, ...]
    setups: tuple[Setup, ...]
    units: Mapping[int, int]
    flags: Mapping[int, int]
    ruled: Mapping[int, Study]

    def __len__(self) -> int:
        return len(self.studies) + len(self.setups) + len(self.units) + len(self.flags)

    @cached_property
    def names(self) -> list[str]:
        return [study.name for study in self.studies] + [setup.name for setup in self.setups]

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def owner(self) -> Ints:
        """For each column, the column of the study or set-up that it belongs to."""
        return np.array([*range(len(self.names)), *self.units, *self.flags], dtype=np.int64)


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
        """The same problem with just the money that this plan costs."""
        return self.with_budget(at_least(self.prices.total(counts)))

    def capped(self, columns: Ints, most: Floats | float) -> "Problem":
        """The same problem with lower caps on these columns."""
        upper = self.upper.copy()
        upper[columns] = most
        return replace(self, upper=upper)

    def with_floor(self, rule: Rule, terms: Mapping[int, float], least: float) -> "Problem":
        """The same problem with one more rule: Σ term·count ≥ least."""
        book = RuleBook(self.rules)
        book.at_least(rule, terms, least)
        return replace(self, rules=book.rules())

    @cached_property
    def subproblem(self) -> Subproblem | None:
        """The choices that are open; None if it is already plain that no plan meets the rules."""
        return self.whole_subproblem().narrowed()

    def whole_subproblem(self) -> Subproblem:
        """Every column and every rule, with nothing fixed."""
        budget, slop = self.prices.scale(self.budget)
        cost, columns = self.prices.scaled, len(self.upper)
        upper = np.minimum(np.minimum(self.upper, MAX_COUNT), affordable(budget, cost))
        switch = np.full(columns, -1)
        switch[list(self.layout.units.values())] = list(self.layout.units)
        rows = self.rules.rows(upper)
        numbers, fixed, row_ids = np.arange(columns), np.zeros(columns), np.arange(len(rows))
        return Subproblem(
            numbers, fixed, upper, switch, cost, budget, slop, rows, row_ids, self.objective
        )

    def fits(self, counts: Floats) -> bool:
        """The exact check that every plan passes before it is returned."""
        if ((counts < 0) | (counts > self.upper) | (counts != np.rint(counts))).any():
            return False
        if self.rules.labels and self.rules.broken_rows(counts).size:
            return False
        return self.prices.fit(counts, self.budget)

    def cost(self, counts: Floats) -> float:
        return float(self.prices.total(counts))

    def design(self, counts: Floats) -> Design:
        """The pool, with the copies and sizes of a plan."""
        design = self.pool.design
        se = design.se.copy()
        for study, units in self.layout.units.items():
            se[study] /= np.sqrt(max(counts[units], 1.0))
        return replace(design, count=self.pool.counts(counts[: len(self.layout.studies)]), se=se)

    def purchases(self, counts: Floats) -> list[Purchase]:
        layout = self.layout
        funded = np.flatnonzero(counts[: len(layout.studies)]).tolist()
        sizes = {study: int(counts[units]) for study, units in layout.units.items()}
        return [Purchase(layout.studies[i].name, int(counts[i]), sizes.get(i)) for i in funded]

    def tidied(self, counts: Floats) -> Floats:
        """The same studies, with no set-up that none of them requires."""
        return self.counts(self.purchases(counts)) if self.layout.setups else counts

    def counts(self, purchases: Iterable[Purchase]) -> Floats:
        """The columns of a plan given by name, with the set-ups that its studies require."""
        layout = self.layout
        counts = np.zeros(len(layout))
        waiting = []
        for name, copies, units in purchases:
            column = layout.column[name]
            counts[column] = copies
            if copies:
                waiting.append(name)
                if column in layout.units:
                    counts[layout.units[column]] = units or 0
                if column in layout.flags:
                    counts[layout.flags[column]] = 1
        while waiting:
            for name in self.prerequisites.waits_for(waiting.pop()):
                column = layout.column[name]
                if column >= len(layout.studies) and not counts[column]:
                    counts[column] = 1
                    waiting.append(name)
        return counts
