"""The relaxation of a problem with no rule but its budget, solved by value per cost.

Within one side of a family (its observational studies, or its controls) the order of value per
cost never changes, so only the depth into each side is to be found. Let t be 1/√(weight per cost)
of a side's last study. At the optimum both sides have weight s/t for one s, and money is worth
1/q² with q = (1 + τ²·direct)·(t_observed + t_control) + τ²·s. All of these, and the spend, are
piecewise linear in s. So the optimum is an interpolation between sorted studies, and exact.
Here τ² is all the variance that is a family's own. What families share is in `shared_path`.
"""

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.kernel import (
    CONTROL,
    OBSERVED,
    PAIRED,
    Information,
    family_precision,
    pool_families,
)
from planner.solvers.bounds.lagrangian import DualBound, Multipliers, Relaxation
from planner.solvers.bounds.shared_path import Curve, follow_path
from planner.solvers.model.precision import Precision
from planner.solvers.model.subproblem import Subproblem

# Makes a curve's q strictly increasing, so that it can be inverted.
_TILT = 1e-14


class _Side:
    """One side's studies in order of weight per cost, with t and the spend at each corner in s."""

    def __init__(self, subproblem: Subproblem, columns: Ints, weight: Floats, base: float) -> None:
        self.columns = columns
        upper = subproblem.upper[columns]
        self.costs = upper * subproblem.cost[columns]
        corners = np.zeros((2, len(columns) + 1))
        np.cumsum([upper * weight[columns], self.costs], axis=1, out=corners[:, 1:])
        corners[0] += base
        self.total, self.spent = corners[0, -1], corners[1]
        weights, self.spend = corners.repeat(2, axis=1)[:, 1:-1]
        self.t = np.sqrt(subproblem.cost[columns] / weight[columns]).repeat(2)
        self.s = np.maximum.accumulate(weights * self.t)
        self.base = base

    def at(self, s: Floats) -> tuple[Floats, Floats]:
        """Return t and the spend. Beyond both ends, the weight is constant."""
        if not len(self.columns):
            return s / self.total, np.zeros_like(s)
        t = np.maximum(np.interp(s, self.s, self.t), s / self.total)
        return np.minimum(t, s / self.base) if self.base else t, np.interp(s, self.s, self.spend)


class _Family:
    """A family's spend as the price of money falls. The experiments are a family of one side."""

    def __init__(self, group: int, sides: list[_Side], direct: float, mismatch: float) -> None:
        self.group, self.sides, self.direct, self.mismatch = group, sides, direct, mismatch
        self.s = np.sort(np.concatenate([side.s for side in sides]))
        t, self.spend = np.sum([side.at(self.s) for side in sides], axis=0)
        q = (1.0 + mismatch * direct) * t + mismatch * self.s
        self.q = np.maximum.accumulate(q) * (1.0 + _TILT * np.arange(len(q)))

    def depth(self, q: Floats) -> Floats:
        """Return s at these prices, continued as a line through the origin beyond both ends."""
        inside = np.interp(q, self.q, self.s)
        return inside * q / np.clip(q, self.q[0], self.q[-1])


def rank(subproblem: Subproblem) -> Relaxation:
    """Solve the relaxation of a subproblem that `is_knapsack`."""
    precision, kernel = subproblem.precision, subproblem.precision.kernel
    weight = precision.gains.sum(axis=0)
    counts = np.where(subproblem.cost == 0, subproblem.upper, 0.0)
    families = _families(subproblem, weight, precision.information(counts))
    # These multipliers stand if all can be bought, and for a family that has nothing to choose.
    everything = precision.information(np.where(weight > 0, subproblem.upper, 0.0))
    observed, both = everything[OBSERVED], everything[OBSERVED] + everything[CONTROL]
    balance = np.divide(observed, both, out=np.full(len(both), 0.5), where=both > 0)
    unmatched = family_precision(Information(*everything[:PAIRED]))
    terms = precision.terms(everything)
    weights = terms.precision
    if not kernel.is_additive:
        weights = pool_families(terms, kernel.bias, kernel.mismatch).weights
    for family in families:
        for side in family.sides:
            counts[side.columns] = subproblem.upper[side.columns] * (weights[family.group] > 0)
    price = 0.0
    if counts @ subproblem.cost > subproblem.budget:
        if kernel.is_additive:
            q, blend = _clearing_price([(f.q, f.spend) for f in families], subproblem.budget)
            depths = np.array([family.depth(q) @ blend for family in families])
        else:
            q, blend, depths, weights = _clear_shared(subproblem, families, terms.precision)
        price = float(blend @ q) ** -2
        for family, s in zip(families, depths, strict=True):
            t, spend = np.array([side.at(s) for side in family.sides]).T
            for side, money in zip(family.sides, spend, strict=True):
                share = np.clip((money - side.spent[:-1]) / side.costs, 0.0, 1.0)
                counts[side.columns] = subproblem.upper[side.columns] * share
            balance[family.group] = t[1:].sum() / t.sum()
            unmatched[family.group] = family.direct + s / t.sum()
    multipliers = _multipliers(precision, balance, unmatched, weights, price)
    return Relaxation(counts, DualBound(subproblem, multipliers))


