"""What kind of plan a portfolio is, and how its money divides among the kinds of study."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from planner.analysis.plan.portfolio import Portfolio

SPENDING = ("experiments", "observational", "calibration", "set-ups")


class Mix(NamedTuple):
    """Whether a plan funds experiments, and in which families it funds any study."""

    experiments: bool
    families: tuple[str, ...]

    @classmethod
    def of(cls, portfolio: Portfolio) -> "Mix":
        pool, candidates = portfolio.problem.pool, len(portfolio.problem.layout.studies)
        funded = sorted(
            set(pool.design.family[np.flatnonzero(portfolio.counts[:candidates])].tolist())
        )
        return cls(-1 in funded, tuple(pool.families[family] for family in funded if family >= 0))

    @property
    def kind(self) -> str:
        """`experiments`, `observational` (with any controls), `mixed`, or `nothing`."""
        if self.families:
            return "mixed" if self.experiments else "observational"
        return "experiments" if self.experiments else "nothing"


def spending(portfolio: Portfolio) -> Floats:
    """The cost under each heading of `SPENDING`."""
    problem, layout = portfolio.problem, portfolio.problem.layout
    headings = np.full(len(layout.names), len(Kind))
    headings[: len(layout.studies)] = problem.pool.design.kind[: len(layout.studies)]
    spend = portfolio.counts * problem.prices.written
    return np.bincount(headings[layout.owner], spend, len(SPENDING)).astype(float)
