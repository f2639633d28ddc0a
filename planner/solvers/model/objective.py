"""What the solvers need to know of the quantity that a plan maximises."""

from typing import Protocol, Self

from estimators.arrays import Floats, Ints


class Objective(Protocol):
    """A function of the count of each column, of which more is better.

    That is enough for the heuristics. For a bound it must also give its tangents, as cuts in a
    linear model (see `milp.cuts`).
    """

    def value(self, counts: Floats) -> float:
        """Return the value of one plan, whose counts may be fractions."""

    def values(self, plans: Floats) -> Floats:
        """Return the value of each row of a (plans, columns) matrix. For few columns only."""

    def changes(self, counts: Floats, new_counts: Floats) -> Floats:
        """Return, for each column, the change in value if it alone took its new count."""

    def beyond(self, lower: Floats, kept: Ints) -> Self:
        """Return the objective of counts of the `kept` columns, bought on top of `lower`.

        They may be in any order, and -1 stands for a new column that adds nothing.
        """
