"""What a plan for many scenarios is judged by: the least, or the mean, of one term for each.

A term is a scenario's objective, scaled and shifted so that the scenarios can be compared. The
least and the mean are bounded by the cuts of the terms, so the solvers of a single plan apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.model.objective import Objective
from planner.solvers.model.subproblem import Subproblem

if TYPE_CHECKING:
    from planner.solvers.milp.cuts import Cuts
    from planner.solvers.milp.linear import LinearModel


@dataclass(frozen=True)
class Criterion:
    """An objective: the least if `worst`, or else the sum, of scale × part + offset.

    Attributes
    ----------
    parts
        One objective for each term, all over the same columns.
    size
        About how large a term can be, in its own unit.
    """

    parts: Sequence[Objective]
    scale: Floats
    offset: Floats
    worst: bool
    size: float = 1.0

    def terms(self, values: Sequence[Floats] | Floats) -> Floats:
        """Return the terms, of shape (parts, n), from each part's n values."""
        return self.scale[:, None] * np.asarray(values) + self.offset[:, None]

    def combined(self, values: Sequence[Floats] | Floats) -> Floats:
        terms = self.terms(values)
        return terms.min(axis=0) if self.worst else terms.sum(axis=0)

    def only(self, kept: Sequence[int]) -> Self:
        chosen = list(kept)
        parts = [self.parts[term] for term in chosen]
        return replace(self, parts=parts, scale=self.scale[chosen], offset=self.offset[chosen])

    def part_values(self, counts: Floats) -> Floats:
        """Return each part's value of one plan, of shape (parts, 1)."""
        return np.array([[part.value(counts)] for part in self.parts])

    def value(self, counts: Floats) -> float:
        return float(self.combined(self.part_values(counts))[0])

    def values(self, plans: Floats) -> Floats:
        return self.combined([part.values(plans) for part in self.parts])

    def changes(self, counts: Floats, new_counts: Floats) -> Floats:
        before = self.part_values(counts)
        after = before + [part.changes(counts, new_counts) for part in self.parts]
        return self.combined(after) - self.combined(before)

    def beyond(self, lower: Floats, kept: Ints) -> Self:
        return replace(self, parts=[part.beyond(lower, kept) for part in self.parts])

    def cuts(self, model: "LinearModel", subproblem: Subproblem, scale: float | None) -> "Cuts":
        # Imported here, since one term needs no linear model.
        from planner.solvers.robust.cuts import TermCuts

        parts = [replace(subproblem, objective=part) for part in self.parts]
        return TermCuts(model, parts, self.scale, self.offset, self.worst, self.size)
