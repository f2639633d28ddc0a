"""The relaxation of a problem with no rule but its budget, solved by value per cost.

Within one side of a family (its observational studies, or its controls) the order of value per
cost never changes, so only the depth into each side is to be found. Let t be 1/√(weight per cost)
of a side's last study. At the optimum both sides have weight s/t for one s, and money is worth
1/q² with q = (1 + τ²·direct)·(t_observed + t_control) + τ²·s. All of these, and the spend, are
piecewise linear in s. So the optimum is an interpolation between sorted studies, and exact.
"""

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from planner.solvers.bounds.lagrangian import DualBound, Multipliers, Relaxation
from planner.solvers.model.subproblem import Subproblem

# Makes a curve's q strictly increasing, so that it can be inverted.
_TILT = 1e-14


class _Side:
    """One side's studies in order, with t and the spend at each corner in s."""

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
        """t and the spend. Before the first study and past the last, the weight is constant."""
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
        """s at these prices, continued as a line through the origin beyond both ends."""
        inside = np.interp(q, self.q, self.s)
        return inside * q / np.clip(q, self.q[0], self.q[-1])


def rank(subproblem: Subproblem) -> Relaxation:
    """Solve the relaxation of a subproblem that `is_knapsack`."""
    objective = subproblem.precision
    weight = objective.gains.sum(axis=0)
    counts = np.where(subproblem.cost == 0, subproblem.upper, 0.0)
    start = objective.information(counts)
    families = _families(subproblem, weight, start)
    for family in families:
        for side in family.sides:
            counts[side.columns] = subproblem.upper[side.columns]
    # These multipliers stand if all can be bought, and for a family that has nothing to choose.
    everything = objective.information(np.where(weight > 0, subproblem.upper, 0.0))
    balance, trust = kernel.multipliers(kernel.Information(*everything), objective.mismatch)
    price = 0.0
    if counts @ subproblem.cost > subproblem.budget:
        q, blend = _clearing_price(families, subproblem.budget)
        price = float(blend @ q) ** -2
        for family in families:
            s = family.depth(q) @ blend
            t, spend = np.array([side.at(s) for side in family.sides]).T
            for side, money in zip(family.sides, spend, strict=True):
                share = np.clip((money - side.spent[:-1]) / side.costs, 0.0, 1.0)
                counts[side.columns] *= share
            balance[family.group] = t[1:].sum() / t.sum()
            unmatched = family.direct + s / t.sum()
            trust[family.group] = 1.0 / (1.0 + family.mismatch * unmatched)
    return Relaxation(
        counts, DualBound(subproblem, Multipliers.at(subproblem, balance, trust, price))
    )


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
    for group, (observed, control, direct) in enumerate(start.T.tolist()):
        parts = [(columns[2 * group], observed)]
        if group < objective.groups - 1 and control < np.inf:
            parts.append((columns[2 * group + 1], control))
        offered = [len(members) > 0 for members, _ in parts]
        if any(offered) and all(base or len(members) for members, base in parts):
            sides = [_Side(subproblem, members, weight, base) for members, base in parts]
            families.append(_Family(group, sides, direct, float(objective.mismatch[group])))
    return families


def _clearing_price(families: list[_Family], budget: float) -> tuple[Floats, Floats]:
    """The two corners in q between which the budget runs out, and the share of each."""
    q = np.sort(np.concatenate([family.q for family in families]))
    spend = np.sum([np.interp(q, family.q, family.spend) for family in families], axis=0)
    after = min(max(int(np.searchsorted(spend, budget, side="right")), 1), len(q) - 1)
    step = spend[after] - spend[after - 1]
    share = min((budget - spend[after - 1]) / step, 1.0) if step > 0 else 1.0
    return q[after - 1 : after + 1], np.array([1.0 - share, share])
