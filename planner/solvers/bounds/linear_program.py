"""The relaxation of a subproblem with rules, pairs or sizes, as a linear program in HiGHS."""

from typing import Any

import highspy
import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import Multipliers
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.milp.linear import SHARED_OPTIONS, LinearModel, row_scales
from planner.solvers.milp.outer_approximation import OuterApproximation, crude_bound
from planner.solvers.model.subproblem import Subproblem

_CUT_ROUNDS = 25


class LinearRelaxation:
    """Keeps its cuts and its basis from one solve to the next."""

    def __init__(self, subproblem: Subproblem, clock: Clock, tolerance: float) -> None:
        self._subproblem, self._clock, self._tolerance = subproblem, clock, tolerance
        self._model = model = LinearModel.of(subproblem)
        self._cuts = OuterApproximation(model, subproblem, crude_bound(subproblem) or 1.0)
        self._rule_scales = row_scales(subproblem.rows)
        # Row 0 is the budget, which the model may have rescaled and eased.
        row = model.blocks[0]
        self._money = row.value[0] / subproblem.cost[row.column[0]] if row.value.size else 0.0
        self._lower, self._upper = model.lower.copy(), model.upper.copy()
        self._highs: Any = highspy.Highs()
        for option, value in (SHARED_OPTIONS | {"presolve": "off"}).items():
            self._highs.setOptionValue(option, value)
        self._highs.addVars(len(self._upper), self._lower, self._upper)
        self._highs.changeColCost(self._cuts.total, -1.0)
        self._blocks = 0

    def solve(
        self, lower: Floats, upper: Floats, budget: float
    ) -> tuple[Floats, Multipliers] | None:
        """The best counts within these bounds, and their multipliers; None if there are none."""
        highs, counted = self._highs, len(lower)
        moved = (lower != self._lower[:counted]) | (upper != self._upper[:counted])
        if (columns := np.flatnonzero(moved)).size:
            self._lower[:counted], self._upper[:counted] = lower, upper
            highs.changeColsBounds(len(columns), columns, lower[columns], upper[columns])
        limit = self._model.blocks[0].limit[0] + (budget - self._subproblem.budget) * self._money
        values, duals = lower, None
        for _ in range(_CUT_ROUNDS):
            self._add_new_rows()
            highs.changeRowBounds(0, -np.inf, limit)
            # HiGHS's limit is on all its runs together.
            seconds = max(highs.getRunTime() + self._clock.remaining, GRACE_SECONDS)
            highs.setOptionValue("time_limit", seconds)
            highs.run()
            status = highs.getModelStatus()
            if status == highspy.HighsModelStatus.kInfeasible:
                return None
            if status != highspy.HighsModelStatus.kOptimal:
                break
            solution = highs.getSolution()
            values, duals = np.array(solution.col_value), solution.row_dual
            if self._clock.expired or not self._cuts.separate(values, self._tolerance):
                break
        # If HiGHS gave up at once, any multipliers still give a bound, if a poor one.
        prices = np.maximum(-np.array(duals or [0.0] * highs.getNumRow()), 0.0)
        return np.clip(values[:counted], lower, upper), self._multipliers(prices)

    def _multipliers(self, duals: Floats) -> Multipliers:
        subproblem, unit = self._subproblem, self._cuts.unit
        rules = np.zeros(subproblem.row_ids.max(initial=-1) + 1)
        rules[subproblem.row_ids] = duals[1 : 1 + len(subproblem.rows)] * self._rule_scales * unit
        price = float(duals[0] * self._money * unit)
        return Multipliers.at(subproblem, *self._cuts.multipliers(duals), price, rules)

    def _add_new_rows(self) -> None:
        model = self._model
        if self._blocks < len(model.blocks):
            new = model.rows(self._blocks)
            starts = np.searchsorted(new.row, np.arange(len(new)))
            lower = np.full(len(new), -np.inf)
            self._highs.addRows(
                len(new), lower, new.limit, len(new.value), starts, new.column, new.value
            )
            self._blocks = len(model.blocks)
