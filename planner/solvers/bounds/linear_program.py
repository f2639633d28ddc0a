"""The relaxation of a subproblem with rules, pairs or sizes, as a linear program in HiGHS."""

import math

import numpy as np

from planner.solvers.bounds.lagrangian import DualBound, Multipliers, ReducedCosts, Relaxation
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.milp.cuts import rounds_of_cuts
from planner.solvers.milp.highs import HighsModel, Outcome
from planner.solvers.milp.linear import row_scales
from planner.solvers.milp.outer_approximation import OuterApproximation
from planner.solvers.milp.program import Program
from planner.solvers.model.subproblem import Subproblem

_CUT_ROUNDS = 30
# A relaxation that overstates by more than this share misleads the choice of a branch.
_ROUGH = 3e-3


class LinearRelaxation:
    """Keeps its cuts and its basis from one solve to the next."""

    def __init__(self, program: Program, clock: Clock) -> None:
        self.program = program
        self.highs = HighsModel(program.model, clock)
        self._clock = clock

    def solve(self, tolerance: float, floor: float = -math.inf, share: float = 0.0) -> Outcome:
        """Solve within the model's bounds, and cut until the solution overstates by `tolerance`.

        It stops early once the bound is below `floor`, a value of the model's goal, or overstates
        by less than this `share` of its lead over the floor.
        """
        program, solved = self.program, Outcome(None, math.inf)

        def separate(values: np.ndarray) -> bool:
            if solved.bound < floor or self._clock.expired:
                return False
            lead = (solved.bound - floor) / max(abs(values[program.cuts.total]), 1.0)
            enough = max(tolerance, min(share * lead, _ROUGH)) if share else tolerance
            return program.separate(values, enough)

        for outcome in rounds_of_cuts(
            lambda: self.highs.relax(GRACE_SECONDS), separate, _CUT_ROUNDS
        ):
            if outcome.bound < math.inf:
                solved = outcome
        return solved

    def of_part(self, part: Subproblem, budget: float, tolerance: float) -> Relaxation | None:
        """Relax a part of the subproblem, at the whole one's budget. None if it is infeasible."""
        program = self.program
        subproblem, model = program.subproblem, program.model
        model.lower[: len(subproblem)] = subproblem.restrict(part.fixed)
        model.upper[: len(subproblem)] = subproblem.restrict(part.expand(part.upper))
        self.highs.set_limit(0, program.budget_limit + (budget - subproblem.budget) * program.money)
        outcome = self.solve(tolerance)
        if outcome.values is not None:
            return self.relaxation(part, outcome)
        if outcome.bound < math.inf:
            return None
        # HiGHS gave up, which leaves only the crude bound.
        nothing = np.zeros(len(part))
        return Relaxation(nothing, ReducedCosts(part, program.cuts.most, 0.0, nothing))

    def relaxation(self, part: Subproblem, outcome: Outcome) -> Relaxation:
        """Return what a solve within a part's bounds says about the value of that part's plans."""
        assert outcome.values is not None
        subproblem, cuts = self.program.subproblem, self.program.cuts
        counts = part.restrict(subproblem.expand(outcome.values[: len(subproblem)]))
        if (multipliers := self.multipliers(outcome)) is not None:
            return Relaxation(counts, DualBound(part, multipliers))
        bound, reduced = cuts.most, np.zeros(len(part))
        if self.program.target is None:
            bound = outcome.bound * cuts.unit
            reduced = outcome.reduced[np.searchsorted(subproblem.columns, part.columns)] * cuts.unit
        return Relaxation(counts, ReducedCosts(part, bound, self.price(outcome), reduced))

    def price(self, outcome: Outcome) -> float:
        """Return the value that a unit of money buys at a solution."""
        program = self.program
        price = outcome.duals[0] * program.money
        if program.target is not None:
            price += 1.0 / program.unit
        return float(price * program.cuts.unit / self._worth(outcome))

    def multipliers(self, outcome: Outcome) -> Multipliers | None:
        """Return the multipliers of a Lagrangian bound, if the objective is a sum over families."""
        subproblem, cuts = self.program.subproblem, self.program.cuts
        if not isinstance(cuts, OuterApproximation):
            return None
        if subproblem.precision.kernel.coupling is not None:
            return None
        duals = outcome.duals / self._worth(outcome)
        rules = np.zeros(subproblem.row_ids.max(initial=-1) + 1)
        scales = row_scales(subproblem.rows) * cuts.unit
        rules[subproblem.row_ids] = duals[1 : 1 + len(subproblem.rows)] * scales
        return cuts.multipliers(self.highs.rows, duals, self.price(outcome), rules)

    def _worth(self, outcome: Outcome) -> float:
        """Return what the goal gains for a unit of value: 1, unless the goal is the least cost."""
        if self.program.target is None:
            return 1.0
        return max(-float(outcome.reduced[self.program.cuts.total]), 1e-30)
