"""Outer approximation: bound an objective by linear cuts, and add more where they overstate it."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from estimators.arrays import Floats
from planner.solvers.milp.curves import LOOSE, WIDE_FAN, Amounts
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.milp.outer_approximation import OuterApproximation
from planner.solvers.model.objective import Concave
from planner.solvers.model.precision import Precision
from planner.solvers.model.subproblem import Subproblem


class Cuts(Protocol):
    """Rows of a model that hold for every plan, and bound its objective from above.

    Attributes
    ----------
    total, unit
        The model's column `total` can reach the objective's value divided by `unit`.
    most
        A bound on the value that needs no solving.
    """

    total: int
    unit: float
    most: float

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        """Add cuts at a plan, which may be fractional, and at these multiples of it if cheap."""

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Add cuts, or columns, where a solution overstates by this share. False if nowhere."""


@runtime_checkable
class HasCuts(Protocol):
    """An objective that states its own cuts, such as one that is made of several precisions."""

    def cuts(self, model: LinearModel, subproblem: Subproblem, scale: float | None) -> Cuts:
        """Add the objective to a model, as `cuts_for` does."""


def cuts_for(model: LinearModel, subproblem: Subproblem, scale: float | None = None) -> Cuts:
    """Add a subproblem's objective to a model whose first columns are its counts.

    `scale` is about the value that is sought, if that is known.
    """
    objective = subproblem.objective
    if isinstance(objective, Precision):
        return OuterApproximation(model, subproblem, scale)
    if isinstance(objective, HasCuts):
        return objective.cuts(model, subproblem, scale)
    assert isinstance(objective, Concave)
    return TangentCuts(model, subproblem, objective, scale)


class TangentCuts:
    """Kelley's cutting planes for a concave value that is never negative: one tangent a round."""

    def __init__(
        self, model: LinearModel, subproblem: Subproblem, function: Concave, scale: float | None
    ) -> None:
        self._model = model
        self._function = function
        self._upper = subproblem.upper
        self._amounts = Amounts(model, subproblem, function.saturation)
        everything = subproblem.upper
        constant, slopes = function.tangent(everything)
        amounts = everything / (1.0 + function.saturation * everything)
        self.most = constant + float(np.maximum(slopes, 0.0) @ amounts)
        # An even share of everything that the budget buys, which is near the scale of a plan.
        even = everything * min(1.0, subproblem.budget / (subproblem.cost @ everything or 1.0))
        self.unit = (scale or function.value(even) or self.most or 1.0) / SPAN
        self.total = int(model.add_columns([self.most / self.unit * LOOSE / SPAN])[0])
        self._add_tangent(everything)
        self._add_tangent(even)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        self._amounts.touch(counts, fan)
        self._add_tangent(counts)

    def separate(self, values: Floats, tolerance: float) -> bool:
        blocks = len(self._model.blocks)
        self._amounts.curves.separate(values, tolerance)
        # The counts that have the model's amounts, which a fraction of a study makes smaller.
        amounts = np.maximum(values[self._amounts.column], 0.0) * self._amounts.unit
        room = np.maximum(1.0 - self._function.saturation * amounts, 1e-12)
        counts = np.minimum(amounts / room, self._upper)
        true = self._function.value(counts) / self.unit
        if values[self.total] > true * (1.0 + tolerance) + 1e-9:
            self._add_tangent(counts)
        return len(self._model.blocks) > blocks

    def _add_tangent(self, counts: Floats) -> None:
        constant, slopes = self._function.tangent(counts)
        columns = np.append(self.total, self._amounts.column)
        values = np.append(1.0, -slopes * self._amounts.unit / self.unit)
        self._model.add_dense([columns], [values], constant / self.unit, cuts=True)


class _Solved(Protocol):
    @property
    def values(self) -> Floats | None: ...


Solved = TypeVar("Solved", bound=_Solved)


def rounds_of_cuts(
    solve: Callable[[], Solved], separate: Callable[[Floats], bool], most: int
) -> Iterator[Solved]:
    """Solve, cut off the solution where it is wrong, and solve again. Yield each outcome."""
    for _ in range(most):
        outcome = solve()
        yield outcome
        if outcome.values is None or not separate(outcome.values):
            return
