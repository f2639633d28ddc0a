"""A subproblem and a goal as one linear model, which relaxations and integer programs share."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from estimators.arrays import Floats
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.curves import NARROW_FAN
from planner.solvers.milp.cuts import cuts_for
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.subproblem import Subproblem


class Program:
    """Maximises the subproblem's value or, given a target for that, minus the cost.

    Attributes
    ----------
    offset, unit
        A plan's score, as `Incumbent` has it, is offset + unit × the model's goal.
    most
        A bound on the score that needs no solving.
    money
        What a unit of cost amounts to in row 0, the budget.
    """

    def __init__(
        self,
        subproblem: Subproblem,
        target: float | None = None,
        fixed_cost: float = 0.0,
        scale: float | None = None,
    ) -> None:
        self.subproblem = subproblem
        self.target = target
        self.model = model = LinearModel.of(subproblem)
        row = model.blocks[0]
        self.money = row.value[0] / subproblem.cost[row.column[0]] if row.value.size else 0.0
        self.budget_limit = float(row.limit[0])
        if target is not None and target > 0:
            scale = target
        self.cuts = cuts = cuts_for(model, subproblem, scale)
        self.separators: list[Callable[[Floats, float], bool]] = [cuts.separate]
        if target is None:
            self.offset, self.unit, self.most = 0.0, cuts.unit, cuts.most
            model.goal[cuts.total] = 1.0
            return
        self.offset = -fixed_cost
        self.most = self.offset if target <= cuts.most else -math.inf
        # Costs that stay whole let HiGHS round its bounds.
        is_small = SPAN <= subproblem.budget < 1e5 or not subproblem.budget
        self.unit = 1.0 if is_small else subproblem.budget / SPAN
        model.goal[: len(subproblem)] = -subproblem.cost / self.unit
        least = max(model.lower[cuts.total], target / cuts.unit)
        model.lower[cuts.total] = min(least, model.upper[cuts.total])

    @classmethod
    def of(cls, search: Incumbent, subproblem: Subproblem, near: Sequence[Floats]) -> "Program":
        """Return the program of a search's goal, with cuts near these plans."""
        fixed_cost = float(search.problem.prices.scaled @ subproblem.fixed)
        scale = search.bound if 0 < search.bound < math.inf else None
        program = cls(subproblem, search.goal.target, fixed_cost, scale)
        for counts in near:
            program.cuts.touch(subproblem.restrict(counts), NARROW_FAN)
        return program

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Add cuts where a solution overstates by this share. Return whether there were any."""
        added = [separate(values, tolerance) for separate in self.separators]
        return any(added)

    def score(self, goal: float) -> float:
        return self.offset + self.unit * goal

    def goal(self, score: float) -> float:
        return (score - self.offset) / self.unit

    def counts(self, values: Floats) -> Floats:
        """Return the counts of a solution that is whole but for HiGHS's tolerance."""
        return np.floor(values[: len(self.subproblem)] + 1e-6)
