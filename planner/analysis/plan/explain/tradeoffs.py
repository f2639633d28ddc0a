"""How a plan's precision divides among its studies, and how it stands beside experiments alone."""

import math
from dataclasses import dataclass

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, totals
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan, only_experiments
from planner.solvers.cheapest import cheapest
from planner.solvers.heuristics.interval import NOMINAL_SES


@dataclass(frozen=True)
class Contributions:
    """For each study and set-up, in the order of the problem's columns.

    Attributes
    ----------
    share
        Of the precision. What is short of 1 comes from completed studies and priors.
    loss
        The share of the precision lost without the study, with nothing bought in its place.
    """

    spend: Floats
    share: Floats
    loss: Floats


def contributions(portfolio: Portfolio) -> Contributions:
    problem, counts = portfolio.problem, portfolio.counts
    objective, owner = problem.objective, problem.layout.owner
    sums = objective.information(counts)
    balance, trust = kernel.multipliers(kernel.Information(*sums), objective.mismatch)
    # At κ = 1 the tangent's terms add up to P, and mismatch scales them all by κ.
    slopes = np.array(kernel.tangent(balance, np.ones_like(trust), 0.0)[0]) * trust
    terms = (slopes[:, objective.group] * objective.gains).sum(axis=0) * objective.amounts(counts)
    loss = -objective.changes(counts, np.zeros_like(counts))
    candidates = len(problem.layout.studies)
    partner = problem.pool.design.partner[:candidates]
    for control in np.flatnonzero(
        (counts[:candidates] > 0) & (partner >= 0) & (partner < candidates)
    ):
        # A paired control goes with its study.
        without = counts.copy()
        without[[control, partner[control]]] = 0.0
        loss[partner[control]] = portfolio.precision - objective.precision(without)
    total = portfolio.precision or 1.0
    spend = counts * problem.prices.written
    return Contributions(*(totals(owner, part) for part in (spend, terms / total, loss / total)))


def same_by_experiments(plan: Plan) -> tuple[Portfolio, bool] | None:
    """The cheapest plan of experiments that is as precise, and True; or else their best.

    A plan whose real interval is wide gets credit only for the precision of that interval.
    """
    gap = max(plan.settings.gap, 1e-3)
    precision = (NOMINAL_SES / plan.width) ** 2 if plan.is_wide else plan.precision
    found = cheapest(only_experiments(plan.problem), precision, "exact", gap, plan.aside_clock())
    return (Portfolio(plan.problem, found.counts), found.reached) if found else None


def break_even_mismatch(plan: Portfolio, rival: Portfolio) -> float | None:
    """The mismatch in every family at which the plan is no more precise than its rival.

    Infinite if it stays ahead at any mismatch, and None if it is behind even at none.
    """
    objective = plan.problem.objective
    sums = np.stack([objective.information(p.counts) for p in (plan, rival)], axis=1)
    doubted = np.arange(objective.groups) < objective.groups - 1

    def ahead(mismatch: Floats) -> np.ndarray:
        variance = mismatch[:, None, None] ** 2 * doubted
        precision = kernel.family_precision(kernel.Information(*sums), variance).sum(axis=-1)
        return precision[:, 0] >= precision[:, 1] * (1 - 1e-12)

    low, high = 1e-6 * plan.se, 1e6 * plan.se
    at_ends = ahead(np.array([low, high]))
    if not at_ends[0] or at_ends[1]:
        return math.inf if at_ends[0] else None
    for _ in range(6):
        grid = np.geomspace(low, high, 65)
        first_behind = int(np.argmin(ahead(grid)))
        low, high = grid[first_behind - 1], grid[first_behind]
    return float(high)
