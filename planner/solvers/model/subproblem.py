"""What is still open in a problem, once bounds have fixed some of its columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import DIRECT
from planner.solvers.model.objective import Objective
from planner.solvers.model.precision import Precision
from planner.solvers.model.rules import Rows

_PROPAGATION_PASSES = 30


@dataclass(frozen=True)
class Subproblem:
    """Choose whole counts from 0 to `upper`, within `budget` and `rows`, on top of `fixed`.

    Attributes
    ----------
    columns
        Where each open column stands in the whole problem.
    fixed
        The least count of every column of the whole problem.
    switch
        For the units of a sized study, the open column that funds it; otherwise -1.
    budget, slop
        The money left, never understated, and by how much rounding may overstate it.
    row_ids
        Where each of the rows stands among the whole problem's.
    """

    columns: Ints
    fixed: Floats
    upper: Floats
    switch: Ints
    cost: Floats
    budget: float
    slop: float
    rows: Rows
    row_ids: Ints
    objective: Objective

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def precision(self) -> Precision:
        """The objective of a subproblem that asks for the precision of one question."""
        assert isinstance(self.objective, Precision)
        return self.objective

    def expand(self, counts: Floats) -> Floats:
        """Return counts of the open columns as those of the whole problem."""
        whole = self.fixed.copy()
        whole[self.columns] += counts
        return whole

    def restrict(self, whole: Floats) -> Floats:
        """Return the open columns' counts that are nearest to a plan of the whole problem."""
        return np.clip(whole[self.columns] - self.fixed[self.columns], 0.0, self.upper)

    def spare(self, counts: Floats) -> Floats:
        """Return the money that is certainly left after one plan, or after each of several."""
        return self.budget - self.slop - counts @ self.cost

    @cached_property
    def is_knapsack(self) -> bool:
        """Whether only the budget binds, and each column adds a fixed weight to one sum."""
        objective = self.objective
        if len(self.rows) or not isinstance(objective, Precision):
            return False
        if objective.saturates or not objective.is_series:
            return False
        if objective.base[DIRECT, :-1].any() and not objective.kernel.is_additive:
            return False
        return not objective.gains[DIRECT, objective.group < objective.groups - 1].any()

    @cached_property
    def helps_a_rule(self) -> Bools:
        """The columns that some row wants more of, such as prerequisites."""
        helps = np.zeros(len(self), dtype=bool)
        helps[self.rows.column[self.rows.value < 0]] = True
        return helps

    @cached_property
    def needs(self) -> tuple[Ints, Ints]:
        """Pairs of columns, of which the first is 0 unless the second, a yes or no, is 1."""
        rows = self.rows
        is_pair = (np.bincount(rows.row, minlength=len(rows)) == 2) & (rows.limit == 0)
        column = rows.column[is_pair[rows.row]].reshape(-1, 2)
        value = rows.value[is_pair[rows.row]].reshape(-1, 2)
        linked = (value[:, 0] > 0) & (value[:, 1] < 0) & (self.upper[column[:, 1]] == 1)
        return column[linked, 0], column[linked, 1]

    def narrowed(
        self, lower: Floats | None = None, upper: Floats | None = None
    ) -> "Subproblem | None":
        """Return the part within these bounds, after propagation; None if it is infeasible."""
        lower = np.zeros(len(self)) if lower is None else np.maximum(lower, 0.0)
        upper = self.upper.copy() if upper is None else np.minimum(upper, self.upper)
        if not self._propagate(lower, upper):
            return None
        is_open = upper > lower
        kept = np.flatnonzero(is_open)
        position = np.full(len(self) + 1, -1)
        position[kept] = np.arange(len(kept))
        rows, live = self._live_rows(lower, upper, position)
        return Subproblem(
            columns=self.columns[kept],
            fixed=self.expand(lower),
            upper=(upper - lower)[kept],
            switch=position[self.switch[kept]],
            cost=self.cost[kept],
            budget=self.budget - float(self.cost @ lower),
            slop=self.slop,
            rows=rows,
            row_ids=self.row_ids[live],
            objective=self.objective.beyond(lower, kept),
        )

    def _propagate(self, lower: Floats, upper: Floats) -> bool:
        """Tighten the bounds in place. False if they cross."""
        rows = self.rows
        rises, size = rows.value > 0, np.abs(rows.value)
        for passes_left in range(_PROPAGATION_PASSES, -1, -1):
            left = self.budget - self.cost @ lower
            if left < 0 or (lower > upper).any():
                return False
            np.minimum(upper, lower + affordable(left, self.cost), out=upper)
            if not len(rows):
                break
            low, high = lower[rows.column], upper[rows.column]
            room = rows.limit - rows.total(rows.value * np.where(rises, low, high))
            if (room < 0).any():
                return False
            steps = room[rows.row] // size
            tight = steps < high - low
            if not (passes_left and tight.any()):
                break
            down, up = tight & rises, tight & ~rises
            np.minimum.at(upper, rows.column[down], (low + steps)[down])
            np.maximum.at(lower, rows.column[up], (high - steps)[up])
        return True

    def _live_rows(self, lower: Floats, upper: Floats, position: Ints) -> tuple[Rows, Bools]:
        """Return the rows that some counts within the bounds could still break."""
        rows = self.rows
        if not len(rows):
            return rows, np.zeros(0, dtype=bool)
        limit = rows.slack(lower)
        live = rows.total(np.maximum(rows.value, 0.0) * (upper - lower)[rows.column]) > limit
        entries = live[rows.row] & (position[rows.column] >= 0)
        row = (np.cumsum(live) - 1)[rows.row[entries]]
        return Rows(row, position[rows.column[entries]], rows.value[entries], limit[live]), live


def affordable(money: Floats | float, cost: Floats) -> Floats:
    """Return how many copies the money buys: without end where they are free."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(cost > 0, np.floor(money / cost), np.inf)
