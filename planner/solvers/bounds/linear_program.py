"""The relaxation of a subproblem with rules, pairs or sizes, as a linear program in HiGHS."""

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Multipliers, ReducedCosts, Relaxation
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.milp.cuts import cuts_for, rounds_of_cuts
from planner.solvers.milp.highs import HighsModel
from planner.solvers.milp.linear import LinearModel, row_scales
from planner.solvers.milp.outer_approximation import OuterApproximation
from planner.solvers.model.subproblem import Subproblem

_CUT_ROUNDS = 25


class LinearRelaxation:
    """Keeps its cuts and its basis from one solve to the next."""

    def __init__(self, subproblem: Subproblem, clock: Clock, tolerance: float) -> None:
        self._subproblem, self._clock, self._tolerance = subproblem, clock, tolerance
        self._model = model = LinearModel.of(subproblem)
        self._cuts = cuts_for(model, subproblem)
        model.goal[self._cuts.total] = 1.0
        self._rule_scales = row_scales(subproblem.rows)
        # Row 0 is the budget, which the model may have rescaled and eased.
        row = model.blocks[0]
        self._money = row.value[0] / subproblem.cost[row.column[0]] if row.value.size else 0.0
        self._highs = HighsModel(model, clock)

    def solve(self, part: Subproblem, budget: float) -> Relaxation | None:
        """Relax a part of the subproblem, at the whole one's budget. None if infeasible."""
        subproblem, model, cuts = self._subproblem, self._model, self._cuts
        counted = len(subproblem)
        lower = model.lower[:counted] = subproblem.restrict(part.fixed)
        upper = model.upper[:counted] = subproblem.restrict(part.expand(part.upper))
        self._highs.set_limit(
            0, model.blocks[0].limit[0] + (budget - subproblem.budget) * self._money
        )
        solved = None
        for outcome in rounds_of_cuts(
            lambda: self._highs.relax(GRACE_SECONDS),
            lambda values: not self._clock.expired and cuts.separate(values, self._tolerance),
            _CUT_ROUNDS,
        ):
            if outcome.bound == -np.inf:
                return None
            solved = solved if outcome.values is None else outcome
        if solved is None or solved.values is None:
            return Relaxation(0 * part.upper, ReducedCosts(part, cuts.most, 0.0, 0 * part.upper))
        counts = part.restrict(subproblem.expand(np.clip(solved.values[:counted], lower, upper)))
        price = float(solved.duals[0] * self._money * cuts.unit)
        if isinstance(cuts, OuterApproximation):
            return Relaxation(counts, DualBound(part, self._multipliers(cuts, solved.duals, price)))
        reduced = solved.reduced[np.searchsorted(subproblem.columns, part.columns)] * cuts.unit
        return Relaxation(counts, ReducedCosts(part, solved.bound * cuts.unit, price, reduced))

    def _multipliers(self, cuts: OuterApproximation, duals: Floats, price: float) -> Multipliers:
        subproblem = self._subproblem
        rules = np.zeros(subproblem.row_ids.max(initial=-1) + 1)
        rules[subproblem.row_ids] = (
            duals[1 : 1 + len(subproblem.rows)] * self._rule_scales * cuts.unit
        )
        return Multipliers.at(subproblem, *cuts.multipliers(duals), price, rules)
