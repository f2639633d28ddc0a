"""A linear model as arrays, scaled for HiGHS. The relaxation and the integer program share it."""

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem

# Sums and precisions are scaled to about this size, far above HiGHS's absolute tolerances.
SPAN = 1000.0
_STEEPEST = 1e12


class CutRows(Rows):
    """Rows that a model may forget, since they are found again whenever they are broken."""


class LinearModel:
    """Maximise goal·x over columns from `lower` to `upper`, within blocks of rows.

    The first columns are a subproblem's counts. Every bound on a column is finite.
    """

    def __init__(self, upper: Floats) -> None:
        self.lower, self.upper = np.zeros(len(upper)), upper.copy()
        self.whole = np.ones(len(upper), dtype=bool)
        self.goal = np.zeros(len(upper))
        self.blocks: list[Rows] = []

    @classmethod
    def of(cls, subproblem: Subproblem) -> "LinearModel":
        """The subproblem's counts, budget and rules. A finite budget is row 0."""
        model = cls(subproblem.upper)
        if subproblem.budget < np.inf:
            model.add_limits(budget_row(subproblem.cost, subproblem.budget))
        model.add_limits(subproblem.rows)
        return model

    @property
    def is_linear(self) -> bool:
        """Whether its rows so far are the whole truth, and no cut stands in for a curve."""
        return not any(isinstance(block, CutRows) and len(block) for block in self.blocks)

    def add_columns(self, upper: ArrayLike, *, lower: ArrayLike = 0.0, whole: bool = False) -> Ints:
        """Add a column for each of these upper bounds, and return their indices in that shape."""
        first = len(self.upper)
        self.upper = np.append(self.upper, upper)
        added = len(self.upper) - first
        self.lower = np.append(self.lower, np.full(np.shape(upper), lower))
        self.goal = np.append(self.goal, np.zeros(added))
        self.whole = np.append(self.whole, np.full(added, whole))
        return first + np.arange(added).reshape(np.shape(upper))

    def add_limits(self, rows: Rows) -> None:
        """Add rows in the user's units, rescaled if their numbers are far from HiGHS's range."""
        scale = row_scales(rows)
        # A rescaled row is eased a little, so that only the exact check ever refuses a near tie.
        limit = rows.limit * scale + np.where(scale == 1, 0.0, 1e-9 * np.abs(rows.limit * scale))
        self.blocks.append(Rows(rows.row, rows.column, rows.value * scale[rows.row], limit))

    def add_dense(
        self, columns: ArrayLike, values: ArrayLike, limit: ArrayLike, *, cuts: bool = False
    ) -> None:
        """Add rows of equal length, one for each row of `values`; as `CutRows` if they are `cuts`.

        A tangent too steep for HiGHS is emptied, which can only loosen a bound.
        """
        column, value = np.asarray(columns), np.asarray(values)
        if column.shape != value.shape:
            column, value = np.broadcast_arrays(column, value)
        row, place = np.nonzero(value * (np.abs(value).max(axis=1, keepdims=True) < _STEEPEST))
        limits = np.full(len(value), limit, dtype=float)
        kind = CutRows if cuts else Rows
        self.blocks.append(kind(row, column[row, place], value[row, place], limits))

    def rows(self, first_block: int = 0) -> Rows:
        return Rows.stacked(self.blocks[first_block:])


def budget_row(cost: Floats, budget: float) -> Rows:
    columns = np.flatnonzero(cost)
    return Rows(np.zeros_like(columns), columns, cost[columns], np.array([budget]))


def row_scales(rows: Rows) -> Floats:
    """Powers of two that bring each row's largest entry to between 1 and a million.

    A row with a unit entry is left alone: its large entry is a count, not a price.
    """
    size = np.abs(rows.value)
    largest = np.zeros(len(rows))
    np.maximum.at(largest, rows.row, size)
    largest[(largest == 0) | ((rows.total(size == 1) > 0) & (largest <= 1e9))] = 1.0
    exponent = np.frexp(largest)[1]
    return 2.0 ** (np.clip(exponent, 1, 20) - exponent)