def _multipliers(
    precision: Precision, balance: Floats, unmatched: Floats, weights: Floats, price: float
) -> Multipliers:
    """Return the tangent at each group's share of controls, precision before τ, and weight."""
    kernel, variance = precision.kernel, precision.unshared_variance
    s, t = float(kernel.bias @ weights), float(kernel.mismatch @ weights)
    residual = np.maximum(1.0 - kernel.bias * s - kernel.mismatch * t, 0.0)
    trusted = residual / (1.0 + variance * unmatched)
    drops = np.array([trusted * (1.0 - balance), trusted * balance, trusted, 0.0 * trusted])
    return Multipliers(drops**2, variance * (trusted * unmatched) ** 2, s, t, price, np.zeros(0))


def _clear_shared(
    subproblem: Subproblem, families: list[_Family], settled: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the clearing corners and their blend, each family's depth, and each group's weight.

    `settled` is the precision of the groups that have nothing to choose.
    """
    kernel = subproblem.precision.kernel
    is_shared = (kernel.bias > 0) | (kernel.mismatch > 0)
    alone = [(f.q, f.spend) for f in families if not is_shared[f.group]]
    curves = {f.group: Curve(f.s, f.q, f.spend) for f in families if is_shared[f.group]}
    for group in np.flatnonzero(is_shared & (settled > 0)).tolist():
        curves.setdefault(group, Curve(settled[[group]], np.ones(1), np.zeros(1)))

    def is_spent(q: float, spend: float) -> bool:
        return spend + sum(np.interp(q, *curve) for curve in alone) > subproblem.budget

    groups, spends = list(curves), list(alone)
    if groups:
        loadings = np.array([kernel.bias[groups], kernel.mismatch[groups]]).T
        corners, path = follow_path(list(curves.values()), loadings, is_spent)
        corners *= 1.0 + _TILT * np.arange(len(corners))
        along = zip(path.T, curves.values(), strict=True)
        spend = np.sum([np.interp(s, curve.s, curve.spend) for s, curve in along], axis=0)
        # Nothing is bought before the first corner, and at q = 0 money would have no finite price.
        spends.append((corners[1:], spend[1:]))
    q, blend = _clearing_price(spends, subproblem.budget)
    shared = np.zeros(len(is_shared))
    for group, s in zip(groups, path.T if groups else (), strict=True):
        shared[group] = np.interp(q, corners, s) * np.maximum(q / corners[-1], 1.0) @ blend
    # A depth of exactly 0 would leave the balance between a family's sides undefined.
    depths = [
        max(shared[f.group], 1e-30 * f.s[-1]) if is_shared[f.group] else f.depth(q) @ blend
        for f in families
    ]
    return q, blend, np.array(depths), shared / (blend @ q)


def _side_columns(subproblem: Subproblem, columns: Ints) -> list[Ints]:
    """Split columns, keeping their order, into two sides for each group: controls are second."""
    objective = subproblem.precision
    side = 2 * objective.group[columns] + (objective.gains[1, columns] > 0)
    ordered = columns[np.argsort(side.astype(np.int16), kind="stable")]
    ends = np.cumsum(np.bincount(side, minlength=2 * objective.groups)).tolist()
    return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _families(subproblem: Subproblem, weight: Floats, start: Floats) -> list[_Family]:
    objective = subproblem.precision
    priced = np.flatnonzero((weight > 0) & (subproblem.cost > 0))
    order = priced[np.argsort(subproblem.cost[priced] / weight[priced], kind="stable")]
    columns = _side_columns(subproblem, order)
    families = []
    for group, (observed, control, direct, _) in enumerate(start.T.tolist()):
        parts = [(columns[2 * group], observed)]
        if group < objective.groups - 1 and control < np.inf:
            parts.append((columns[2 * group + 1], control))
        offered = [len(members) > 0 for members, _ in parts]
        if any(offered) and all(base or len(members) for members, base in parts):
            sides = [_Side(subproblem, members, weight, base) for members, base in parts]
            families.append(
                _Family(group, sides, direct, float(objective.unshared_variance[group]))
            )
    return families


def _clearing_price(spends: list[tuple[Floats, Floats]], budget: float) -> tuple[Floats, Floats]:
    """Return the two corners in q between which the budget runs out, and the share of each."""
    q = np.sort(np.concatenate([corners for corners, _ in spends]))
    spend = np.sum([np.interp(q, *curve) for curve in spends], axis=0)
    after = min(max(int(np.searchsorted(spend, budget, side="right")), 1), len(q) - 1)
    step = spend[after] - spend[after - 1]
    share = min(max((budget - spend[after - 1]) / step, 0.0), 1.0) if step > 0 else 1.0
    return q[after - 1 : after + 1], np.array([1.0 - share, share])
