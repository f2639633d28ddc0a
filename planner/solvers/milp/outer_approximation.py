"""Precision in a linear model: bounded by tangents, which are added where they are needed.

Precision is concave in the counts, through two shapes. A family's two sides combine as
conductances in series, and both a family with mismatch and a sized study saturate, as
x/(1 + s·x). Each tangent holds for every plan, so the model's optimum is always a true bound.
"""

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from planner.solvers.milp.curves import (
    COARSE_FAN,
    LOOSE,
    NARROW_FAN,
    WIDE_FAN,
    Amounts,
    Saturations,
)
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem


class OuterApproximation:
    """Adds a column `total` to a model: at most a subproblem's precision divided by `unit`.

    The subproblem's columns must be the model's first, and `scale` about the precision sought.
    """

    def __init__(self, model: LinearModel, subproblem: Subproblem, scale: float | None) -> None:
        self._model, self._subproblem = model, subproblem
        objective = subproblem.precision
        self._known = np.isinf(objective.base[1])
        base = np.where(np.isinf(objective.base), 0.0, objective.base)
        reach = _reach(subproblem)
        self._unit = np.where(np.isfinite(reach) & (reach > 0), reach / SPAN, 1.0)
        self._live = np.isfinite(reach) & (reach > 0)
        self._sums = model.add_columns(LOOSE * self._live)

        self._amounts = Amounts(model, subproblem, objective.saturation)
        self._define_sums(base)

        most = kernel.family_precision(kernel.Information(*reach))
        self._unmatched_unit = np.where(most > 0, most / SPAN, 1.0)
        self._unmatched = model.add_columns(LOOSE * (most > 0))
        self._two_sided = np.flatnonzero((reach[0] > 0) & (reach[1] > 0) & ~self._known)
        # With λ at 0 and 1: a family is worth no more than either of its sides.
        everyone = np.flatnonzero(most > 0)
        self._balance(everyone, np.zeros((len(everyone), 1)))
        unknown = everyone[~self._known[everyone]]
        self._balance(unknown, np.ones((len(unknown), 1)))
        self._touch_series(self._two_sided, reach, COARSE_FAN)

        self._doubted = np.flatnonzero((objective.mismatch > 0) & (most > 0))
        doubted, unit = self._doubted, self._unmatched_unit
        switch = np.full(len(doubted), -1)
        self._mismatches = Saturations(
            model,
            self._unmatched[doubted],
            unit[doubted],
            most[doubted],
            objective.mismatch[doubted],
            switch,
        )
        parts, units = self._unmatched.copy(), unit * (most > 0)
        parts[doubted], units[doubted] = self._mismatches.output, self._mismatches.unit
        self.most = float(objective.group_precisions(reach).sum())
        self.unit = (scale or self.most or 1.0) / SPAN
        self.total = int(model.add_columns([units.sum() * LOOSE / self.unit])[0])
        model.add_dense([[self.total, *parts]], [[1.0, *(-units / self.unit)]], 0.0)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        """Add tangents at and around a plan, which may be fractional."""
        self._amounts.touch(counts, fan)
        sums = self._subproblem.precision.information(counts)
        self._touch_series(self._two_sided, sums, fan)
        unmatched = kernel.family_precision(kernel.Information(*sums))[self._doubted]
        self._mismatches.touch(unmatched, fan, np.flatnonzero(unmatched))

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Add tangents where a solution of the model overstates. False if it does nowhere."""
        blocks = len(self._model.blocks)
        self._amounts.curves.separate(values, tolerance)
        self._mismatches.separate(values, tolerance)
        sums = np.maximum(values[self._sums], 0.0) * self._unit
        true = kernel.family_precision(kernel.Information(*sums)) / self._unmatched_unit
        over = (values[self._unmatched] > true * (1.0 + tolerance) + 1e-9)[self._two_sided]
        self._touch_series(self._two_sided[over], sums, NARROW_FAN)
        return len(self._model.blocks) > blocks

    def multipliers(self, duals: Floats) -> tuple[Floats, Floats]:
        """The (λ, κ) of a tangent that is nowhere above the mix of cuts that these duals make."""
        live = self._live
        observed, control, direct = np.sqrt(duals[self._sum_rows] * self.unit / self._unit) * live
        both, in_series = observed + control, live[0] & (live[1] | self._known)
        balance = np.where(in_series, control / np.where(both > 0, both, 1.0), live[0])
        trust = np.minimum(np.where(in_series, both, 1.0), np.where(live[2], direct, 1.0))
        return balance, np.where(
            self._subproblem.precision.mismatch > 0, np.minimum(trust, 1.0), 1.0
        )

    def _define_sums(self, base: Floats) -> None:
        objective = self._subproblem.precision
        source, unit = self._amounts.column, self._amounts.unit
        part, column = np.nonzero(objective.gains)
        cell = part * objective.groups + objective.group[column]
        value = -objective.gains[part, column] * unit[column] / self._unit.ravel()[cell]
        row = np.append(np.arange(base.size), cell)
        order = np.argsort(row, kind="stable")
        columns = np.append(self._sums, source[column])[order]
        values = np.append(np.ones(base.size), value)[order]
        limit = np.maximum(base / self._unit, 0.0).ravel()
        first = sum(map(len, self._model.blocks))
        self._sum_rows = first + np.arange(base.size).reshape(base.shape)
        self._model.blocks.append(Rows(row[order], columns, values, limit))

    def _touch_series(self, groups: Ints, sums: Floats, fan: Floats) -> None:
        groups = groups[(sums[0, groups] > 0) & (sums[1, groups] > 0)]
        observed, control = sums[0, groups, None] * fan, sums[1, groups, None]
        self._balance(
            groups, kernel.multipliers(kernel.Information(observed, control, 0 * control), 0.0)[0]
        )

    def _balance(self, groups: Ints, balance: Floats) -> None:
        """One tangent for each group and each λ in its row of `balance`."""
        if not groups.size:
            return
        slopes, _ = kernel.tangent(balance, np.ones_like(balance), 0.0)
        unit = (self._unit * self._live)[:, groups]
        scaled = np.array(slopes) * (unit / self._unmatched_unit[groups])[..., None]
        values = np.concatenate([np.ones((1, *balance.shape)), -scaled]).reshape(4, -1).T
        columns = np.vstack([self._unmatched[groups], self._sums[:, groups]]).T
        self._model.add_dense(columns.repeat(balance.shape[1], axis=0), values, 0.0)


def _reach(subproblem: Subproblem) -> Floats:
    """The most that each sum could be, with the whole budget spent on it alone."""
    objective = subproblem.precision
    gains = np.maximum(objective.gains, 0.0)
    most = gains * objective.amounts(subproblem.upper)
    priced = subproblem.cost > 0
    rate = np.zeros_like(objective.base)
    for part in range(3):
        np.maximum.at(
            rate[part], objective.group[priced], gains[part, priced] / subproblem.cost[priced]
        )
    within_budget = rate * subproblem.budget + objective.by_group(most * ~priced)
    return np.maximum(objective.base, 0.0) + np.minimum(objective.by_group(most), within_budget)
