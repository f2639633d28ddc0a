"""Outer approximation: bound an objective by linear cuts, and add more where they overstate it."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar, runtime_checkable

from estimators.arrays import Floats
from planner.solvers.milp.curves import WIDE_FAN
from planner.solvers.milp.linear import LinearModel
from planner.solvers.milp.outer_approximation import OuterApproximation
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
    assert isinstance(objective, HasCuts)
    return objective.cuts(model, subproblem, scale)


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
